import { acceptsUploads } from "../../../core/domain-risks.js";
import { advice, exceeds, type Rule, whenNetworkLimited } from "../../rule.js";
import { beyondCeiling } from "../gateway/config.js";
import { layoutOf } from "./layout.js";

export const gatewayReach: Rule = {
  id: "ec2-gateway",
  axis: "network",
  requirement: "A gateway exists only at N1, and allows nothing beyond the ceiling's list.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const { resource, gateway } of layoutOf(graph).machines) {
      if (!gateway) continue;
      const trail = `a guest → ${resource.name} →`;
      if (ceiling.profile.network === "N2") {
        const names = [...new Set(gateway.allow)].slice(0, 3).join(", ") || "an uplink";
        yield exceeds(resource, "userData", `${trail} ${names}`, "Remove the gateway, or use N1.");
        continue;
      }
      for (const name of beyondCeiling(gateway, ceiling))
        yield exceeds(resource, "userData", `${trail} ${name}, which is not allowed`);
      for (const pattern of new Set(gateway.allow.filter(acceptsUploads))) {
        yield advice(
          resource,
          "userData",
          `${pattern} accepts uploads, so data can leave`,
          "Prefer a read-only mirror.",
        );
      }
    }
  },
};
