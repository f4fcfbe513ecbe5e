/** Which VM is on which vnet, behind which firewall. Links are followed by the ids that Proxmox itself would use. */
import { AddressSet } from "../../../core/addresses.js";
import { type Labels, labelsOfVm } from "../../../core/backends/proxmox/labels.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, flag, isRecord, isUnset, items, text } from "../../values.js";
import { type Gateway, gatewayOf } from "./gateway.js";
import { ALIAS, CLONED_VMS, IPSET, OPTIONS, RULES, SUBNETS, VM, VMS, VNETS } from "./types.js";

export const NOTHING = AddressSet.of();

export interface Vnet {
  resource: Resource;
  subnets: Resource[];
  /** Its subnets, or with none declared, those that its VMs are configured with. */
  range: AddressSet;
  /** The addresses that the node has on it. */
  node: AddressSet;
  isRouted: boolean;
  /** The subnets in which the node has an address. On a routed vnet, it sends packets for any other elsewhere. */
  onLink: AddressSet;
  machines: Set<Machine>;
}

export interface Nic {
  /** As firewall rules name it. */
  iface: string;
  /** Where it is declared, which may be a template. */
  owner: Resource;
  path: string;
  props: unknown;
  vnet?: Vnet;
  /** From cloud-init, with its prefix length. */
  address?: string;
}

export interface Machine {
  resource: Resource;
  nics: Nic[];
  /** Its options, rules, IP sets and aliases. */
  firewall: Resource[];
  /** The firewall is that of a template, and was complete before this was cloned from it. */
  inheritsFirewall: boolean;
  /** It may keep NICs of a template that is not in the stack. */
  hasUnseenNics: boolean;
  /** It may keep firewall rules of its template that cannot be seen. With a list of its own, it would not be created. */
  hasUnseenRules: boolean;
  gateway?: Gateway;
}

export interface Topology {
  machines: Machine[];
  vnets: Vnet[];
}

/** Ids mean something only on one provider's cluster. */
export function withId(graph: Graph, near: Resource, types: string[], input: string, id: unknown): Resource[] {
  if (typeof id !== "string") return [];
  return graph.ofType(...types).filter((other) => other.props[input] === id && other.provider === near.provider);
}

function declaredId({ props }: Resource): unknown {
  return props.vmId ?? props.resourceId;
}

function vmsById(graph: Graph): Map<string, Resource[]> {
  const index = new Map<string, Resource[]>();
  for (const vm of graph.ofType(...VMS)) {
    const id = [declaredId(vm), vm.outputs?.vmId, vm.id].find((value) => ["number", "string"].includes(typeof value));
    if (id !== undefined) index.set(`${vm.provider} ${id}`, [...(index.get(`${vm.provider} ${id}`) ?? []), vm]);
  }
  return index;
}

/** The VM that an id means. One that Proxmox has yet to choose is followed by its edge, and judged again once known. */
export function vmOf(graph: Graph, from: Resource, input: string, id: unknown): Resource | undefined {
  const found =
    id === UNKNOWN
      ? graph.referencedBy(from, input).map((vm) => (vm && VMS.includes(vm.type) && !declaredId(vm) ? vm : undefined))
      : (graph.view(vmsById).get(`${from.provider} ${String(id)}`) ?? []);
  return found.length === 1 && found[0]?.provider === from.provider ? found[0] : undefined;
}

export function isGuestScoped({ props }: Resource): boolean {
  return !isUnset(props.vmId) || !isUnset(props.containerId);
}

export function scopedVm(graph: Graph, part: Resource): Resource | undefined {
  const { vmId, containerId, nodeName } = part.props;
  // Without a node the provider ignores the VM id, and writes to the datacenter's firewall.
  const isWhole = isUnset(containerId) && typeof text(nodeName) === "string";
  return isWhole ? vmOf(graph, part, "vmId", vmId) : undefined;
}

export function rangeOf(value: unknown): AddressSet | Unknown {
  return (typeof value === "string" && AddressSet.parse([value])) || UNKNOWN;
}

export function unionOf(values: unknown[]): AddressSet {
  return AddressSet.of(...values.filter((value): value is string => rangeOf(value) !== UNKNOWN));
}

function declaredNics(owner: Resource): Nic[] {
  const { networkDevices, network, initialization } = owner.props;
  if (CLONED_VMS.includes(owner.type)) {
    if (!isRecord(network)) return network ? [{ iface: "net0", owner, path: "network", props: UNKNOWN }] : [];
    return Object.entries(network).map(([iface, props]) => ({ iface, owner, path: `network.${iface}`, props }));
  }
  const configs = items(field(initialization, "ipConfigs"), "");
  return items(networkDevices, "networkDevices").map(([path, props], index) => {
    const address = field(field(configs[index]?.[1], "ipv4"), "address");
    return { iface: `net${index}`, owner, path, props, address: typeof address === "string" ? address : undefined };
  });
}

const NIC_SLOTS = Array.from({ length: 32 }, (_, slot) => `net${slot}`);

function precedes(graph: Graph, earlier: Resource, later: Resource, seen = new Set<string>()): boolean {
  return (later.dependencies ?? []).some((urn) => {
    const next = graph.get(urn);
    return urn === earlier.urn || (next && !seen.has(urn) && seen.add(urn) && precedes(graph, earlier, next, seen));
  });
}

function machineOf(graph: Graph, resource: Resource, parts: Map<Resource | undefined, Resource[]>, depth = 0): Machine {
  const { clone } = resource.props;
  const isClone = !isUnset(clone) || CLONED_VMS.includes(resource.type);
  const origin = vmOf(
    graph,
    resource,
    "clone",
    field(clone, "vmId") ?? field(clone, "sourceVmId") ?? field(clone, "id"),
  );
  const source = isClone && origin && depth < 8 ? machineOf(graph, origin, parts, depth + 1) : undefined;

  const declared = declaredNics(resource);
  const removed = items(field(resource.props.delete, "networks"), "").map(([, slot]) => slot);
  // A list of NICs replaces all of the template's; a map replaces only the slots that it names.
  const isKept = (iface: string): boolean =>
    resource.type === VM
      ? declared.length === 0
      : !removed.includes(iface) && !declared.some((nic) => nic.iface === iface);
  const nics = [...declared, ...(source?.nics.filter(({ iface }) => isKept(iface)) ?? [])];

  const own = parts.get(resource) ?? [];
  const hasOwnRules = own.some(({ type }) => type === RULES);
  const inherited = source?.firewall ?? [];
  const isComplete = inherited.every((part) => source?.inheritsFirewall || precedes(graph, part, resource));
  return {
    resource,
    nics: nics.filter(({ props }) => flag(field(props, "enabled")) !== false),
    firewall: isComplete ? [...inherited, ...own] : own,
    inheritsFirewall: inherited.length > 0 && isComplete && own.length === 0,
    hasUnseenNics: isClone && (source?.hasUnseenNics ?? true) && NIC_SLOTS.some(isKept),
    hasUnseenRules: isClone && !hasOwnRules && (!isComplete || (source?.hasUnseenRules ?? true)),
    gateway: gatewayOf(graph, resource),
  };
}

function holdsNode({ props }: Resource): boolean {
  return typeof props.gateway === "string" && unionOf([props.cidr]).has(props.gateway);
}

function vnetOf(graph: Graph, resource: Resource): Vnet {
  const subnets = withId(graph, resource, SUBNETS, "vnet", resource.props.resourceId);
  const isRouted = subnets.some(({ props }) => !isUnset(props.gateway) || !isUnset(props.snat));
  const rangeOfAll = (some: Resource[]): AddressSet => unionOf(some.map(({ props }) => props.cidr));
  return {
    resource,
    subnets,
    range: rangeOfAll(subnets),
    node: unionOf(subnets.map(({ props }) => props.gateway)),
    isRouted,
    onLink: rangeOfAll(subnets.filter(holdsNode)),
    machines: new Set(),
  };
}

function analyse(graph: Graph): Topology {
  const parts = new Map<Resource | undefined, Resource[]>();
  for (const part of graph.ofType(OPTIONS, RULES, IPSET, ALIAS).filter(isGuestScoped)) {
    const vm = scopedVm(graph, part);
    parts.set(vm, [...(parts.get(vm) ?? []), part]);
  }
  const machines = graph.ofType(...VMS).map((resource) => machineOf(graph, resource, parts));
  const vnets = graph.ofType(...VNETS).map((resource) => vnetOf(graph, resource));
  const byId = new Map(
    vnets.map((vnet) => [`${vnet.resource.provider} ${String(vnet.resource.props.resourceId)}`, vnet]),
  );
  for (const machine of machines) {
    for (const nic of machine.nics) {
      const bridge = field(nic.props, "bridge");
      nic.vnet = typeof bridge === "string" ? byId.get(`${machine.resource.provider} ${bridge}`) : undefined;
      nic.vnet?.machines.add(machine);
      if (nic.vnet?.subnets.length === 0) nic.vnet.range = nic.vnet.range.union(unionOf([nic.address]));
    }
  }
  return { machines, vnets };
}

export function topologyOf(graph: Graph): Topology {
  return graph.view(analyse);
}

export function partsOf({ firewall }: Machine, type: string): Resource[] {
  return firewall.filter((part) => part.type === type);
}

/** The addresses of the sandbox's own VMs that a NIC can reach. */
export function peersOf({ vnet }: Nic): AddressSet {
  if (!vnet) return NOTHING;
  return (vnet.isRouted ? vnet.onLink : vnet.range).minus(vnet.node);
}

/** What sandfleet takes a VM for. A label is never a reason to allow something. */
export function labelsOf({ props }: Resource): Labels {
  return typeof props.description === "string" ? labelsOfVm(props.description) : {};
}
