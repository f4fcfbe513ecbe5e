/** The datacenter's and the nodes' firewall. A stack that holds none of it is told so; one that holds some must hold all. */
import { AddressSet, ALL_ADDRESSES } from "../../../core/addresses.js";
import { PRIVATE } from "../../../core/backends/proxmox/ids.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { flag, isUnset } from "../../values.js";
import { isSameCluster } from "./clusters.js";
import { describeSet, type Passage, passageOf } from "./firewall.js";
import { mayBeCalled, membersOf } from "./names.js";
import { expectSwitches } from "./switches.js";
import { isGuestScoped, NOTHING, rangeOf, topologyOf, type Vnet } from "./topology.js";
import { ALIAS, DATACENTER, IPSET, NODE_FIREWALLS, RULES } from "./types.js";

const LINK_LOCAL = AddressSet.of("fe80::/10");
const PREREQUISITE = "Deploy it with `sandfleet platform up ENV`; `up` and `verify` read it live.";

const hostLists = (graph: Graph): Resource[] => graph.ofType(RULES).filter((list) => !isGuestScoped(list));

function holdsPlatform(graph: Graph): boolean {
  return graph.ofType(DATACENTER, ...NODE_FIREWALLS).length + hostLists(graph).length > 0;
}

/** A node's own rules come first, then the datacenter's. */
function intoNode(graph: Graph, near: Resource, nodeName: unknown, iface: string): Passage {
  const lists = hostLists(graph);
  const own = lists.filter(({ props }) => typeof nodeName === "string" && props.nodeName === nodeName);
  const shared = lists.filter(({ props }) => isUnset(props.nodeName));
  const scope = { graph, own: [], isAboutSandboxes: true };
  return passageOf(scope, [...own, ...shared], { direction: "in", iface, near });
}

/** Whether a vnet leads nowhere even for a VM with no firewall, which may take any address. */
export function isSealedFromNode(graph: Graph, vm: Resource, { resource, isRouted }: Vnet): boolean {
  const { openings, dropped } = intoNode(graph, vm, vm.props.nodeName, String(resource.props.resourceId));
  return (
    !isRouted && dropped.contains(ALL_ADDRESSES) && openings.every(({ remote }) => remote !== UNKNOWN && remote.isEmpty)
  );
}

export const datacenterFirewall: Rule = {
  id: "proxmox-datacenter-firewall",
  axis: "network",
  requirement:
    "The datacenter's firewall is on, with ebtables, and drops what comes in: without it no VM's firewall filters.",
  fix: "Set `enabled` and `ebtables`, and `inputPolicy: DROP`, on `cluster.FirewallLegacy`.",
  appliesTo: always,

  *check(graph) {
    const switches = graph.ofType(DATACENTER);
    for (const datacenter of switches) {
      yield* expectSwitches(datacenter, [
        {
          input: "enabled",
          unset: false,
          safe: [true],
          message: "the datacenter's firewall is off, and with it every VM's",
        },
        { input: "ebtables", unset: false, safe: [true], message: "ARP and tagged frames are not filtered" },
        {
          input: "inputPolicy",
          unset: "DROP",
          safe: ["DROP", "REJECT"],
          message: "the nodes accept whatever no rule drops",
        },
      ]);
    }
    const vms = topologyOf(graph).machines.flatMap(({ resource, nics }) => (nics.length > 0 ? [resource] : []));
    const isCovered = (part: Resource): boolean => switches.some((other) => isSameCluster(graph, part, other));
    const part = [...graph.ofType(...NODE_FIREWALLS), ...hostLists(graph)].find((other) => !isCovered(other));
    const vm = vms.find((other) => !isCovered(other));
    if (part) yield unproven(part, "", "the stack sets the node's firewall, but does not turn the datacenter's on");
    else if (vm && switches.length > 0)
      yield unproven(vm, "", "the datacenter's firewall is set through a provider with another endpoint");
    else if (vm)
      yield advice(
        vm,
        "",
        "relies on the datacenter's and the node's firewall, which are not in this stack",
        PREREQUISITE,
      );
  },
};

export const nodeFirewall: Rule = {
  id: "proxmox-node-firewall",
  axis: "network",
  requirement: "Each node's firewall is on, with the iptables back end whose behaviour the rules model.",
  fix: "Set `enabled: true`, and leave `nftables` off.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const node of graph.ofType(...NODE_FIREWALLS)) {
      yield* expectSwitches(node, [
        { input: "enabled", unset: true, safe: [true], message: "the node's firewall is off" },
      ]);
      if (flag(node.props.nftables)) yield unproven(node, "nftables", "the nftables back end reads rules differently");
    }
  },
};

interface Entrance {
  from: Resource;
  nodeName: unknown;
  iface: string;
  sources: AddressSet;
}

function entrancesOf(graph: Graph): Entrance[] {
  return topologyOf(graph).vnets.flatMap(({ resource, range, node, machines }) =>
    [...new Set([...machines].map((machine) => machine.resource.props.nodeName))].map((nodeName) => ({
      from: resource,
      nodeName,
      iface: String(resource.props.resourceId),
      sources: range.minus(node),
    })),
  );
}

function* throughRules(
  graph: Graph,
  { from, nodeName, iface, sources }: Entrance,
  mustDrop: boolean,
): Generator<Observation> {
  const { openings, dropped } = intoNode(graph, from, nodeName, iface);
  for (const { resource, path, remote } of openings) {
    if (remote === UNKNOWN) yield unproven(resource, path, "whom this rule lets in cannot be seen");
    else if (remote.overlaps(sources.union(LINK_LOCAL))) yield exceeds(resource, path, "a sandbox → the node");
  }
  if (mustDrop && (!dropped.contains(sources) || dropped.isEmpty)) {
    yield exceeds(from, "", `no rule of the node drops what comes from ${describeSet(sources) || iface}`);
  }
}

/** Proxmox opens its management ports to the set `management`, and to the alias `local_network` if there is one. */
function* managementFaults(graph: Graph, sandboxes: AddressSet): Generator<Observation> {
  for (const part of graph.ofType(IPSET, ALIAS).filter((candidate) => !isGuestScoped(candidate))) {
    const isSet = part.type === IPSET;
    if (!mayBeCalled(part, isSet ? "management" : "local_network")) continue;
    const members = isSet ? membersOf({ graph, own: [] }, part) : UNKNOWN;
    const admitted = members === UNKNOWN ? rangeOf(part.props.cidr) : members.most;
    const path = isSet ? "cidrs" : "cidr";
    if (admitted === UNKNOWN) yield unproven(part, path);
    else if (admitted.overlaps(sandboxes))
      yield exceeds(part, path, "a sandbox → the API and SSH of every node", "List only the operators' own networks.");
  }
}

export const nodeClosed: Rule = {
  id: "proxmox-node-closed",
  axis: "network",
  requirement:
    "A node drops everything from sandboxes before any rule accepts it, and no sandbox has a management address.",
  fix: "Make the node's first rule `in DROP`, for the sandboxes' address range or for the vnet's interface.",
  appliesTo: always,

  *check(graph) {
    const entrances = entrancesOf(graph);
    const seen = new Set<string>();
    // With no sandbox in the stack, what the node drops from private ranges is all that tells where they will be.
    const expected = hostLists(graph).map((from): Entrance => {
      const sources = intoNode(graph, from, from.props.nodeName, "any").dropped.intersect(PRIVATE);
      return { from, nodeName: from.props.nodeName, iface: "any", sources };
    });
    const tried = entrances.length > 0 ? entrances : expected;
    for (const entrance of holdsPlatform(graph) ? tried : []) {
      for (const found of throughRules(graph, entrance, entrances.length > 0)) {
        if (!seen.has(found.resource.urn + found.path)) yield found;
        seen.add(found.resource.urn + found.path);
      }
    }
    for (const list of hostLists(graph)) {
      const rivals = hostLists(graph).filter(({ props }) => props.nodeName === list.props.nodeName);
      if (list.props.nodeName === UNKNOWN || rivals[0] !== list)
        yield unproven(list, "nodeName", "the order of the node's rules cannot be seen");
    }

    const sandboxes = tried.reduce((all, { sources }) => all.union(sources), NOTHING).union(LINK_LOCAL);
    yield* managementFaults(graph, sandboxes);
  },
};

export const noLockOut: Rule = {
  id: "proxmox-operator-access",
  axis: "limits",
  requirement: "A stack that turns the datacenter's firewall on first says where operators connect from.",
  fix: "Add an IP set `management`, and make the datacenter's firewall depend on it.",
  appliesTo: always,

  *check(graph) {
    const isListed = graph.ofType(IPSET).some((set) => set.props.name === "management" && !isUnset(set.props.cidrs));
    for (const datacenter of isListed ? [] : graph.ofType(DATACENTER)) {
      yield advice(datacenter, "enabled", "only the nodes' own subnet will reach the API and SSH");
    }
  },
};
