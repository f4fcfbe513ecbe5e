/** Two VMs in a VPC with no way out. Put in your own account, region and AMI. */
import * as aws from "@pulumi/aws";
import { Ec2Fleet } from "sandfleet/ec2";

const accountId = "123456789012";
const region = "us-east-1";

// The rules learn from the provider which account is the stack's own.
const provider = new aws.Provider("aws", { region, allowedAccountIds: [accountId] });

const fleet = new Ec2Fleet(
  "tasks",
  {
    scope: { accountId, region, run: "tasks" },
    profile: "T0.H3.N2",
    count: 2,
    ttlSeconds: 3600,
    machines: { default: { image: "ami-0123456789abcdef0", instanceType: "t3.small" } },
  },
  { providers: [provider] },
);

export const instanceIds = fleet.instanceIds;
