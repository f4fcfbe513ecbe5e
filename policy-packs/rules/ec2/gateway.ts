import { type Rule, whenNetworkLimited } from "../../rule.js";
import { judgeGateway } from "../gateway/reach.js";
import { layoutOf } from "./layout.js";

export const gatewayReach: Rule = {
  id: "ec2-gateway",
  axis: "network",
  requirement: "A gateway exists only at N1, and allows nothing beyond the ceiling's list.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const { resource, gateway } of layoutOf(graph).machines) {
      if (gateway)
        yield* judgeGateway(gateway, { resource, path: "userData", trail: `a guest → ${resource.name}` }, ceiling);
    }
  },
};
