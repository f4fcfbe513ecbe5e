/** What each VM's rules let through, against what its level allows. */

import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { type Graph, UNKNOWN } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { field, isUnset } from "../../values.js";
import { judgeGateway } from "../gateway/reach.js";
import { describeSet, type Opening, passageOf } from "./firewall.js";
import { gatewaySetupFaults, isLabelledGateway } from "./gateway-setup.js";
import { type Machine, type Nic, NOTHING, partsOf, peersOf, topologyOf } from "./topology.js";
import { RULES } from "./types.js";

type Allowance = (machine: Machine, nic: Nic, opening: Opening, ceiling: Ceiling) => AddressSet;

function publicAddresses({ settings }: Ceiling): AddressSet {
  return ALL_IPV4.minus(NON_PUBLIC).minus(AddressSet.of(...(settings.proxmox?.hostAddresses ?? [])));
}

/** What every port of an opening is allowed to. */
function forPorts({ ports }: Opening, allowed: (port: number) => AddressSet): AddressSet {
  return ports?.map(allowed).reduce((common, set) => common.intersect(set)) ?? NOTHING;
}

const mayReach: Allowance = ({ gateway }, nic, opening, ceiling) => {
  const isRouted = nic.vnet?.isRouted ?? false;
  if (!gateway)
    return isRouted && ceiling.profile.network === "N0" ? peersOf(nic).union(publicAddresses(ceiling)) : peersOf(nic);
  // The gateway only answers the sandbox, which could steer it by whatever it asked there.
  if (!isRouted) return NOTHING;
  const isTcp = opening.protocol === "tcp";
  return forPorts(opening, (port) => {
    // Above N1 there is no list to compare with, and the gateway's own configuration says what it is for.
    const mirrors = (ceiling.profile.network === "N1" ? ceiling : gateway).mirrors.filter(
      (mirror) => isTcp && mirror.port === port,
    );
    const resolvers = port === 53 ? (ceiling.settings.proxmox?.nameservers ?? []) : [];
    const named = AddressSet.parse([...mirrors.map(({ range }) => range), ...resolvers]) ?? NOTHING;
    const isOpen = port === 53 || (isTcp && (port === 80 || port === 443));
    return (isOpen ? named.union(publicAddresses(ceiling)) : named).minus(nic.vnet?.node ?? NOTHING);
  });
};

const mayHear: Allowance = ({ gateway }, nic, opening) => {
  if (!gateway) return peersOf(nic).union(nic.vnet?.node ?? NOTHING);
  const served = [53, ...(opening.protocol === "tcp" ? [80, 443, ...gateway.mirrors.map(({ port }) => port)] : [])];
  return forPorts(opening, (port) => (served.includes(port) && !nic.vnet?.isRouted ? peersOf(nic) : NOTHING));
};

function* beyond(
  graph: Graph,
  ceiling: Ceiling,
  direction: "in" | "out",
  allowance: Allowance,
): Generator<Observation> {
  for (const machine of topologyOf(graph).machines) {
    const scope = { graph, own: machine.firewall };
    const reported = new Set<string>();
    for (const nic of machine.nics.filter(({ vnet }) => vnet)) {
      const traffic = { direction, iface: nic.iface, near: machine.resource };
      for (const opening of passageOf(scope, partsOf(machine, RULES), traffic).openings) {
        const { resource, path, remote, protocol, ports } = opening;
        const extra = remote === UNKNOWN ? UNKNOWN : remote.minus(allowance(machine, nic, opening, ceiling));
        if ((extra !== UNKNOWN && extra.isEmpty) || reported.has(resource.urn + path)) continue;
        reported.add(resource.urn + path);
        if (extra === UNKNOWN) {
          const fix = "Use literal addresses, or IP sets, aliases and groups of this stack, and leave out `pos`.";
          yield unproven(resource, path, "what this rule lets through cannot be seen", fix);
          continue;
        }
        const ends = [`${machine.resource.name} (${nic.iface})`, describeSet(extra)];
        const what = protocol ? `, ${protocol}${ports ? ` ${ports.join(",")}` : ""}` : "";
        yield exceeds(resource, path, `${(direction === "out" ? ends : ends.reverse()).join(" → ")}${what}`);
      }
    }
  }
}

export const egress: Rule = {
  id: "proxmox-egress",
  axis: "network",
  requirement:
    "Taken in order, a VM's rules let it reach only its own vnets, and at N0 public IPv4 addresses; a gateway's only DNS, HTTP, HTTPS and mirrors.",
  fix: "Narrow the rule's `dest`, or put a DROP for the rest before it. The first rule that matches decides.",
  appliesTo: always,
  check: (graph, ceiling) => beyond(graph, ceiling, "out", mayReach),
};

export const ingress: Rule = {
  id: "proxmox-ingress",
  axis: "network",
  requirement: "A VM accepts connections only from its own vnets, and a gateway only on the ports that it serves.",
  fix: "Set the rule's `source` to the vnet's subnet.",
  appliesTo: always,
  check: (graph, ceiling) => beyond(graph, ceiling, "in", mayHear),
};

export const gatewayReach: Rule = {
  id: "proxmox-gateway",
  axis: "network",
  requirement:
    "A VM with an uplink exists only at N1, boots the reviewed gateway, takes no disk, route or resolver from the sandbox, allows nothing beyond the ceiling's list, and listens only inside.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    const path = "initialization.userDataFileId";
    const advised = new Set<string>();
    for (const machine of topologyOf(graph).machines) {
      const { resource, gateway, nics } = machine;
      const inside = nics.filter(({ vnet }) => !vnet?.isRouted);
      if (!gateway) {
        if (inside.length < nics.length && !isUnset(field(resource.props.initialization, "userDataFileId"))) {
          yield unproven(
            resource,
            path,
            "it has an uplink, and is not the reviewed gateway",
            "Use the gateway of `ProxmoxSandbox` unchanged.",
          );
        } else if (isLabelledGateway(resource)) {
          const message =
            "it is labelled as the gateway and is not the reviewed one, so it would be neither probed nor saved";
          yield unproven(resource, "description", message, "Label it as the service that it is.");
        }
        continue;
      }
      const own = inside.map(({ address }) => address?.split("/")[0]);
      const place = { resource, path, trail: "the sandbox → its gateway", inside: own, canInspect: true, advised };
      yield* judgeGateway(gateway, place, ceiling);
      yield* gatewaySetupFaults(graph, machine, ceiling);
    }
  },
};
