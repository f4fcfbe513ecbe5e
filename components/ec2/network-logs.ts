import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";
import { logGroupName, stemOf } from "../../core/backends/ec2/names.js";
import { loggerPolicy, trustServices } from "./policies.js";
import { roleWithPolicy } from "./roles.js";
import type { Place } from "./scope.js";

/** Sends the VPC's flows and DNS queries to CloudWatch Logs, where guests cannot reach them. */
export function networkLogs(parent: pulumi.Resource, name: string, place: Place, vpcId: pulumi.Input<string>): void {
  const groupFor = (kind: "flows" | "queries"): aws.cloudwatch.LogGroup =>
    new aws.cloudwatch.LogGroup(
      `${name}/${kind}`,
      { name: logGroupName(place.run, kind), retentionInDays: 30, tags: place.tags(`${name}/${kind}`) },
      { parent },
    );
  const [role, policy] = roleWithPolicy(parent, name, place, {
    purpose: "logger",
    trust: trustServices(place, "vpc-flow-logs"),
    policy: loggerPolicy(place),
  });
  new aws.ec2.FlowLog(
    `${name}/flow-log`,
    {
      vpcId,
      trafficType: "ALL",
      logDestination: groupFor("flows").arn,
      iamRoleArn: role.arn,
      tags: place.tags(`${name}/flow-log`),
    },
    { parent, dependsOn: policy },
  );
  const queries = new aws.route53.ResolverQueryLogConfig(
    `${name}/query-log`,
    {
      name: `${stemOf(place.run)}-queries`,
      destinationArn: groupFor("queries").arn,
      tags: place.tags(`${name}/query-log`),
    },
    { parent },
  );
  new aws.route53.ResolverQueryLogConfigAssociation(
    `${name}/query-log-vpc`,
    { resolverQueryLogConfigId: queries.id, resourceId: vpcId },
    { parent },
  );
}
