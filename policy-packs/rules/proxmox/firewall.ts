/** What a list of firewall rules lets through, as sets. Anything doubtful counts as accepted, and never as dropped. */
import { isIPv4 } from "node:net";
import { AddressSet, ALL_ADDRESSES, ALL_IPV4 } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, flag, isUnset, items, text } from "../../values.js";
import { isGuestScoped, NOTHING, withId } from "./topology.js";
import { ALIAS, IPSET, SECURITY_GROUP } from "./types.js";

/** Where the names in a rule are looked up. */
export interface Scope {
  graph: Graph;
  /** A VM's own IP sets and aliases, which come before the datacenter's. */
  own: readonly Resource[];
}

/** What one rule may accept that no earlier rule has dropped. */
export interface Opening {
  resource: Resource;
  path: string;
  /** The other end; `UNKNOWN` if the rule cannot be read. */
  remote: AddressSet | Unknown;
  /** Undefined for every protocol. */
  protocol?: string;
  /** Undefined for every port, or for too many to list. */
  ports?: number[];
}

const LOG_LEVEL = /^(emerg|alert|crit|err|warning|notice|info|debug|nolog)$/;

function named({ graph, own }: Scope, near: Resource, type: string, reference: string): Resource | undefined {
  const [, level, name = ""] = /^(?:(dc|guest)\/)?([\w-]+)$/.exec(reference) ?? [];
  const isIt = (part: Resource): boolean =>
    part.type === type && String(part.props.name).toLowerCase() === name.toLowerCase();
  const local = level === "dc" ? [] : own.filter(isIt);
  const shared = graph
    .ofType(type)
    .filter((part) => !isGuestScoped(part) && part.provider === near.provider && isIt(part));
  const found = local.length > 0 || level === "guest" ? local : shared;
  return found.length === 1 ? found[0] : undefined;
}

function spanOf(first: string, last: string): AddressSet | undefined {
  if (!isIPv4(first) || !isIPv4(last)) return undefined;
  const number = (address: string): number => address.split(".").reduce((sum, byte) => sum * 256 + Number(byte), 0);
  const cidrs: string[] = [];
  for (let start = number(first); start <= number(last); ) {
    let bits = 0;
    while (start % 2 ** (bits + 1) === 0 && start + 2 ** (bits + 1) - 1 <= number(last)) bits++;
    cidrs.push(`${[24, 16, 8, 0].map((shift) => (start >>> shift) & 255).join(".")}/${32 - bits}`);
    start += 2 ** bits;
  }
  return cidrs.length > 0 ? AddressSet.of(...cidrs) : undefined;
}

function addressOrAlias(scope: Scope, near: Resource, value: unknown): AddressSet | undefined {
  if (typeof value !== "string") return undefined;
  const literal = AddressSet.parse([value]);
  const cidr = literal ? undefined : named(scope, near, ALIAS, value)?.props.cidr;
  return typeof cidr === "string" ? AddressSet.parse([cidr]) : literal;
}

/** The least and the most that an IP set holds. They differ if it has `nomatch` entries, of which the narrowest wins. */
export function membersOf(scope: Scope, ipset: Resource): { least: AddressSet; most: AddressSet } | Unknown {
  let [most, excluded] = [NOTHING, NOTHING];
  const holes: AddressSet[] = [];
  const entries: AddressSet[] = [];
  for (const [, entry] of items(ipset.props.cidrs, "cidrs")) {
    const [set, nomatch] = [addressOrAlias(scope, ipset, field(entry, "name")), flag(field(entry, "nomatch"))];
    if (!set || nomatch === UNKNOWN) return UNKNOWN;
    (nomatch ? holes : entries).push(set);
  }
  for (const hole of holes) excluded = excluded.union(hole);
  for (const entry of entries) {
    const narrower = holes.filter((hole) => !hole.contains(entry));
    most = most.union(narrower.reduce((rest, hole) => rest.minus(hole), entry));
  }
  return { least: most.minus(excluded), most };
}

function addressesOf(scope: Scope, near: Resource, value: unknown, bound: "least" | "most"): AddressSet | Unknown {
  const spec = text(value);
  if (spec === undefined) return ALL_ADDRESSES;
  if (spec === UNKNOWN || spec.length > 512) return UNKNOWN;
  if (spec.startsWith("+")) {
    const ipset = named(scope, near, IPSET, spec.slice(1));
    const members = ipset ? membersOf(scope, ipset) : UNKNOWN;
    return members === UNKNOWN ? UNKNOWN : members[bound];
  }
  const [first = "", last, extra] = spec.split("-");
  const span = last !== undefined && extra === undefined ? spanOf(first, last) : undefined;
  const set = span ?? (spec.includes(",") ? AddressSet.parse(spec.split(",")) : addressOrAlias(scope, near, spec));
  // Proxmox skips a rule whose list mixes address families.
  return set && (ALL_IPV4.contains(set) || !ALL_IPV4.overlaps(set)) ? set : UNKNOWN;
}

function portsOf(value: unknown): number[] | undefined {
  return typeof value === "string" && /^\d{1,5}(,\d{1,5})*$/.test(value) ? value.split(",").map(Number) : undefined;
}

interface Entry {
  resource: Resource;
  path: string;
  rule: unknown;
  iface: unknown;
  /** It is surely in force, at this place in the list. */
  isSure: boolean;
}

function* entriesOf(graph: Graph, resource: Resource, outer?: Entry): Generator<Entry> {
  for (const [index, [path, rule]] of items(resource.props.rules, "rules").entries()) {
    const enabled = flag(field(rule, "enabled"));
    if (enabled === false) continue;
    const isMoved = (field(rule, "pos") ?? index) !== index;
    const iface = outer && !isUnset(outer.iface) ? outer.iface : field(rule, "iface");
    // Proxmox refuses an interface on a rule within a group.
    const isSure = enabled !== UNKNOWN && (outer ? outer.isSure && isUnset(field(rule, "iface")) : true);
    const entry = { resource, path, rule: isMoved ? UNKNOWN : rule, iface, isSure };
    const group = field(entry.rule, "securityGroup");
    const [found, second] = outer ? [] : withId(graph, resource, [SECURITY_GROUP], "name", group);
    if (isUnset(group)) yield entry;
    else if (found && !second) yield* entriesOf(graph, found, entry);
    else yield { ...entry, rule: UNKNOWN };
  }
}

export interface Passage {
  openings: Opening[];
  /** The other ends with which all traffic is dropped by a rule, unless an opening comes first. */
  dropped: AddressSet;
}

/** Walks `lists` in order for one direction and interface. */
export function passageOf(scope: Scope, lists: readonly Resource[], direction: "in" | "out", iface: string): Passage {
  const [far, near] = direction === "out" ? ["dest", "source"] : ["source", "dest"];
  const openings: Opening[] = [];
  let dropped = NOTHING;
  for (const { resource, path, rule, isSure, ...entry } of lists.flatMap((list) => [...entriesOf(scope.graph, list)])) {
    const [type, action, on] = [text(field(rule, "type")), text(field(rule, "action")), text(entry.iface)];
    const isElsewhere = typeof on === "string" && /^[a-z]\w*$/.test(on) && on !== iface;
    if (isElsewhere || (["in", "out", "forward"].includes(type as string) && type !== direction)) continue;

    if (action === "DROP" || action === "REJECT") {
      const isWhole = [near, "proto", "dport", "sport", "macro"].every((key) => isUnset(field(rule, key)));
      const isValid = LOG_LEVEL.test(String(text(field(rule, "log")) ?? "nolog"));
      const remote = addressesOf(scope, resource, field(rule, far), "least");
      const applies = isSure && type === direction && (on ?? iface) === iface;
      if (applies && isWhole && isValid && remote !== UNKNOWN) dropped = dropped.union(remote);
      continue;
    }
    const remote =
      action === "ACCEPT" && type === direction ? addressesOf(scope, resource, field(rule, far), "most") : UNKNOWN;
    const protocol = isUnset(field(rule, "macro")) ? text(field(rule, "proto")) : undefined;
    openings.push({
      resource,
      path,
      remote: remote === UNKNOWN ? UNKNOWN : remote.minus(dropped),
      protocol: protocol === UNKNOWN ? undefined : protocol,
      ports: protocol === "tcp" || protocol === "udp" ? portsOf(field(rule, "dport")) : undefined,
    });
  }
  return { openings, dropped };
}

export function describeSet(set: AddressSet): string {
  const cidrs = set.toCidrs();
  return cidrs.length > 3 ? `${cidrs.slice(0, 3).join(", ")} and more` : cidrs.join(", ");
}
