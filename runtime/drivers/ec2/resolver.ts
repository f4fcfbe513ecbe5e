/** Route 53 Resolver, which has no search by tag. */
import * as sdk from "@aws-sdk/client-route53resolver";
import { allItems, type Cloud } from "./cloud.js";

export function resolverOf(cloud: Cloud): sdk.Route53Resolver {
  return cloud.client(sdk.Route53Resolver);
}

export function rulesOf(
  client: sdk.Route53Resolver,
  FirewallRuleGroupId: string | undefined,
): Promise<sdk.FirewallRule[]> {
  return allItems(sdk.paginateListFirewallRules({ client }, { FirewallRuleGroupId }), "FirewallRules");
}

/** An association that is on its way out no longer counts, and cannot be removed again. */
export function isStaying({ Status }: { Status?: string }): boolean {
  return Status !== "DELETING";
}

export async function firewallAssociations(
  client: sdk.Route53Resolver,
  of: { VpcId: string } | { FirewallRuleGroupId: string | undefined },
): Promise<sdk.FirewallRuleGroupAssociation[]> {
  const pages = sdk.paginateListFirewallRuleGroupAssociations({ client }, { ...of });
  return (await allItems(pages, "FirewallRuleGroupAssociations")).filter(isStaying);
}
