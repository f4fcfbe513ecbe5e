import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, type Observation, type Rule, whenNetworkLimited } from "../../rule.js";
import { field, items, text } from "../../values.js";
import { judgeGateway } from "../gateway/reach.js";
import { resolveName } from "./references.js";
import { mountsOf } from "./storage.js";
import { isEmptyUplink, topologyOf } from "./topology.js";
import { CONTAINER, NETWORK, VOLUME } from "./types.js";

/** Whoever mounts a gateway's volume can read its credentials, or change whom it trusts. */
function* exposedKeys(graph: Graph): Generator<Observation> {
  const { gateways } = topologyOf(graph);
  const keepers = [...gateways.keys()].filter((gateway) => mountsOf(gateway).length > 0);
  if (keepers.length === 0) return;
  const named = (container: Resource, name: unknown, type: string): Resource[] => {
    // docker-no-host-mounts reports a name that cannot be seen.
    const targets = text(name) === undefined ? [] : resolveName(graph, container, name, type);
    return targets === UNKNOWN ? [] : targets;
  };
  const volumes = keepers.flatMap((gateway) =>
    mountsOf(gateway).flatMap(({ volume }) => named(gateway, volume, VOLUME)),
  );
  const secret = new Set([...keepers, ...volumes]);
  for (const container of graph.ofType(CONTAINER).filter((candidate) => !gateways.has(candidate))) {
    for (const { path, volume, fromContainer } of mountsOf(container)) {
      const sources = [...named(container, volume, VOLUME), ...named(container, fromContainer, CONTAINER)];
      if (sources.some((source) => secret.has(source)))
        yield exceeds(container, path, "mounts a gateway's keys and credentials", "Remove the mount.");
    }
  }
}

export const gatewayReach: Rule = {
  id: "docker-gateway",
  axis: "network",
  requirement:
    "A gateway exists only at N1, allows no name, method, path or credential beyond the ceiling's list, and listens only on its fixed addresses. No other container can read its keys.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const network of ceiling.profile.network === "N2" ? graph.ofType(NETWORK) : []) {
      if (isEmptyUplink(graph, network))
        yield exceeds(network, "internal", "is an uplink for gateways", "Remove it, or use N1.");
    }
    yield* exposedKeys(graph);
    const advised = new Set<string>();
    for (const [container, gateway] of topologyOf(graph).gateways) {
      if (gateway.kind !== "domains") continue;
      const inside = items(container.props.networksAdvanced, "").map(([, endpoint]) => field(endpoint, "ipv4Address"));
      const place = { resource: container, path: "envs", trail: "the sandbox → its gateway", inside, canInspect: true };
      yield* judgeGateway(gateway.reach, { ...place, advised }, ceiling);
    }
  },
};
