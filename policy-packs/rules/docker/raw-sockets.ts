/** A container may have NET_RAW only if it is on no network. */
import { NET_RAW } from "../../../core/capabilities.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { byDefault, exceeds, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, flag, items } from "../../values.js";
import { canonicalCapability } from "../capabilities.js";
import { sandboxContainers, topologyOf } from "./topology.js";

/** The input that gives a container NET_RAW, or may do so. Docker lets an addition win over a drop. */
function sourceOfRawSockets({ props }: Resource): { path: string; isCertain: boolean } | undefined {
  const isRaw = ([, name]: [string, unknown]): boolean =>
    typeof name === "string" && [NET_RAW, "ALL"].includes(canonicalCapability(name));
  const isUnseen = ([, name]: [string, unknown]): boolean => typeof name !== "string";
  const adds = items(field(props.capabilities, "adds"), "capabilities.adds");
  const drops = items(field(props.capabilities, "drops"), "capabilities.drops");

  const added = adds.find(isRaw);
  if (added) return { path: added[0], isCertain: true };
  if (!drops.some(isRaw)) return { path: "capabilities.drops", isCertain: !drops.some(isUnseen) };
  const unseen = adds.find(isUnseen);
  return unseen && { path: unseen[0], isCertain: false };
}

/** An open network is one finding, under docker-network-internal, except in a stack, where a gateway may guard it. */
function bridgesOf(graph: Graph): Map<Resource, Resource> {
  const bridges = new Map<Resource, Resource>();
  for (const [network, members] of topologyOf(graph).members) {
    const internal = flag(network.props.internal);
    if (graph.kind !== "pulumi" && internal !== true && internal !== UNKNOWN) continue;
    for (const member of members) bridges.set(member, network);
  }
  return bridges;
}

export const rawSockets: Rule = {
  id: "docker-raw-sockets",
  axis: "network",
  requirement:
    "A container on a network lacks NET_RAW. With it, frames reach the host through the bridge, whatever the routes say.",
  fix: "Drop NET_RAW, or give the container no network.",
  splitFrom: "docker-capabilities",
  appliesTo: whenIsolated,

  *check(graph, { profile }) {
    const bridges = bridgesOf(graph);
    for (const container of sandboxContainers(graph)) {
      const network = bridges.get(container);
      const source = sourceOfRawSockets(container);
      if (!network || !source) continue;
      const route = `${container.name} → raw frames on network "${network.name}" (NET_RAW) → the host`;
      if (profile.network === "N0") yield byDefault(graph, container, source.path, route);
      else if (source.isCertain) yield exceeds(container, source.path, route);
      else yield unproven(container, source.path);
    }
  },
};
