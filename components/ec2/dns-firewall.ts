import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";
import { stemOf } from "../../core/backends/ec2/names.js";
import type { Place } from "./scope.js";

export interface FirewallPlan {
  vpcId: pulumi.Input<string>;
  /** The only names that are really resolved. */
  resolved: string[];
  /** N1: names that are answered with the gateway's host name, so that no query leaves the VPC. */
  redirect?: { names: string[]; to: string };
}

type RuleAction = Pick<aws.route53.ResolverFirewallRuleArgs, "action"> & Partial<aws.route53.ResolverFirewallRuleArgs>;

/** Security groups do not filter the VPC's resolver, which would otherwise carry any name to any name server. */
export function dnsFirewall(parent: pulumi.Resource, name: string, place: Place, plan: FirewallPlan): void {
  const named = (part: string): { name: string; tags: Record<string, string> } => ({
    name: `${stemOf(place.run)}-${part}`,
    tags: place.tags(`${name}/dns-${part}`),
  });
  const group = new aws.route53.ResolverFirewallRuleGroup(`${name}/dns-rules`, named("rules"), { parent });
  const rules: pulumi.Resource[] = [];
  const addRule = (part: string, priority: number, names: string[], action: RuleAction): void => {
    // AWS reads each name back with a final dot, which would be a change at every update.
    const domains = names.map((domain) => `${domain}.`);
    const list = new aws.route53.ResolverFirewallDomainList(
      `${name}/dns-${part}-names`,
      { ...named(part), domains },
      { parent },
    );
    const rule = { name: part, priority, firewallRuleGroupId: group.id, firewallDomainListId: list.id, ...action };
    rules.push(
      new aws.route53.ResolverFirewallRule(`${name}/dns-${part}`, rule, { parent, dependsOn: rules.slice(-1) }),
    );
  };

  const { redirect } = plan;
  addRule("allow", 100, [...plan.resolved, ...(redirect ? [redirect.to] : [])], {
    action: "ALLOW",
    // S3's names are aliases of others that cannot be listed.
    firewallDomainRedirectionAction: "TRUST_REDIRECTION_DOMAIN",
  });
  if (redirect && redirect.names.length > 0) {
    // DNS Firewall's `*.` is any number of labels deep. The gateway holds a `*.` to one.
    const names = new Set(redirect.names.map((pattern) => pattern.replace("**.", "*.")));
    addRule("gateway", 200, [...names], {
      action: "BLOCK",
      blockResponse: "OVERRIDE",
      blockOverrideDnsType: "CNAME",
      blockOverrideDomain: `${redirect.to}.`,
      blockOverrideTtl: 60,
    });
  }
  addRule("block", 300, ["*"], { action: "BLOCK", blockResponse: "NXDOMAIN" });

  new aws.route53.ResolverFirewallRuleGroupAssociation(
    `${name}/dns-firewall`,
    { ...named("firewall"), firewallRuleGroupId: group.id, vpcId: plan.vpcId, priority: 101 },
    { parent, dependsOn: rules },
  );
  new aws.route53.ResolverFirewallConfig(
    `${name}/dns-fail-closed`,
    { resourceId: plan.vpcId, firewallFailOpen: "DISABLED" },
    { parent },
  );
}
