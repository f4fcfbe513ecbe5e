import { acceptsUploads } from "../../../core/domain-risks.js";
import { advice, exceeds, type Rule, whenNetworkLimited } from "../../rule.js";
import { field, items } from "../../values.js";
import { beyondCeiling } from "../gateway/config.js";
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
      const { reach } = gateway;
      if (ceiling.profile.network === "N2") {
        const names = [...new Set(reach.allow)].slice(0, 3).join(", ") || "an uplink";
        yield exceeds(container, "envs", `the sandbox → its gateway → ${names}`, "Remove the gateway, or use N1.");
        continue;
      }
      for (const name of beyondCeiling(reach, ceiling)) {
        yield exceeds(container, "envs", `the sandbox → its gateway → ${name}, which is not allowed`);
      }
      const own = items(container.props.networksAdvanced, "").map(([, endpoint]) => field(endpoint, "ipv4Address"));
      if (reach.addresses.some((address) => !own.includes(address))) {
        yield exceeds(
          container,
          "envs",
          "the gateway listens beyond its own address",
          "Listen on the sandbox's network only.",
        );
      }
      for (const pattern of new Set(reach.allow.filter(acceptsUploads))) {
        yield advice(container, "envs", `${pattern} accepts uploads, so data can leave`, "Prefer a read-only mirror.");
      }
    }
  },
};
