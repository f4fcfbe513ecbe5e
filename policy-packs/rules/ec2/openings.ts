/** Security groups' rules in one form, however they were written. */
import { AddressSet } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { type Observation, unproven } from "../../rule.js";
import { field, flag, items, number, text } from "../../values.js";
import { GROUPS, nearGuests, settleGroup, vpcOf } from "./layout.js";
import { candidates, isSet, linked, pointingAt } from "./links.js";
import {
  DEFAULT_GROUP,
  EGRESS_RULE,
  ENDPOINT,
  GROUP,
  GROUP_RULE,
  INGRESS_RULE,
  PREFIX_ENTRY,
  PREFIX_LIST,
  VPC,
} from "./types.js";

export type Peer =
  | { kind: "range"; range: AddressSet; label: string }
  | { kind: "group"; group: Resource }
  /** The addresses of the service behind a gateway endpoint. */
  | { kind: "endpoint" }
  | { kind: "unknown" };

export interface Opening {
  /** Where it is written. */
  source: Resource;
  path: string;
  /** Undefined if the rule is for a group outside the graph. */
  group?: Resource;
  direction: "ingress" | "egress";
  peer: Peer;
  /** Such as `tcp/443`. */
  ports: string;
}

export function rangePeer(value: unknown, prefix = ""): Peer {
  const range = typeof value === "string" ? AddressSet.parse([value]) : undefined;
  return range ? { kind: "range", range, label: `${prefix}${value}` } : { kind: "unknown" };
}

export function prefixListPeers(graph: Graph, source: Resource, path: string, id: unknown): Peer[] {
  const lists = candidates(graph, source, path, id, [PREFIX_LIST, ENDPOINT]);
  return (lists ?? [undefined]).flatMap((list): Peer[] => {
    if (list?.type !== PREFIX_LIST) return [{ kind: list ? "endpoint" : "unknown" }];
    const entries = [
      ...items(list.props.entries, "").map(([, entry]) => entry),
      ...pointingAt(graph, list, PREFIX_ENTRY, "prefixListId").map(({ props }) => props),
    ];
    return entries.map((entry) => rangePeer(field(entry, "cidr"), `${list.name} → `));
  });
}

function groupPeers(graph: Graph, source: Resource, path: string, id: unknown): Peer[] {
  const found = candidates(graph, source, path, id, GROUPS);
  // A list of rules usually refers to its VPC for the range, not for the default group.
  const groups = found?.some(({ type }) => type !== VPC) ? found.filter(({ type }) => type !== VPC) : found;
  return groups?.map((group) => ({ kind: "group", group: settleGroup(graph, group) })) ?? [{ kind: "unknown" }];
}

const PEER_INPUTS = {
  range: { lists: ["cidrBlocks", "ipv6CidrBlocks"], singles: ["cidrIpv4", "cidrIpv6"] },
  prefixList: { lists: ["prefixListIds"], singles: ["prefixListId"] },
  group: { lists: ["securityGroups"], singles: ["sourceSecurityGroupId", "referencedSecurityGroupId"] },
};

function portsOf(rule: unknown): string {
  const protocol = text(field(rule, "protocol") ?? field(rule, "ipProtocol"));
  const from = number(field(rule, "fromPort"));
  const to = number(field(rule, "toPort"));
  if (
    typeof protocol !== "string" ||
    ["-1", "all"].includes(protocol) ||
    typeof from !== "number" ||
    typeof to !== "number"
  )
    return "any port";
  return `${protocol === "6" ? "tcp" : protocol.toLowerCase()}/${from === to ? from : `${from}-${to}`}`;
}

function* openingsIn(graph: Graph, base: Omit<Opening, "peer" | "ports">, rule: unknown): Generator<Opening> {
  const { source, group } = base;
  const at = (input: string): string => (base.path ? `${base.path}.${input}` : input);
  const opening = (path: string, peer: Peer): Opening => ({ ...base, path, peer, ports: portsOf(rule) });
  if (field(rule, "") === UNKNOWN) return yield opening(base.path, { kind: "unknown" });

  for (const [kind, { lists, singles }] of Object.entries(PEER_INPUTS)) {
    const values = [
      ...lists.flatMap((input) => items(field(rule, input), at(input))),
      ...singles
        .filter((input) => isSet(field(rule, input)))
        .map((input): [string, unknown] => [at(input), field(rule, input)]),
    ];
    for (const [path, value] of values) {
      const peers =
        kind === "range"
          ? [rangePeer(value)]
          : (kind === "group" ? groupPeers : prefixListPeers)(graph, source, path, value);
      for (const peer of peers) yield opening(path, peer);
    }
  }
  const self = flag(field(rule, "self"));
  if (self) yield opening(at("self"), self === true && group ? { kind: "group", group } : { kind: "unknown" });
}

function analyse(graph: Graph): Opening[] {
  const directions = ["ingress", "egress"] as const;
  const inline = nearGuests(graph, GROUP, DEFAULT_GROUP).flatMap((group) =>
    directions.flatMap((direction) =>
      items(group.props[direction], direction).flatMap(([path, rule]) => [
        ...openingsIn(graph, { source: group, path, group, direction }, rule),
      ]),
    ),
  );
  const separate = nearGuests(graph, GROUP_RULE, INGRESS_RULE, EGRESS_RULE).flatMap((source) => {
    const owner = linked(graph, source, "securityGroupId", ...GROUPS);
    const stated = source.type === GROUP_RULE ? source.props.type : source.type === INGRESS_RULE ? "ingress" : "egress";
    const possible = directions.some((direction) => direction === stated)
      ? directions.filter((direction) => direction === stated)
      : directions;
    return possible.flatMap((direction) => [
      ...openingsIn(graph, { source, path: "", group: owner && settleGroup(graph, owner), direction }, source.props),
    ]);
  });
  return [...inline, ...separate];
}

export function openingsOf(graph: Graph, direction: Opening["direction"]): Opening[] {
  return graph.view(analyse).filter((opening) => opening.direction === direction);
}

/** For a range that may be the VPC's own. Where the VPC is not in the stack, that is the cause of more than this. */
export function unseenRange(graph: Graph, { source, path, group }: Opening, trail: string): Observation {
  const vpc = vpcOf(graph, group);
  const found = unproven(source, path, `${trail}, which may be outside the VPC: its range cannot be seen`);
  return {
    ...found,
    fix: "Refer to a group in place of the range, or give the VPC's `cidrBlock` in this stack.",
    cause: `range of ${vpc?.urn}`,
  };
}
