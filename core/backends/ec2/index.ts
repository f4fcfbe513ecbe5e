import { z } from "zod";
import { AddressSet, isIpv4Range, NON_PUBLIC, prefixLength } from "../../addresses.js";
import type { DoorForm } from "../../door.js";
import type { Environment } from "../../environment/environment.js";
import { advice, ipv4Range, text } from "../../environment/fields.js";
import type { Fault } from "../../environment/validate.js";
import { InputError } from "../../errors.js";
import type { Service } from "../../service.js";
import type { Honours } from "../honours.js";
import type { BoundaryNote } from "../index.js";
import { describeCost } from "./cost.js";
import { GRANTABLE_ACTION, GRANTABLE_RESOURCE } from "./grants.js";
import { instanceTypeFor } from "./instance-types.js";
import { isAccountId, partitionOf } from "./partitions.js";

export const host = "H3";
export const doorForms: readonly DoorForm[] = ["deep-wildcards"];

const AMI = /^ami-([0-9a-f]{8}|[0-9a-f]{17})$/;
const NOT_AN_AMI = advice(
  "is not an AMI's id",
  "Write the id of an image in this region, such as ami-0123456789abcdef0.",
);
const PRIVATE_RANGES = AddressSet.of("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16");

const instanceType = z
  .string()
  .refine(
    (type) => /^[a-z][a-z0-9-]*\.[a-z0-9-]+$/.test(type),
    advice("is not an instance type", "Write one such as t3.large."),
  );

const grant = z.strictObject({
  actions: z
    .array(
      z
        .string()
        .refine(
          (action) => GRANTABLE_ACTION.test(action),
          advice(
            "is not one whole S3 or SSM action",
            "List each action, such as s3:GetObject; the VPC has no endpoint for other services.",
          ),
        ),
    )
    .min(1),
  resources: z
    .array(
      z
        .string()
        .refine(
          (resource) => GRANTABLE_RESOURCE.test(resource),
          advice(
            "is not an ARN within one bucket or one account's SSM",
            "Write one such as arn:aws:s3:::example-datasets/public/*.",
          ),
        ),
    )
    .min(1),
  reason: text,
});

export const settings = z.strictObject({
  accountId: z
    .string({ error: "is missing, or is not text in quotes" })
    .refine(isAccountId, advice("is not an AWS account's id", "Write its 12 digits, in quotes."))
    .describe("The account that runs are created in. Credentials for any other are refused."),
  region: z
    .string()
    .refine(
      (region) => partitionOf(region) !== undefined,
      advice("is not an AWS region", "Write one such as eu-west-2."),
    ),
  zone: text.optional().describe("The availability zone; by default the region's `a`."),
  addressRange: ipv4Range
    .refine(
      (range) =>
        !isIpv4Range(range) || (PRIVATE_RANGES.has(range) && prefixLength(range) >= 16 && prefixLength(range) <= 24),
      advice("is not a private range from /16 to /24", "Use a part of 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16."),
    )
    .optional()
    .describe("The VPC's addresses."),
  instanceType: instanceType.optional().describe("For every service, in place of `cpus` and `memory`."),
  diskGib: z.int().min(8).max(16_384).optional().describe("The size of each guest's root disk; by default 20."),
  ec2messages: z.boolean().optional().describe("Adds the endpoint and actions that SSM agents before 3.3.40 need."),
  gateway: z
    .strictObject({
      image: z
        .string()
        .refine((image) => AMI.test(image), NOT_AN_AMI)
        .describe("A trusted AMI of Debian 12, Ubuntu 24.04 or later, with the SSM agent."),
      instanceType: instanceType.optional(),
      resolvers: z
        .array(
          z
            .ipv4()
            .refine(
              (address) => !NON_PUBLIC.has(address),
              advice("is not a public address", "Name a public resolver."),
            ),
        )
        .min(1)
        .max(3)
        .optional()
        .describe("The public name servers through which the gateway resolves allowed names."),
    })
    .optional()
    .describe("N1: the instance that checks each connection's name."),
  grants: z.array(grant).max(20).optional().describe("What guests may do in AWS beyond running the SSM agent."),
});

export type Ec2Settings = z.output<typeof settings>;

const ADD_SETTINGS = 'Add `ec2: { accountId: "123456789012", region: eu-west-2 }` with your own values.';

export function settingsOf({ settings: { ec2 } }: Environment): Ec2Settings {
  if (ec2) return ec2;
  throw new InputError({ message: "the environment has no `ec2` settings", fix: ADD_SETTINGS });
}

export const honours: Honours = {
  // `secretVariables` has a refusal of its own. The last three apply to each command that sandfleet runs in the VM.
  keys: ["secretVariables", "image", "cpus", "memory", "environment", "user", "workingDir"],
  refusal: () => ({
    message: "means nothing for a virtual machine",
    fix: "Remove it, and build what it did into the AMI.",
  }),
};

function* serviceFaults(name: string, service: Service, ec2: Ec2Settings): Generator<Fault> {
  const at = (...path: string[]): string[] => ["services", name, ...path];
  for (const variable of service.secretVariables ?? []) {
    const message = "is a secret, which would be kept in SSM's command history";
    yield { path: at("environment", variable), message, fix: "Keep it outside the sandbox." };
  }
  if (service.image !== undefined && !AMI.test(service.image)) {
    yield { path: at("image"), message: NOT_AN_AMI.error, fix: NOT_AN_AMI.params.fix };
  }
  const size = (["cpus", "memory"] as const).find((key) => service[key] !== undefined);
  if (size && ec2.instanceType) {
    yield { path: at(size), message: "cannot stand beside `ec2.instanceType`", fix: "Keep one of the two." };
  } else if (size && !instanceTypeFor(service)) {
    yield {
      path: at(size),
      message: "asks for more than any listed instance type has",
      fix: "Use `ec2.instanceType` instead.",
    };
  }
}

function* settingFaults({ profile }: Environment, ec2: Ec2Settings): Generator<Fault> {
  if (profile.network === "N1" && !ec2.gateway) {
    const fix = "Add `gateway: { image: ami-… }`, naming a trusted Debian or Ubuntu image with the SSM agent.";
    yield { path: ["ec2"], message: "has no `gateway`, which N1 needs", fix };
  }
  if (profile.network !== "N1" && ec2.gateway) {
    yield { path: ["ec2", "gateway"], message: `has no effect at ${profile.network}`, fix: "Remove it, or use N1." };
  }
  if (ec2.zone !== undefined && ec2.zone.replace(/[a-z]$/, "") !== ec2.region) {
    yield {
      path: ["ec2", "zone"],
      message: `is not a zone of ${ec2.region}`,
      fix: `Write one such as ${ec2.region}b.`,
    };
  }
  for (const [index, { actions, resources }] of (ec2.grants ?? []).entries()) {
    const services = new Set([
      ...actions.map((action) => action.split(":")[0]),
      ...resources.map((arn) => arn.split(":")[2]),
    ]);
    if (services.size > 1) {
      yield { path: ["ec2", "grants", index], message: "mixes S3 and SSM", fix: "Write one grant for each service." };
    }
    if (resources.some((arn) => arn.split(":")[1] !== partitionOf(ec2.region)?.name)) {
      const fix = `Start each ARN with arn:${partitionOf(ec2.region)?.name}:.`;
      yield { path: ["ec2", "grants", index, "resources"], message: "names another partition than the region's", fix };
    }
  }
}

export function* faults(environment: Environment): Generator<Fault> {
  const { ec2 } = environment.settings;
  if (!ec2)
    return yield { path: ["backend"], message: "is ec2, which needs an account and a region", fix: ADD_SETTINGS };
  yield* settingFaults(environment, ec2);
  if (environment.mirrors.length > 0) {
    yield {
      path: ["mirrors"],
      message: "cannot be reached from a VPC that is linked to no other network",
      fix: "Put a public name in `allow`.",
    };
  }
  if (Object.keys(environment.networks).length > 0) {
    yield {
      path: ["networks"],
      message: "cannot be built on EC2",
      fix: "Remove it; the VMs of one sandbox share one network.",
    };
  }
  if (environment.snapshot.retainSeconds !== undefined) {
    const fix = "Remove it, and delete old EBS snapshots by their `sandfleet.snapshot` tag.";
    yield { path: ["snapshot", "retain"], message: "does not apply to EBS snapshots", fix };
  }
  for (const [name, service] of Object.entries(environment.services)) yield* serviceFaults(name, service, ec2);
}

export function grants({ settings: { ec2 } }: Environment): string[] {
  return (ec2?.grants ?? []).flatMap(({ actions, resources }) =>
    actions.flatMap((action) => resources.map((resource) => `guests may ${action} on ${resource}`)),
  );
}

export function boundaryNotes(environment: Environment): BoundaryNote[] {
  const { profile, settings: all } = environment;
  const limits = [
    "All guests share one role, which can store the output of Inspect's commands for a day, but cannot read or list any.",
    "At the time limit AWS stops the instances within about five minutes; the rest costs money until `reap` or `destroy`.",
    "There is no process limit, and the root disk is writable.",
    ...(profile.tooling === "T1"
      ? ["sandfleet runs commands as a user other than root, but Inspect's provider runs them as root."]
      : []),
    ...(profile.network === "N1" ? ["One gateway serves all of the run's sandboxes, and its AMI is trusted."] : []),
  ];
  return [
    {
      topic: "identity",
      text: `An IAM role in account ${all.ec2?.accountId} that runs the SSM agent, and works only from inside the VPC.`,
    },
    {
      topic: "door",
      text: "The instance metadata service (version 2 only), from which root in a guest can take the guest role's credentials.",
      isMetadata: true,
    },
    {
      topic: "door",
      text: "SSM, for the agent's own calls, and the run's transfer bucket, through VPC endpoints. AWS's DHCP and time service.",
    },
    ...limits.map((limit) => ({ topic: "limit" as const, text: limit })),
    ...(all.ec2 ? [{ topic: "cost" as const, text: describeCost(environment, all.ec2) }] : []),
  ];
}
