/** The addresses in a firewall rule, with IP sets and aliases looked up as Proxmox does. */
import { AddressSet, ALL_ADDRESSES, ALL_IPV4 } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, flag, isUnset, items, text } from "../../values.js";
import { isSameCluster } from "./clusters.js";
import { isGuestScoped, NOTHING } from "./topology.js";
import { ALIAS, IPSET, SECURITY_GROUP } from "./types.js";

const LONGEST_ADDRESS_LIST = 512;
const REFERENCE = /^(?:(dc|guest)\/)?([A-Za-z][\w-]+)$/;

/** Where the names in a rule are looked up. */
export interface Scope {
  graph: Graph;
  /** A VM's own IP sets and aliases, which come before the datacenter's. */
  own: readonly Resource[];
  /** Only sandboxes' addresses are of interest, so it makes no difference what the nodes' own network is. */
  isAboutSandboxes?: boolean;
}

/** Proxmox turns a name to lower case when it reads its definition. */
export function mayBeCalled({ props }: Resource, name: string): boolean {
  return typeof props.name !== "string" || props.name.toLowerCase() === name;
}

function onlyOne(graph: Graph, near: Resource, candidates: Resource[]): Resource | undefined {
  const [found, rival] = candidates;
  return found && !rival && typeof found.props.name === "string" && isSameCluster(graph, near, found)
    ? found
    : undefined;
}

function named({ graph, own }: Scope, near: Resource, type: string, reference: string): Resource | undefined {
  const [, level, written] = REFERENCE.exec(reference) ?? [];
  if (written === undefined) return undefined;
  // Only a reference to an alias is turned to lower case too. Any other that has a capital finds nothing.
  const name = type === ALIAS ? written.toLowerCase() : written;
  const local = level === "dc" ? [] : own.filter((part) => part.type === type && mayBeCalled(part, name));
  if (local.length > 0 || level === "guest") return onlyOne(graph, near, local);
  const shared = graph.ofType(type).filter((part) => !isGuestScoped(part) && mayBeCalled(part, name));
  const found = onlyOne(graph, near, shared);
  // With a node and no VM, the provider writes to the node's firewall, which takes neither sets nor aliases.
  return found && isUnset(found.props.nodeName) ? found : undefined;
}

export function groupNamed(graph: Graph, near: Resource, name: unknown): Resource | undefined {
  const isPlain = typeof name === "string" && !name.includes("/");
  return isPlain ? named({ graph, own: [] }, near, SECURITY_GROUP, name) : undefined;
}

function addressOrAlias(scope: Scope, near: Resource, value: unknown): AddressSet | undefined {
  if (typeof value !== "string") return undefined;
  const cidr = REFERENCE.test(value) ? named(scope, near, ALIAS, value)?.props.cidr : value;
  return typeof cidr === "string" ? AddressSet.parse([cidr]) : undefined;
}

const isWholeFamily = (set: AddressSet): boolean => set.toCidrs().some((cidr) => cidr.endsWith("/0"));

/** The least and the most that an IP set holds. They differ if it has `nomatch` entries, of which the narrowest wins. */
export function membersOf(scope: Scope, ipset: Resource): { least: AddressSet; most: AddressSet } | Unknown {
  // The datacenter's sets cannot see a VM's aliases.
  const visible = isGuestScoped(ipset) ? scope : { ...scope, own: [] };
  const holes: AddressSet[] = [];
  const entries: AddressSet[] = [];
  for (const [, entry] of items(ipset.props.cidrs, "cidrs")) {
    const set = addressOrAlias(visible, ipset, field(entry, "name"));
    const nomatch = flag(field(entry, "nomatch"));
    if (!set || nomatch === UNKNOWN) return UNKNOWN;
    (nomatch ? holes : entries).push(set);
  }
  // Proxmox skips an entry with a prefix of zero, so it is neither surely in the set nor surely left out.
  const sureHoles = holes.filter((hole) => !isWholeFamily(hole));
  const unionOf = (sets: AddressSet[]): AddressSet => sets.reduce((all, set) => all.union(set), NOTHING);
  const remainderOf = (entry: AddressSet): AddressSet =>
    entry.minus(unionOf(sureHoles.filter((hole) => !hole.contains(entry))));
  return {
    least: unionOf(entries.filter((entry) => !isWholeFamily(entry))).minus(unionOf(holes)),
    most: unionOf(entries.map(remainderOf)),
  };
}

/** `least` is what a rule that drops surely covers, and `most` what one that accepts may cover. */
export type Bound = "least" | "most";

function setAddresses(scope: Scope, near: Resource, reference: string, bound: Bound): AddressSet | Unknown {
  const ipset = named(scope, near, IPSET, reference);
  const members = ipset ? membersOf(scope, ipset) : UNKNOWN;
  if (!ipset || members === UNKNOWN) return UNKNOWN;
  // Proxmox adds the nodes' own network to this set.
  const holdsMore = !isGuestScoped(ipset) && mayBeCalled(ipset, "management") && !scope.isAboutSandboxes;
  return holdsMore && bound === "most" ? UNKNOWN : members[bound];
}

/** In a rule, Proxmox refuses a range such as 10.0.0.1/8 that is not written from its first address. */
function isWrittenFromItsStart(range: string): boolean {
  const [address = ""] = range.split("/");
  const [start = ""] = AddressSet.of(range).toCidrs()[0]?.split("/") ?? [];
  return AddressSet.of(start).has(address);
}

function literalAddresses(list: string, bound: Bound): AddressSet | undefined {
  const [first = "", last, extra] = list.split("-");
  if (last !== undefined) return extra === undefined ? AddressSet.range(first, last) : undefined;
  const ranges = list.split(",");
  const set = AddressSet.parse(ranges);
  const mixesFamilies = set !== undefined && !ALL_IPV4.contains(set) && ALL_IPV4.overlaps(set);
  if (!set || mixesFamilies) return undefined;
  return bound === "most" || ranges.every(isWrittenFromItsStart) ? set : undefined;
}

/** A rule's `source` or `dest`. */
export function addressesOf(scope: Scope, near: Resource, value: unknown, bound: Bound): AddressSet | Unknown {
  const written = text(value);
  if (written === undefined) return ALL_ADDRESSES;
  if (written === UNKNOWN || written.length > LONGEST_ADDRESS_LIST) return UNKNOWN;
  if (written.startsWith("+")) return setAddresses(scope, near, written.slice(1), bound);
  return (REFERENCE.test(written) ? addressOrAlias(scope, near, written) : literalAddresses(written, bound)) ?? UNKNOWN;
}
