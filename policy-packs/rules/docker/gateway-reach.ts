import { exceeds, type Rule, whenNetworkLimited } from "../../rule.js";
import { field, items } from "../../values.js";
import { judgeGateway } from "../gateway/reach.js";
import { isEmptyUplink, topologyOf } from "./topology.js";
import { NETWORK } from "./types.js";

export const gatewayReach: Rule = {
  id: "docker-gateway",
  axis: "network",
  requirement:
    "A gateway exists only at N1, allows nothing beyond the ceiling's list, and listens only on its fixed addresses.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const network of ceiling.profile.network === "N2" ? graph.ofType(NETWORK) : []) {
      if (isEmptyUplink(graph, network))
        yield exceeds(network, "internal", "is an uplink for gateways", "Remove it, or use N1.");
    }
    for (const [container, gateway] of topologyOf(graph).gateways) {
      if (gateway.kind !== "domains") continue;
      const inside = items(container.props.networksAdvanced, "").map(([, endpoint]) => field(endpoint, "ipv4Address"));
      const place = { resource: container, path: "envs", trail: "the sandbox → its gateway", inside };
      yield* judgeGateway(gateway.reach, place, ceiling);
    }
  },
};
