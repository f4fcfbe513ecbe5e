import { LABELS } from "../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { always, exceeds, type Rule, unproven } from "../../rule.js";
import { runnerMayLaunchInto } from "./iam/ceilings.js";
import { isWithin, layoutOf, vpcOf } from "./layout.js";
import { pointingAt } from "./links.js";
import { type Opening, openingsOf, unseenRange } from "./openings.js";
import { mayBeForSamples, tagOf } from "./tags.js";
import { DEFAULT_GROUP, INSTANCE, VPC } from "./types.js";

const GATEWAY_PORTS = ["tcp/80", "tcp/443"];

function isFromInside(graph: Graph, { group, peer }: Opening): boolean | Unknown {
  const vpc = vpcOf(graph, group);
  if (peer.kind === "group") return vpcOf(graph, peer.group) === vpc;
  return peer.kind === "range" && isWithin(vpc, peer.range);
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
      const isInside = isFromInside(graph, opening);
      const from = peer.kind === "range" ? peer.label : "another network";
      if (peer.kind === "unknown") yield unproven(source, path, `a source that cannot be seen → ${name}`);
      else if (isInside === UNKNOWN) yield unseenRange(graph, opening, `${name} (${ports}) is open to ${from}`);
      else if (!isInside) {
        yield exceeds(source, path, `${from} → ${name} (${ports})`);
      } else if (group && layoutOf(graph).groupUses.get(group) === "gateway" && !GATEWAY_PORTS.includes(ports)) {
        yield exceeds(source, path, `a guest → ${name} (${ports}) → the gateway's own services`);
      }
    }
  },
};

/** As the driver tells them apart: by tag, and an instance with none is a sandbox of its own. */
function areOneSandbox(graph: Graph, machines: Resource[]): boolean {
  const valuesOf = (key: string): Set<unknown> => new Set(machines.map((machine) => tagOf(graph, machine, key)));
  const [sandbox] = [...valuesOf(LABELS.sandbox)];
  const services = valuesOf(LABELS.service);
  return (
    machines.every(({ type }) => type === INSTANCE) &&
    typeof sandbox === "string" &&
    valuesOf(LABELS.sandbox).size === 1 &&
    valuesOf(LABELS.run).size === 1 &&
    !valuesOf(LABELS.run).has(UNKNOWN) &&
    services.size === machines.length
  );
}

export const sandboxIsolation: Rule = {
  id: "ec2-sandbox-isolation",
  axis: "network",
  requirement: "A guest takes connections only from the other instances of its own sandbox.",
  fix: `Remove the rule, or give each sandbox a group that refers only to itself and that no harness launches into. Tag its instances with one ${LABELS.sandbox}, and each with its own ${LABELS.service}.`,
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
      const groups = peer.kind === "group" ? [group, peer.group] : [];
      const isClosed = (side: Resource): boolean =>
        members.has(side) && !mayBeForSamples(graph, side) && !runnerMayLaunchInto(graph, side);
      const machines = [...new Set(groups.flatMap((side) => members.get(side) ?? []))];
      // With fewer than two instances, the rule can only be for those that something else starts.
      const isOneSandbox = machines.length > 1 && groups.every(isClosed) && areOneSandbox(graph, machines);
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
