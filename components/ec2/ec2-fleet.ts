import * as pulumi from "@pulumi/pulumi";
import type { Grant } from "../../core/backends/ec2/grants.js";
import { InputError } from "../../core/errors.js";
import { type Ec2Machine, Ec2Sandbox } from "./ec2-sandbox.js";
import { GuestRole, RunnerRole } from "./roles.js";
import type { AwsScope } from "./scope.js";
import { SealedVpc } from "./sealed-vpc.js";
import { TimeLimit } from "./time-limit.js";
import { TransferBucket } from "./transfer-bucket.js";

export interface Ec2FleetGateway {
  /** A trusted Debian or Ubuntu AMI with the SSM agent. */
  image: pulumi.Input<string>;
  instanceType?: string;
  resolvers?: string[];
}

export interface Ec2FleetArgs {
  scope: AwsScope;
  /** @example "T0.H3.N2" */
  profile: string;
  /** The VMs of one sandbox, by service name. */
  machines?: Record<string, Ec2Machine>;
  /** 0 when a harness starts the instances. @default 1 */
  count?: number;
  /** When AWS stops every instance, in ISO 8601. Give this or `ttlSeconds`. */
  expires?: string;
  /** How long each instance may run. */
  ttlSeconds?: number;
  /** N1: names, and `*.name` and `**.name` patterns. */
  allow?: string[];
  /** Required at N1. */
  gateway?: Ec2FleetGateway;
  /** @default "10.213.0.0/16" */
  addressRange?: string;
  /** @default the region's `a` */
  zone?: string;
  grants?: Grant[];
  /** For SSM agents before 3.3.40. @default false */
  ec2messages?: boolean;
}

/** Everything that a run needs, with identical sandboxes named `<name>-0`, `<name>-1` and so on. */
export class Ec2Fleet extends pulumi.ComponentResource {
  readonly vpcId: pulumi.Output<string>;
  readonly subnetId: pulumi.Output<string>;
  readonly securityGroupId: pulumi.Output<string>;
  readonly instanceProfile: pulumi.Output<string>;
  readonly bucket: pulumi.Output<string>;
  readonly keyPrefix: pulumi.Output<string>;
  readonly runnerRoleArn: pulumi.Output<string>;
  /** For each sandbox, its services' instance ids. */
  readonly instanceIds: pulumi.Output<Record<string, string>[]>;

  constructor(name: string, args: Ec2FleetArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:Ec2Fleet", name, {}, opts);
    const { scope, count = 1, machines = {}, expires, ttlSeconds, gateway, grants, ec2messages, ...rest } = args;
    if (!Number.isInteger(count) || count < 0) {
      throw new InputError({ message: `the fleet ${name} has a bad count`, fix: "Give a whole number." });
    }
    const child = { parent: this };
    const { instanceProfile } = new GuestRole(name, { scope, grants, ec2messages }, child);
    const network = new SealedVpc(
      name,
      { ...rest, scope, grants, ec2messages, gateway: gateway && { ...gateway, instanceProfile } },
      child,
    );
    const transfer = new TransferBucket(name, { scope }, child);
    const runner = new RunnerRole(name, { scope }, child);
    const limit = new TimeLimit(name, { scope, expires, ttlSeconds }, child);
    const sandboxes = Array.from(
      { length: count },
      (_, index) =>
        new Ec2Sandbox(
          `${name}-${index}`,
          { scope, network, instanceProfile, machines },
          { ...child, dependsOn: limit },
        ),
    );

    this.vpcId = network.vpcId;
    this.subnetId = network.subnetId;
    this.securityGroupId = network.securityGroupId;
    this.instanceProfile = instanceProfile;
    this.bucket = transfer.bucket;
    this.keyPrefix = transfer.keyPrefix;
    this.runnerRoleArn = runner.roleArn;
    this.instanceIds = pulumi.all(sandboxes.map(({ instanceIds }) => instanceIds));
    const { vpcId, subnetId, securityGroupId, bucket, keyPrefix, runnerRoleArn, instanceIds } = this;
    this.registerOutputs({
      vpcId,
      subnetId,
      securityGroupId,
      instanceProfile,
      bucket,
      keyPrefix,
      runnerRoleArn,
      instanceIds,
    });
  }
}
