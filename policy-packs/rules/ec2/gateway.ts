import { ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { always, exceeds, type Rule } from "../../rule.js";
import { judgeGateway } from "../gateway/reach.js";
import { gatewayProgramOf, isTaggedAsGateway } from "./gateway-user-data.js";
import { layoutOf, rangeOf } from "./layout.js";

export const gatewayReach: Rule = {
  id: "ec2-gateway",
  axis: "network",
  requirement:
    "A gateway exists only at N1, allows nothing beyond the ceiling's list and asks only public name servers. It has the gateway's tag, and no other instance does.",
  fix: "Remove the name from the gateway, or have it added to the ceiling's `allow`.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const { resource, gateway, vpc } of layoutOf(graph).machines) {
      if (!gateway && isTaggedAsGateway(graph, resource)) {
        const message = "has the gateway's tag, so it would not be verified, but does not run the reviewed gateway";
        yield exceeds(resource, "tags", message, "Give it another service's name, or use `SealedVpc`'s gateway.");
      } else if (!gateway && gatewayProgramOf(resource)) {
        const message = "runs the gateway but lacks its tag, so sandboxes' commands would run on it";
        yield exceeds(resource, "tags", message, `Set the tag ${LABELS.service} to ${GATEWAY_SERVICE}.`);
      }
      if (!gateway || ceiling.profile.network === "N0") continue;

      const trail = `a guest → ${resource.name}`;
      yield* judgeGateway(gateway, { resource, path: "userData", trail }, ceiling);
      const isPublic = (address: string): boolean =>
        ALL_IPV4.minus(NON_PUBLIC).has(address) && !(vpc && rangeOf(vpc)?.has(address));
      for (const address of gateway.resolvers.filter((resolver) => !isPublic(resolver))) {
        const message = `${trail} → wherever ${address} says that an allowed name is, and a guest may have that address`;
        yield exceeds(resource, "userData", message, "Give the gateway public name servers.");
      }
    }
  },
};
