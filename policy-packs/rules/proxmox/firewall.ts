/** What a list of firewall rules lets through, as sets. Anything doubtful counts as accepted, and never as dropped. */
import type { AddressSet } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, flag, isUnset, items, text } from "../../values.js";
import { isSameCluster } from "./clusters.js";
import { addressesOf, groupNamed, type Scope } from "./names.js";
import { NOTHING } from "./topology.js";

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
/** iptables reads a number with a leading zero as octal. */
const PORT_LIST = /^[1-9]\d{0,4}(,[1-9]\d{0,4})*$/;
/** The node's interfaces that belong to one VM's NIC. */
const GUEST_INTERFACE = /^(tap|fwbr|fwln|fwpr)\d/;

interface Entry {
  resource: Resource;
  path: string;
  rule: unknown;
  iface: unknown;
  /** It is surely in force, at this place in the list. */
  isSure: boolean;
  isInGroup: boolean;
}

function* entriesOf(graph: Graph, resource: Resource, outer?: Entry): Generator<Entry> {
  for (const [index, [path, rule]] of items(resource.props.rules, "rules").entries()) {
    const enabled = flag(field(rule, "enabled"));
    if (enabled === false) continue;
    const isMoved = (field(rule, "pos") ?? index) !== index;
    const ownInterface = field(rule, "iface");
    const entry = {
      resource,
      path,
      rule: isMoved ? UNKNOWN : rule,
      iface: outer && !isUnset(outer.iface) ? outer.iface : ownInterface,
      // Proxmox refuses an interface on a rule within a group.
      isSure: enabled !== UNKNOWN && (outer === undefined || (outer.isSure && isUnset(ownInterface))),
      isInGroup: outer !== undefined,
    };
    const groupName = field(entry.rule, "securityGroup");
    const group = outer ? undefined : groupNamed(graph, resource, groupName);
    if (isUnset(groupName)) yield entry;
    else if (group) yield* entriesOf(graph, group, entry);
    else yield { ...entry, rule: UNKNOWN };
  }
}

/** The traffic that a walk follows. */
export interface Traffic {
  direction: "in" | "out";
  iface: string;
  /** The VM, or any resource of its cluster. */
  near: Resource;
}

function isForOtherTraffic({ rule, iface }: Entry, traffic: Traffic): boolean {
  const type = text(field(rule, "type"));
  const isOtherDirection = ["in", "out", "forward"].includes(type as string) && type !== traffic.direction;
  const isNamed = typeof iface === "string" && /^[a-z]\w*$/.test(iface) && !GUEST_INTERFACE.test(iface);
  return isOtherDirection || (isNamed && iface !== traffic.iface);
}

/** The other ends with which a DROP or REJECT rule surely stops all traffic. */
function droppedBy(scope: Scope, { resource, rule, iface, isSure }: Entry, traffic: Traffic): AddressSet {
  const isOutward = traffic.direction === "out";
  const narrowing = [isOutward ? "source" : "dest", "proto", "dport", "sport", "macro"];
  const isWhole = narrowing.every((key) => isUnset(field(rule, key)));
  const isValid = LOG_LEVEL.test(String(text(field(rule, "log")) ?? "nolog"));
  const applies = field(rule, "type") === traffic.direction && (text(iface) ?? traffic.iface) === traffic.iface;
  if (!isSure || !isWhole || !isValid || !applies || !isSameCluster(scope.graph, resource, traffic.near))
    return NOTHING;
  const remote = addressesOf(scope, resource, field(rule, isOutward ? "dest" : "source"), "least");
  return remote === UNKNOWN ? NOTHING : remote;
}

function openingOf(
  scope: Scope,
  { resource, path, rule }: Entry,
  { direction }: Traffic,
  dropped: AddressSet,
): Opening {
  const isAccept = field(rule, "action") === "ACCEPT" && field(rule, "type") === direction;
  const far = field(rule, direction === "out" ? "dest" : "source");
  const remote = isAccept ? addressesOf(scope, resource, far, "most") : UNKNOWN;
  const protocol = isUnset(field(rule, "macro")) ? text(field(rule, "proto")) : undefined;
  const ports = field(rule, "dport");
  const hasPorts = (protocol === "tcp" || protocol === "udp") && typeof ports === "string" && PORT_LIST.test(ports);
  return {
    resource,
    path,
    remote: remote === UNKNOWN ? UNKNOWN : remote.minus(dropped),
    protocol: protocol === UNKNOWN ? undefined : protocol,
    ports: hasPorts ? ports.split(",").map(Number) : undefined,
  };
}

export interface Passage {
  openings: Opening[];
  /** The other ends with which all traffic is dropped by a rule, unless an opening comes first. */
  dropped: AddressSet;
}

/** Walks `lists` in order. */
export function passageOf(scope: Scope, lists: readonly Resource[], traffic: Traffic): Passage {
  const openings: Opening[] = [];
  let dropped = NOTHING;
  for (const entry of lists.flatMap((list) => [...entriesOf(scope.graph, list)])) {
    if (isForOtherTraffic(entry, traffic)) continue;
    // A group is compiled once for all VMs, so its rules see only the datacenter's names.
    const visible = entry.isInGroup ? { ...scope, own: [] } : scope;
    const action = field(entry.rule, "action");
    if (action === "DROP" || action === "REJECT") dropped = dropped.union(droppedBy(visible, entry, traffic));
    else openings.push(openingOf(visible, entry, traffic, dropped));
  }
  return { openings, dropped };
}

export function describeSet(set: AddressSet): string {
  const cidrs = set.toCidrs();
  return cidrs.length > 3 ? `${cidrs.slice(0, 3).join(", ")} and more` : cidrs.join(", ");
}
