import * as aws from "@pulumi/aws";
import { Ec2Fleet, type Ec2Machine } from "../components/ec2/index.js";
import { settingsOf } from "../core/backends/ec2/index.js";
import { instanceTypeFor } from "../core/backends/ec2/instance-types.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import type { Deployment, StackOutputs } from "./deploy.js";

export function deployRun({ environment, ownership }: Deployment): StackOutputs {
  const { name, count, services, allow } = environment;
  const { accountId, region, instanceType, diskGib, ...network } = settingsOf(environment);
  const profile = formatProfile(environment.profile);
  const machines = Object.entries(services).map(([service, { image = "", ...size }]): [string, Ec2Machine] => [
    service,
    { image, instanceType: instanceType ?? instanceTypeFor(size) ?? "", diskGib },
  ]);

  // The policies name this account, and the rules learn from the provider which account is the stack's own.
  const provider = new aws.Provider("aws", { region: region as aws.Region, allowedAccountIds: [accountId] });
  const fleet = new Ec2Fleet(
    name,
    {
      ...network,
      scope: { accountId, region, run: ownership.run, tags: ownershipLabels(ownership, profile) },
      profile,
      allow,
      count,
      machines: Object.fromEntries(machines),
      expires: ownership.expires,
      ttlSeconds: ownership.ttlSeconds,
    },
    { providers: [provider] },
  );
  const { vpcId, subnetId, securityGroupId, instanceProfile, bucket, keyPrefix, runnerRoleArn, instanceIds } = fleet;
  return { region, vpcId, subnetId, securityGroupId, instanceProfile, bucket, keyPrefix, runnerRoleArn, instanceIds };
}
