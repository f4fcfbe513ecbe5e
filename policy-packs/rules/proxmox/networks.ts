/** Where NICs lead. These hold even while a VM's firewall is not loaded. */
import { AddressSet, prefixLength } from "../../../core/addresses.js";
import { PRIVATE } from "../../../core/backends/proxmox/ids.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { LABELS } from "../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, flag, isUnset, text } from "../../values.js";
import { labelsOf, type Machine, rangeOf, topologyOf, withId } from "./topology.js";
import { CONTAINER, SIMPLE_ZONES, SUBNETS, VNETS, WIDE_ZONES } from "./types.js";

const BY_ID = "Name it by its `resourceId`, which is known at preview; its `id` is not.";

export const nicBridge: Rule = {
  id: "proxmox-nic-bridge",
  axis: "network",
  requirement: "Every NIC is on a vnet of the same stack, without VLAN tags.",
  fix: "Set `bridge` to a vnet that the stack creates.",
  appliesTo: always,

  *check(graph) {
    for (const { owner, path, props, vnet } of topologyOf(graph).machines.flatMap(({ nics }) => nics)) {
      const bridge = text(field(props, "bridge")) ?? "vmbr0";
      if (bridge === UNKNOWN) yield unproven(owner, `${path}.bridge`, "the bridge cannot be seen", BY_ID);
      else if (/^vmbr/.test(bridge))
        yield exceeds(owner, `${path}.bridge`, `the VM → ${bridge} → the node's own network`);
      else if (!vnet) yield unproven(owner, `${path}.bridge`, `${bridge} is not a vnet of this stack`);
      for (const key of ["vlanId", "tag", "trunks"].filter((candidate) => !isUnset(field(props, candidate)))) {
        yield unproven(owner, `${path}.${key}`, "where a VLAN leads cannot be seen", "Use a vnet for each network.");
      }
    }
    for (const container of graph.ofType(CONTAINER)) {
      yield unproven(container, "networkInterfaces", "the rules do not follow a container's network", "Use a VM.");
    }
  },
};

export const inheritedNics: Rule = {
  id: "proxmox-inherited-nics",
  axis: "network",
  requirement: "A clone replaces every NIC of its template, unless the template is in the same stack.",
  fix: "Use `VmLegacy` and list its `networkDevices`, or name every other slot in `delete.networks`.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of topologyOf(graph).machines.filter(({ hasUnseenNics }) => hasUnseenNics)) {
      yield unproven(resource, "clone", "the clone keeps NICs of its template, which cannot be seen");
    }
  },
};

export const zoneType: Rule = {
  id: "proxmox-zone-type",
  axis: "network",
  requirement: "Every vnet is a plain bridge in a simple zone of the same stack, so that it ends on its node.",
  fix: "Use `sdn.zone.Simple`, and vnets with no VLAN settings.",
  appliesTo: always,

  *check(graph) {
    for (const zone of graph.ofType(...WIDE_ZONES)) {
      yield exceeds(zone, "", "this kind of zone carries its vnets onto the physical network");
    }
    for (const vnet of graph.ofType(...VNETS)) {
      const { zone, resourceId, tag, vlanAware } = vnet.props;
      if (typeof zone !== "string") yield unproven(vnet, "zone", "the zone cannot be seen", BY_ID);
      else if (withId(graph, vnet, [...SIMPLE_ZONES, ...WIDE_ZONES], "resourceId", zone).length === 0) {
        yield unproven(vnet, "zone", `${zone} is not a zone of this stack`);
      }
      if (withId(graph, vnet, VNETS, "resourceId", resourceId).length !== 1) {
        yield unproven(
          vnet,
          "resourceId",
          "the id cannot be seen, or is used twice",
          "Give each vnet a literal id of its own.",
        );
      }
      if (!isUnset(tag) || !isUnset(vlanAware))
        yield unproven(vnet, tag ? "tag" : "vlanAware", "where a VLAN leads cannot be seen");
    }
  },
};

export const nodeServices: Rule = {
  id: "proxmox-host-dhcp",
  axis: "network",
  requirement: "The node serves no DHCP or DNS to a sandbox: its dnsmasq forwards queries whatever SNAT says.",
  fix: "Remove the setting, and give addresses through cloud-init.",
  isLocal: true,
  appliesTo: always,

  *check(graph, { profile }) {
    const inputs: [string[], string[]][] = [
      [SIMPLE_ZONES, ["dhcp", "dns", "reverseDns", "dnsZone"]],
      [SUBNETS, ["dhcpRange", "dhcpDnsServer", "dnsZonePrefix"]],
    ];
    for (const [types, keys] of inputs) {
      for (const resource of graph.ofType(...types)) {
        for (const key of keys.filter((candidate) => !isUnset(resource.props[candidate]))) {
          const path = profile.network === "N0" ? "the node" : "the node → outside DNS";
          yield resource.props[key] === UNKNOWN
            ? unproven(resource, key)
            : exceeds(resource, key, `the sandbox → ${path}`);
        }
      }
    }
  },
};

function* subnetFaults(subnet: Resource, isKnown: boolean): Generator<Observation> {
  const cidr = rangeOf(subnet.props.cidr);
  const gateway = text(subnet.props.gateway);
  if (!isKnown) yield unproven(subnet, "vnet", "the vnet cannot be seen, or is not in this stack", BY_ID);
  if (cidr === UNKNOWN) yield unproven(subnet, "cidr");
  else if (!PRIVATE.contains(cidr))
    yield exceeds(subnet, "cidr", "is not a private IPv4 range", "Use a part of 10.0.0.0/8.");
  if (gateway !== undefined && rangeOf(gateway) === UNKNOWN) yield unproven(subnet, "gateway");
  if (flag(subnet.props.snat) === UNKNOWN) yield unproven(subnet, "snat");
}

/** The node has two routes to a network that it is already on, and may send the sandbox's packets by either. */
function* placementFaults(subnet: Resource, { settings }: Ceiling): Generator<Observation> {
  const cidr = rangeOf(subnet.props.cidr);
  if (cidr === UNKNOWN || isUnset(subnet.props.gateway)) return;
  const { addressRange, management = [] } = settings.proxmox ?? {};
  const fix = "Take routed subnets from `proxmox.addressRange`, which nothing else may use.";
  if (cidr.overlaps(AddressSet.of(...management)))
    yield exceeds(subnet, "cidr", "overlaps the operators' network", fix);
  else if (addressRange !== undefined && !AddressSet.of(addressRange).contains(cidr))
    yield unproven(subnet, "cidr", `is outside ${addressRange}, so it may be a network of the node`, fix);
}

export const subnetRoute: Rule = {
  id: "proxmox-subnet-gateway",
  axis: "network",
  requirement:
    "Subnets are private. None has a gateway or SNAT at N2, and at N1 only one that holds nothing but gateway VMs.",
  fix: "Remove `gateway` and `snat`. Without SNAT a gateway still reaches the node, and packets still leave one way.",
  appliesTo: always,

  *check(graph, ceiling) {
    const { network } = ceiling.profile;
    const { vnets } = topologyOf(graph);
    const byResource = new Map(vnets.flatMap((vnet) => vnet.subnets.map((subnet) => [subnet, vnet] as const)));
    for (const subnet of graph.ofType(...SUBNETS)) {
      const machines = [...(byResource.get(subnet)?.machines ?? [])];
      yield* subnetFaults(subnet, byResource.has(subnet));
      yield* placementFaults(subnet, ceiling);
      const isUplink = machines.length > 0 && machines.every(({ gateway }) => gateway);
      if (network === "N0" || (network === "N1" && isUplink)) continue;
      const from = machines.find(({ gateway }) => !gateway)?.resource.name ?? "the sandbox";
      if (typeof text(subnet.props.gateway) === "string")
        yield exceeds(subnet, "gateway", `${from} → the node → its networks`);
      if (subnet.props.snat === true) yield exceeds(subnet, "snat", `${from} → SNAT → the internet`);
    }
    for (const { resource, range, subnets } of vnets) {
      if (subnets.length === 0 && !PRIVATE.contains(range)) {
        yield exceeds(resource, "", "its VMs' addresses span more than a private range", "Declare a private subnet.");
      }
    }
  },
};

function sandboxOf(graph: Graph, { resource }: Machine): Resource | undefined {
  let parent = graph.get(resource.parent);
  for (let depth = 0; parent && !/Sandbox$/.test(parent.type) && depth < 32; depth++) parent = graph.get(parent.parent);
  return parent;
}

export const sandboxIsolation: Rule = {
  id: "proxmox-sandbox-isolation",
  axis: "network",
  requirement: "No vnet joins two sandboxes, and no subnet overlaps one that the node routes.",
  fix: "Give each sandbox vnets and subnets of its own.",
  appliesTo: always,

  *check(graph) {
    const { vnets } = topologyOf(graph);
    const routed = vnets.filter(({ isRouted }) => isRouted);
    for (const vnet of vnets) {
      const { resource, machines, range } = vnet;
      const sandboxes = new Set([...machines].map((machine) => sandboxOf(graph, machine)));
      if (sandboxes.size > 1) {
        const names = [...sandboxes].map((sandbox) => sandbox?.name ?? "a VM outside any sandbox");
        yield exceeds(resource, "", `joins ${names.slice(0, 3).join(" and ")}`);
      } else {
        // sandfleet hands VMs to different agents by this label, whatever component they are in.
        const labels = new Set([...machines].flatMap((machine) => labelsOf(machine.resource)[LABELS.sandbox] ?? []));
        if (labels.size > 1) yield exceeds(resource, "", `joins ${[...labels].slice(0, 3).join(" and ")}`);
      }
      const other = routed.find((candidate) => candidate !== vnet && candidate.range.overlaps(range));
      if (other) yield exceeds(resource, "", `its addresses overlap those of ${other.resource.name}`);
      if (range.toCidrs().some((cidr) => prefixLength(cidr) < 16)) {
        yield exceeds(resource, "", "its subnet is so wide that it takes in other networks", "Use a /16 or less.");
      }
    }
  },
};

export const inspectCleanup: Rule = {
  id: "proxmox-inspect-cleanup",
  axis: "limits",
  requirement: "No zone has an id that Inspect's plugin deletes unasked.",
  fix: "Choose an id that does not end in three digits and a z.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const zone of graph.ofType(...SIMPLE_ZONES)) {
      if (/^[a-z0-9]{1,3}\d{3}z$/.test(String(zone.props.resourceId))) {
        yield advice(zone, "resourceId", "Inspect's plugin takes this zone for a leftover of its own");
      }
    }
  },
};
