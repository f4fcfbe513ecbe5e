import { LABELS } from "../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { always, byDefault, exceeds, type Rule, unproven } from "../../rule.js";
import { field, items, text } from "../../values.js";
import { BRIDGE_OPTION } from "./bridge.js";
import { resolveName } from "./references.js";
import { mountsOf } from "./storage.js";
import { topologyOf } from "./topology.js";
import { CONTAINER, NETWORK, VOLUME } from "./types.js";

/** Containers that say they are in different sandboxes are held to it. Saying that they are in the same one gains nothing. */
export function spanSandboxes(graph: Graph, containers: readonly Resource[]): boolean {
  const component = ({ parent }: Resource): unknown =>
    graph.get(parent)?.type === "sandfleet:index:DockerSandbox" ? parent : undefined;
  const label = ({ props }: Resource): unknown =>
    field(items(props.labels, "").find(([, entry]) => field(entry, "label") === LABELS.sandbox)?.[1], "value");
  return [component, label].some((claim) => new Set(containers.map(claim).filter(Boolean)).size > 1);
}

export const sandboxIsolation: Rule = {
  id: "docker-sandbox-isolation",
  axis: "network",
  requirement: "A sandbox shares no network, namespace or writable volume with another sandbox or with strangers.",
  fix: "Give each sandbox its own networks and volumes, in the same stack.",
  appliesTo: always,

  *check(graph, { profile }) {
    const { attachments, members, gateways } = topologyOf(graph);
    for (const [network, containers] of members) {
      const isSealedUplink =
        containers.every((container) => gateways.has(container)) &&
        field(network.props.options, `${BRIDGE_OPTION}enable_icc`) === "false";
      if (!isSealedUplink && spanSandboxes(graph, containers)) {
        yield exceeds(network, "", `one sandbox → network "${network.name}" → another sandbox`);
      }
    }

    // Compose gives everything else a name for each project, and takes over a network or volume that has this one.
    for (const shared of graph.kind === "compose" && profile.host !== "H0" ? graph.ofType(NETWORK, VOLUME) : []) {
      if (shared.props.name === undefined) continue;
      yield unproven(
        shared,
        "name",
        "has a fixed name, so every sandbox and any earlier user share it",
        "Remove `name`.",
      );
    }

    const users = new Map<Resource, { container: Resource; writes: boolean }[]>();
    for (const container of graph.ofType(CONTAINER)) {
      for (const attachment of attachments.get(container) ?? []) {
        const { kind, path } = attachment;
        if (kind === "container" && spanSandboxes(graph, [container, attachment.container])) {
          yield exceeds(container, path, "shares the network namespace of another sandbox");
        }
        // Below N0, docker-network-mode reports these.
        if (profile.network !== "N0" || profile.host === "H0") continue;
        if (kind === "default-bridge")
          yield byDefault(graph, container, path, "shares the default bridge with strangers");
        if (kind === "outside")
          yield unproven(container, path, `"${attachment.name}" is defined elsewhere and may hold others`);
      }
      for (const { path, volume, fromContainer, isWritable } of mountsOf(container)) {
        const owners = text(fromContainer) === undefined ? [] : resolveName(graph, container, fromContainer, CONTAINER);
        if (owners !== UNKNOWN && spanSandboxes(graph, [container, ...owners])) {
          yield exceeds(container, path, "mounts the volumes of another sandbox");
        }
        const targets = text(volume) === undefined ? [] : resolveName(graph, container, volume, VOLUME);
        for (const target of targets === UNKNOWN ? [] : targets) {
          const list = users.get(target) ?? [];
          users.set(target, list);
          list.push({ container, writes: isWritable });
        }
      }
    }
    for (const [volume, list] of users) {
      if (
        list.some(({ writes }) => writes) &&
        spanSandboxes(
          graph,
          list.map(({ container }) => container),
        )
      ) {
        yield exceeds(volume, "", `one sandbox → volume "${volume.name}" → another sandbox`);
      }
    }
  },
};
