import type { Graph, Resource } from "../../graph.js";
import { always, exceeds, type Rule, unproven } from "../../rule.js";
import { layoutOf, rangeOf, vpcOf } from "./layout.js";
import { pointingAt } from "./links.js";
import { type Opening, openingsOf } from "./openings.js";
import { DEFAULT_GROUP, INSTANCE, VPC } from "./types.js";

const GATEWAY_PORTS = ["tcp/80", "tcp/443"];

function isFromInside(graph: Graph, { group, peer }: Opening): boolean {
  const vpc = vpcOf(graph, group);
  if (peer.kind === "group") return vpcOf(graph, peer.group) === vpc;
  return peer.kind === "range" && (vpc && rangeOf(vpc))?.contains(peer.range) === true;
}

export const noIngress: Rule = {
  id: "ec2-no-ingress",
  axis: "network",
  requirement:
    "No security group lets anything in from outside its VPC, and the gateway's lets in only HTTP and HTTPS.",
  fix: "Remove the rule; commands arrive through SSM, which needs none.",
  appliesTo: always,

  *check(graph) {
    for (const opening of openingsOf(graph, "ingress")) {
      const { source, path, group, peer, ports } = opening;
      const name = group?.name ?? "a group";
      if (peer.kind === "unknown") yield unproven(source, path, `a source that cannot be seen → ${name}`);
      else if (!isFromInside(graph, opening)) {
        yield exceeds(source, path, `${peer.kind === "range" ? peer.label : "another network"} → ${name} (${ports})`);
      } else if (group && layoutOf(graph).groupUses.get(group) === "gateway" && !GATEWAY_PORTS.includes(ports)) {
        yield exceeds(source, path, `a guest → ${name} (${ports}) → the gateway's own services`);
      }
    }
  },
};

/** Components name a sandbox's parts `<sandbox>/<part>`. Elsewhere the instances under one parent are one sandbox. */
function sandboxOf({ urn, parent }: Resource): string {
  const name = urn.split("::").slice(3).join("::");
  return JSON.stringify([parent, name.slice(0, name.lastIndexOf("/") + 1)]);
}

export const sandboxIsolation: Rule = {
  id: "ec2-sandbox-isolation",
  axis: "network",
  requirement: "A guest takes connections only from the other instances of its own sandbox.",
  fix: "Remove the rule, or give each sandbox a group of its own that refers only to itself.",
  appliesTo: always,

  *check(graph) {
    const { guests, groupUses } = layoutOf(graph);
    const members = new Map<Resource, Resource[]>();
    for (const { resource, groups = [] } of guests) {
      for (const group of groups) members.set(group, [...(members.get(group) ?? []), resource]);
    }
    for (const opening of openingsOf(graph, "ingress")) {
      const { source, path, group, peer, ports } = opening;
      if (!group || groupUses.has(group) || !isFromInside(graph, opening)) continue;
      const sides = peer.kind === "group" ? [members.get(group) ?? [], members.get(peer.group) ?? []] : [[]];
      const all = new Set(sides.flat());
      // With fewer than two instances, the rule can only be for those that a harness or a template starts.
      const isOneSandbox =
        all.size > 1 &&
        sides.every((side) => side.length > 0) &&
        new Set([...all].map(sandboxOf)).size === 1 &&
        [...all].every(({ type }) => type === INSTANCE);
      const from = peer.kind === "group" ? peer.group.name : peer.kind === "range" && peer.label;
      if (!isOneSandbox) yield exceeds(source, path, `another sandbox → ${from} → ${group.name} (${ports})`);
    }
  },
};

export const defaultGroup: Rule = {
  id: "ec2-default-group",
  axis: "network",
  requirement: "A guests' VPC has its default security group emptied, since whatever names no group is put in it.",
  fix: "Add an `aws.ec2.DefaultSecurityGroup` with no rules.",
  appliesTo: always,

  *check(graph) {
    for (const vpc of layoutOf(graph).vpcs) {
      if (pointingAt(graph, vpc, DEFAULT_GROUP, "vpcId").length === 0) {
        yield exceeds(vpc, "", "its default group lets its members reach one another and any address");
      }
    }
    for (const { source, path, group } of [...openingsOf(graph, "ingress"), ...openingsOf(graph, "egress")]) {
      if (group?.type === DEFAULT_GROUP || group?.type === VPC)
        yield exceeds(source, path, "the default group has a rule");
    }
  },
};
