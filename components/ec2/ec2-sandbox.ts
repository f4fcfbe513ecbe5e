import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { DEFAULT_DISK_GIB } from "../../core/backends/ec2/instance-types.js";
import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";
import { hardened } from "./instance-spec.js";
import { type AwsScope, Place } from "./scope.js";
import type { SealedVpc } from "./sealed-vpc.js";

export interface Ec2Machine {
  /** An AMI with the SSM agent, curl, tar and Perl. */
  image: pulumi.Input<string>;
  instanceType: string;
  /** @default 20 */
  diskGib?: number;
  /** Whatever runs in the VM can read it. */
  userData?: pulumi.Input<string>;
}

export interface Ec2SandboxArgs {
  scope: AwsScope;
  network: SealedVpc;
  /** A `GuestRole`'s. */
  instanceProfile: pulumi.Input<string>;
  /** By service name. */
  machines: Record<string, Ec2Machine>;
}

/** VMs that reach one another and no other sandbox, with IMDSv2, encrypted disks, and no public address or key. */
export class Ec2Sandbox extends pulumi.ComponentResource {
  readonly instanceIds: pulumi.Output<Record<string, string>>;

  constructor(name: string, args: Ec2SandboxArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:Ec2Sandbox", name, {}, opts);
    const { network, scope } = args;
    const place = new Place(scope);
    const machines = Object.entries(args.machines);
    if (machines.length === 0)
      throw new InputError({ message: `the sandbox ${name} has no machines`, fix: "Give it one." });
    const group =
      machines.length > 1
        ? network.sharedGroup(this, `${name}/sandbox-group`, scope)
        : { id: network.securityGroupId, rules: [] };

    const ids = machines.map(([service, { image, instanceType, diskGib = DEFAULT_DISK_GIB, userData }]) => {
      const tags = place.tags(`${name}/${service}`, { [LABELS.sandbox]: name, [LABELS.service]: service });
      const instance = new aws.ec2.Instance(
        `${name}/${service}`,
        {
          ...hardened(instanceType, diskGib, tags),
          ami: image,
          userData,
          iamInstanceProfile: args.instanceProfile,
          subnetId: network.subnetId,
          vpcSecurityGroupIds: [group.id],
        },
        // Nothing may boot before the whole boundary stands, or outlast it.
        { parent: this, dependsOn: [network, ...group.rules] },
      );
      return [service, instance.id] as const;
    });
    this.instanceIds = pulumi.output(Object.fromEntries(ids));
    this.registerOutputs({ instanceIds: this.instanceIds });
  }
}
