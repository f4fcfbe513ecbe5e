/** A run's parts in Route 53 Resolver, which has no search by tag. */
import { type FirewallRule, Route53Resolver } from "@aws-sdk/client-route53resolver";
import { type Cloud, everyPage } from "./cloud.js";

export function resolverOf(cloud: Cloud): Route53Resolver {
  return cloud.client(Route53Resolver);
}

export function rulesOf(resolver: Route53Resolver, FirewallRuleGroupId: string | undefined): Promise<FirewallRule[]> {
  return everyPage(
    (token) => resolver.listFirewallRules({ FirewallRuleGroupId, ...token }),
    (page) => page.FirewallRules,
  );
}
