/** The switches that must all be on before Proxmox filters a VM. */
import { dropsTaggedFrames, FRAME_FILTER } from "../../../core/backends/proxmox/guest.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, flag, items } from "../../values.js";
import { describeSet } from "./firewall.js";
import { mayBeCalled, membersOf } from "./names.js";
import { isSealedFromNode } from "./platform.js";
import { expectSwitches, type Switch } from "./switches.js";
import { isGuestScoped, type Machine, partsOf, peersOf, rangeOf, scopedVm, topologyOf } from "./topology.js";
import { ALIAS, IPSET, OPTIONS, RULES, SECURITY_GROUP } from "./types.js";

const connected = (graph: Graph): Machine[] => topologyOf(graph).machines.filter(({ nics }) => nics.length > 0);

export const nicFirewall: Rule = {
  id: "proxmox-nic-firewall",
  axis: "network",
  requirement: "Every NIC has its firewall flag.",
  fix: "Set `firewall: true` on the NIC.",
  appliesTo: always,

  *check(graph) {
    for (const { owner, path, props } of connected(graph).flatMap(({ nics }) => nics)) {
      const isOn = flag(field(props, "firewall"));
      if (isOn === UNKNOWN) yield unproven(owner, `${path}.firewall`);
      else if (!isOn) yield exceeds(owner, `${path}.firewall`, "no rule applies to this NIC");
    }
  },
};

const SWITCHES: Switch[] = [
  { input: "enabled", unset: false, safe: [true], message: "the VM's firewall is off" },
  { input: "outputPolicy", unset: "ACCEPT", safe: ["DROP", "REJECT"], message: "whatever no rule drops may leave" },
  { input: "inputPolicy", unset: "DROP", safe: ["DROP", "REJECT"], message: "whatever no rule drops may enter" },
  { input: "macfilter", unset: true, safe: [true], message: "the VM may send from any MAC address" },
  { input: "ipfilter", unset: false, safe: [true], message: "a NIC without an IP set may send from any address" },
  { input: "dhcp", unset: false, safe: [false], message: "UDP port 67 is open to any destination, ahead of the rules" },
  { input: "ndp", unset: false, safe: [false], message: "IPv6 neighbour discovery reaches the node" },
  { input: "radv", unset: true, safe: [false], message: "the VM may send router advertisements" },
];

const FILTER_FRAMES = `Put \`${FRAME_FILTER}\` under [OPTIONS] in /etc/pve/firewall/ID.fw of each template, before it is cloned.`;

/** No provider can set this option, so only a graph that is read from a node has it. */
function* frameFaults(graph: Graph): Generator<Observation> {
  const all = graph.ofType(OPTIONS);
  for (const options of all) {
    const protocols = options.props.layer2Protocols;
    if (protocols !== undefined && !dropsTaggedFrames(protocols))
      yield exceeds(options, "layer2Protocols", "a frame tagged VLAN 0 passes by the VM's rules", FILTER_FRAMES);
  }
  const planned = all.find(({ props }) => props.layer2Protocols === undefined);
  if (!planned) return;
  const message = "relies on each template's firewall to drop VLAN tags and to have no IP sets or aliases";
  yield advice(planned, "", message, `${FILTER_FRAMES} \`doctor\`, \`up\` and \`verify\` read it live.`);
}

export const vmFirewall: Rule = {
  id: "proxmox-vm-firewall",
  axis: "network",
  requirement:
    "Each VM's firewall is on, drops by default both ways, filters addresses, and passes no DHCP, NDP, router advertisements or frames with a VLAN tag.",
  fix: "Give the VM one `firewall.OptionsLegacy` with `enabled`, `ipfilter` and `macfilter` on, both policies DROP, and `dhcp`, `ndp` and `radv` off.",
  appliesTo: always,

  *check(graph) {
    for (const machine of connected(graph)) {
      if (partsOf(machine, OPTIONS).length === 0)
        yield exceeds(machine.resource, "", "has no firewall options, so its firewall is off");
      else if (machine.hasUnseenRules) {
        const message = "the clone keeps the firewall rules of its template, which cannot be seen";
        yield unproven(machine.resource, "clone", message, "Give it a `firewall.RulesLegacy` of its own.");
      }
      const [, second] = partsOf(machine, RULES);
      if (second)
        yield unproven(second, "rules", "the VM has two lists of rules, whose order cannot be seen", "Keep one list.");
    }
    for (const options of graph.ofType(OPTIONS)) yield* expectSwitches(options, SWITCHES);
    yield* frameFaults(graph);
    const scoped = [
      ...graph.ofType(OPTIONS),
      ...graph.ofType(RULES, IPSET, ALIAS, SECURITY_GROUP).filter(isGuestScoped),
    ];
    for (const part of scoped.filter((candidate) => candidate.type === SECURITY_GROUP || !scopedVm(graph, candidate))) {
      yield unproven(
        part,
        "vmId",
        "this is not the firewall of one VM of the stack",
        "Give it the VM's `nodeName` and `vmId`.",
      );
    }
  },
};

export const ipFilter: Rule = {
  id: "proxmox-ip-filter",
  axis: "network",
  requirement: "Each NIC may send only from addresses of its own vnet, and not from the node's or a gateway's.",
  fix: "Give the VM an IP set `ipfilter-net<N>` that holds the NIC's address.",
  appliesTo: always,

  *check(graph) {
    for (const machine of connected(graph)) {
      for (const nic of machine.nics) {
        const sets = partsOf(machine, IPSET).filter((set) => mayBeCalled(set, `ipfilter-${nic.iface}`));
        if (!sets.some(({ props }) => typeof props.name === "string"))
          yield unproven(nic.owner, nic.path, `there is no IP set ipfilter-${nic.iface}`);
        const gateways = [...(nic.vnet?.machines ?? [])].flatMap((other) =>
          other === machine ? [] : (other.gateway?.addresses ?? []),
        );
        for (const set of nic.vnet ? sets : []) {
          const members = membersOf({ graph, own: machine.firewall }, set);
          if (members === UNKNOWN) {
            yield unproven(set, "cidrs");
            continue;
          }
          for (const [path, entry] of items(set.props.cidrs, "cidrs")) {
            if (rangeOf(field(entry, "name")) !== UNKNOWN) continue;
            const message = "with an alias here, Proxmox fails to build the VM's filter for ARP and tagged frames";
            yield unproven(set, `${path}.name`, message, "Write the address itself.");
          }
          const foreign = members.most.minus(peersOf(nic));
          const posed = gateways.find((address) => members.most.has(address));
          if (!foreign.isEmpty || posed)
            yield exceeds(set, "cidrs", `the VM may send from ${posed ?? describeSet(foreign)}`);
        }
      }
    }
  },
};

function* earlyStart(graph: Graph, machine: Machine, resource: Resource): Generator<Observation> {
  const started = flag(resource.props.started) ?? true;
  if (started === false || resource.props.template === true) return;
  // An inherited firewall too is loaded up to ten seconds late, and where the node routes, nothing else holds the VM.
  if (machine.inheritsFirewall && machine.nics.every(({ vnet }) => !vnet?.isRouted)) return;
  const message = "the VM starts before its firewall is loaded, and keeps the connections that it opens until then";
  if (machine.nics.every(({ vnet }) => vnet && isSealedFromNode(graph, resource, vnet))) {
    yield advice(resource, "started", `${message}; only its own vnets are open to it`);
  } else yield started === UNKNOWN ? unproven(resource, "started") : exceeds(resource, "started", message);
}

export const firewallFirst: Rule = {
  id: "proxmox-firewall-before-start",
  axis: "network",
  requirement: "A VM does not run before its firewall is in force, unless its vnets lead nowhere without it.",
  fix: "Set `started: false` and start the VM afterwards. On vnets that are not routed, it may be a clone of a template of the stack that has the firewall.",
  appliesTo: always,

  *check(graph) {
    for (const machine of connected(graph)) yield* earlyStart(graph, machine, machine.resource);
  },
};
