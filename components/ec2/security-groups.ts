import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";
import type { Place } from "./scope.js";

/** One way in or out of a group. Give one of `range`, `groupId` and `prefixListId`. */
export interface Opening {
  name: string;
  /** @default "tcp" with a port, and every protocol without */
  protocol?: string;
  port?: number;
  range?: string;
  groupId?: pulumi.Input<string>;
  prefixListId?: pulumi.Input<string>;
}

export interface GroupPlan {
  vpcId: pulumi.Input<string>;
  ingress?: Opening[];
  egress?: Opening[];
  /** The members reach one another on every port. */
  isShared?: boolean;
  tags?: Record<string, string>;
}

/** Each rule is a resource of its own, so that a preview shows exactly what it refers to. */
export function securityGroup(
  parent: pulumi.Resource,
  name: string,
  place: Place,
  plan: GroupPlan,
): { id: pulumi.Output<string>; rules: pulumi.Resource[] } {
  // The provider removes the rule that AWS gives a new group, which allows everything out.
  const group = new aws.ec2.SecurityGroup(
    name,
    { namePrefix: "sandfleet-", description: "sandfleet", vpcId: plan.vpcId, tags: place.tags(name, plan.tags) },
    { parent },
  );
  const argsOf = ({ protocol, port, range, groupId, prefixListId }: Opening): aws.vpc.SecurityGroupEgressRuleArgs => ({
    securityGroupId: group.id,
    ipProtocol: protocol ?? (port === undefined ? "-1" : "tcp"),
    fromPort: port,
    toPort: port,
    cidrIpv4: range,
    referencedSecurityGroupId: groupId,
    prefixListId,
  });
  const own = plan.isShared ? [{ name: "peers", groupId: group.id }] : [];
  const rules = [
    ...[...(plan.ingress ?? []), ...own].map(
      (opening) => new aws.vpc.SecurityGroupIngressRule(`${name}-from-${opening.name}`, argsOf(opening), { parent }),
    ),
    ...[...(plan.egress ?? []), ...own].map(
      (opening) => new aws.vpc.SecurityGroupEgressRule(`${name}-to-${opening.name}`, argsOf(opening), { parent }),
    ),
  ];
  return { id: group.id, rules };
}
