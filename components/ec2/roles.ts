import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import type { Grant } from "../../core/backends/ec2/grants.js";
import { type RolePurpose, roleName } from "../../core/backends/ec2/names.js";
import { guestPolicy, runnerPolicy, trustInstances, trustPrincipals } from "./policies.js";
import { type AwsScope, Place } from "./scope.js";

/** A role with one policy. Whatever uses the role should depend on both. */
export function roleWithPolicy(
  parent: pulumi.Resource,
  name: string,
  place: Place,
  { purpose, trust, policy }: { purpose: RolePurpose; trust: string; policy: string },
): [aws.iam.Role, aws.iam.RolePolicy] {
  const role = new aws.iam.Role(
    `${name}/${purpose}-role`,
    { name: roleName(place.run, purpose), assumeRolePolicy: trust, tags: place.tags(`${name}/${purpose}-role`) },
    { parent },
  );
  return [
    role,
    new aws.iam.RolePolicy(`${name}/${purpose}-policy`, { name: purpose, role: role.name, policy }, { parent }),
  ];
}

export interface GuestRoleArgs {
  scope: AwsScope;
  /** Give the `SealedVpc` the same. */
  grants?: Grant[];
  /** For SSM agents before 3.3.40. @default false */
  ec2messages?: boolean;
}

/** What instances act as: the SSM agent's calls and writing command output, and only through their own VPC's endpoints. */
export class GuestRole extends pulumi.ComponentResource {
  readonly roleArn: pulumi.Output<string>;
  readonly instanceProfile: pulumi.Output<string>;

  constructor(name: string, args: GuestRoleArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:GuestRole", name, {}, opts);
    const place = new Place(args.scope);
    const [role, policy] = roleWithPolicy(this, name, place, {
      purpose: "guest",
      trust: trustInstances(place),
      policy: guestPolicy(place, args.grants ?? [], args.ec2messages),
    });
    const profile = new aws.iam.InstanceProfile(
      `${name}/guest-profile`,
      { name: roleName(place.run, "guest"), role: role.name, tags: place.tags(`${name}/guest-profile`) },
      { parent: this, dependsOn: policy },
    );
    this.roleArn = role.arn;
    this.instanceProfile = profile.name;
    this.registerOutputs({ roleArn: this.roleArn, instanceProfile: this.instanceProfile });
  }
}

export interface RunnerRoleArgs {
  scope: AwsScope;
  /** The ARNs in this account that may assume the role. @default whoever the account's own policies allow */
  trustedPrincipals?: string[];
}

/** All that inspect-ec2-sandbox needs, limited to this run's subnet, group, guest role, instances and bucket. */
export class RunnerRole extends pulumi.ComponentResource {
  readonly roleArn: pulumi.Output<string>;

  constructor(name: string, args: RunnerRoleArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:RunnerRole", name, {}, opts);
    const place = new Place(args.scope);
    const [role] = roleWithPolicy(this, name, place, {
      purpose: "runner",
      trust: trustPrincipals(args.trustedPrincipals ?? [place.arn("iam", "root")]),
      policy: runnerPolicy(place),
    });
    this.roleArn = role.arn;
    this.registerOutputs({ roleArn: this.roleArn });
  }
}
