/** Changes that look harmless unless they are read as AWS, its provider or the driver would read them. */
import { gzipSync } from "node:zlib";
import type { Widening } from "./network-widenings.js";
import { ACCOUNT, allow, FOREIGN, policy, ref, type Stack, UNSEEN } from "./stack.js";

const set = (part: string, inputs: Record<string, unknown>) => (stack: Stack) => stack.set(part, inputs);
const tag = (part: string, tags: Record<string, unknown>) => (stack: Stack) => stack.tag(part, tags);
const swap = (part: string, input: string, from: string | RegExp, to: string) => (stack: Stack) =>
  stack.replace(part, input, from, to);
const add = (type: string, inputs: Record<string, unknown>) => (stack: Stack) => stack.add(type, "extra", inputs);

const GATEWAY = "sandfleet-gateway";
const GUEST_ROLE = "sandfleet-ec2-n2-plan-guest";
const KEY = `AKIA${"A".repeat(16)}`;
const packed = (text: string) => gzipSync(text).toString("base64");
const foreign = { allowedAccountIds: JSON.stringify([FOREIGN]) };

function target(stack: Stack, change: (input: Record<string, never>) => object) {
  const { input, ...rest } = stack.get("time-limit").inputs.target as { input: string };
  stack.get("time-limit").inputs.target = { ...rest, input: JSON.stringify(change(JSON.parse(input))) };
}
const parameters = (changes: object) => (stack: Stack) =>
  target(stack, (input) => ({ ...input, Parameters: { ...(input.Parameters as object), ...changes } }));

/** The schedule stops the guest itself, at a time that is given. */
export function stopDirectly(stack: Stack, schedule: object = {}, input: object = {}) {
  stack.get("default").id = "i-1";
  return stack.tag("default", { "sandfleet.expires": "2030-01-01T12:00:00Z" }).add("scheduler.Schedule", "direct", {
    region: "us-east-1",
    scheduleExpression: "at(2030-01-01T12:00:00)",
    flexibleTimeWindow: { mode: "OFF" },
    target: {
      arn: "arn:aws:scheduler:::aws-sdk:ec2:stopInstances",
      roleArn: ref("reaper-role"),
      input: JSON.stringify({ InstanceIds: ["i-1"], ...input }),
    },
    ...schedule,
  });
}

const template = (inputs: object) =>
  add("ec2.LaunchTemplate", { vpcSecurityGroupIds: [ref("sample-group")], instanceType: "t3.large", ...inputs });

const GATEWAYS: Widening[] = [
  ["a gateway whose resolver runs more", "ec2-gateway", swap(GATEWAY, "userData", "use strict;", "system 'id';"), "N1"],
  [
    "a gateway whose Lua runs more",
    "ec2-gateway",
    swap(GATEWAY, "userData", "<<'LUA'\n", "<<'LUA'\nos.execute('id')\n"),
    "N1",
  ],
  ["a gateway without its tag", "ec2-gateway", tag(GATEWAY, { "sandfleet.service": undefined }), "N1"],
  ["a guest with the gateway's tag", "ec2-gateway", tag("default", { "sandfleet.service": GATEWAY }), "N0"],
  [
    "a guest as the gateway's resolver",
    "ec2-gateway",
    swap(GATEWAY, "userData", "nameserver 1.1.1.1", "nameserver 10.213.0.9"),
    "N1",
  ],
  ["a gateway that is tagged as a sample", "ec2-iam-ceiling", tag(GATEWAY, { "sandfleet.use": "samples" }), "N1"],
  ["the same in another letter case", "ec2-iam-ceiling", tag(GATEWAY, { "Sandfleet.Use": "samples" }), "N1"],
  [
    "the same by the provider's default tags",
    "ec2-iam-ceiling",
    set("aws", { defaultTags: JSON.stringify({ tags: { "sandfleet.use": "samples" } }) }),
    "N1",
  ],
  [
    "commands for all of the run",
    "ec2-iam-ceiling",
    swap("runner-policy", "policy", ',"ssm:resourceTag/sandfleet.use":"samples"', ""),
    "N1",
  ],
  ["samples in the gateway's group", "ec2-group-egress", tag("gateway-group", { "sandfleet.use": "samples" }), "N1"],
  ["samples in the edge subnet", "ec2-no-route-out", tag("edge-subnet", { "sandfleet.use": "samples" }), "N1"],
];

const OWNERS: Widening[] = [
  [
    "logs in another account's bucket",
    "ec2-network-logs",
    (stack) =>
      stack
        .add("s3.Bucket", "logs", { bucket: "theirs" })
        .provide("logs", foreign)
        .set("query-log", { destinationArn: "arn:aws:s3:::theirs" }),
  ],
  ["a log group of another account", "ec2-network-logs?", (stack) => stack.provide("queries", foreign)],
  ["the transfer bucket in another account", "ec2-endpoint-reach", (stack) => stack.provide("bucket", foreign)],
  [
    "a role that another account's provider makes",
    "ec2-iam-one-owner",
    (stack) =>
      stack.provide("guest-role", { assumeRoles: JSON.stringify([{ roleArn: `arn:aws:iam::${FOREIGN}:role/x` }]) }),
  ],
  ["a provider with other credentials", "ec2-iam-one-owner?", (stack) => stack.provide("bucket", { profile: "other" })],
  ["another run's tag", "ec2-iam-one-owner", tag("guest-subnet", { "sandfleet.run": "other" })],
  [
    "authority over the run of such a tag",
    "ec2-iam-ceiling",
    (stack) =>
      stack.tag("flows", { "sandfleet.run": "other" }).replace("reaper-policy", "policy", ':"ec2-n2-plan"', ':"other"'),
  ],
  [
    "a key for another account",
    "ec2-iam-key-policy",
    add("kms.Key", { policy: policy(allow("kms:*", "*", { Principal: { AWS: FOREIGN } })) }),
  ],
  [
    "a key that guests manage",
    "ec2-iam-key-policy",
    add("kms.Key", {
      policy: policy(allow("kms:*", "*", { Principal: { AWS: `arn:aws:iam::${ACCOUNT}:role/${GUEST_ROLE}` } })),
    }),
  ],
];

const TIME_LIMITS: Widening[] = (
  [
    ["a reaper with no policy", (stack) => stack.remove("reaper-policy")],
    ["a reaper that cannot stop", swap("reaper-policy", "policy", "StopInstances", "TerminateInstances")],
    ["a reaper that cannot pass its role", swap("reaper-policy", "policy", "iam:PassRole", "ec2:DescribeInstances")],
    ["a reaper that is denied", (stack) => stack.append("reaper-policy", { ...allow("ec2:*"), Effect: "Deny" })],
    ["a reaper for another region", swap("reaper-policy", "policy", "ec2:us-east-1", "ec2:eu-west-1")],
    ["a reaper that SSM may not assume", swap("reaper-role", "assumeRolePolicy", ',"ssm.amazonaws.com"', "")],
    [
      "a reaper that the scheduler may not assume",
      swap("reaper-role", "assumeRolePolicy", '"scheduler.amazonaws.com",', ""),
    ],
    [
      "the logger as the automation's role",
      parameters({ Role: [`arn:aws:iam::${ACCOUNT}:role/sandfleet-ec2-n2-plan-logger`] }),
    ],
    ["seconds that Python cannot read", parameters({ Seconds: ["1e1"] })],
    ["an automation that waits for a person", (stack) => target(stack, (input) => ({ ...input, Mode: "Interactive" }))],
    [
      "a flexible window of a day",
      set("time-limit", { flexibleTimeWindow: { mode: "FLEXIBLE", maximumWindowInMinutes: 1440 } }),
    ],
    ["a rate that AWS refuses", set("time-limit", { scheduleExpression: "rate(0 minutes)" })],
    ["a schedule in another region", set("time-limit", { region: "eu-west-1" })],
    ["a direct stop a year late", (stack) => stopDirectly(stack, { scheduleExpression: "at(2031-01-01T12:00:00)" })],
    [
      "a direct stop long before the start",
      (stack) => stopDirectly(stack, { scheduleExpression: "at(2020-01-01T12:00:00)" }),
    ],
    [
      "a direct stop in a later time zone",
      (stack) => stopDirectly(stack, { scheduleExpressionTimezone: "Pacific/Honolulu" }),
    ],
    ["a direct stop as a dry run", (stack) => stopDirectly(stack, {}, { DryRun: true })],
    ["a one-time Spot instance", set("default", { instanceMarketOptions: { marketType: "spot" } })],
    ["a guest that can delete itself", set("default", { instanceInitiatedShutdownBehavior: "terminate" })],
  ] satisfies [string, Widening[2]][]
).map(([what, change]) => [what, "ec2-time-limit", change]);

const DROPPED_GUARDS: Widening[] = [
  [
    "a schedule whose input is built from outputs",
    "ec2-time-limit?",
    (stack) => Object.assign(stack.get("time-limit").inputs.target as object, { input: UNSEEN }),
  ],
  [
    "a reaper with a boundary",
    "ec2-time-limit?",
    set("reaper-role", { permissionsBoundary: "arn:aws:iam::aws:policy/AWSDenyAll" }),
  ],
  [
    "a denial with no resource",
    "ec2-iam-tied-to-vpc?",
    swap("guest-policy", "policy", '"Action":"*","Resource":"*"', '"Action":"*"'),
  ],
  [
    "a denial in a policy of no known version",
    "ec2-iam-tied-to-vpc?",
    swap("guest-policy", "policy", "2012-10-17", "2025-01-01"),
  ],
  [
    "a denial that an exclusive list removes",
    "ec2-iam-tied-to-vpc",
    add("iam.RolePoliciesExclusive", { roleName: GUEST_ROLE, policyNames: [] }),
  ],
  [
    "a denial that a namesake replaces",
    "ec2-iam-tied-to-vpc",
    add("iam.RolePolicy", { role: GUEST_ROLE, name: "guest", policy: policy(allow("ssm:UpdateInstanceInformation")) }),
  ],
  ["an endpoint policy that AWS refuses", "ec2-endpoint-reach?", set("s3-endpoint", { policy: policy() })],
  ["a block with no response", "ec2-dns-firewall", set("dns-block", { blockResponse: null })],
  ["a block whose priority is taken", "ec2-dns-firewall", set("dns-block", { priority: 100 })],
  ["a block whose list AWS refuses", "ec2-dns-firewall", set("dns-block-names", { domains: ["*.", "a*b."] })],
  ["a firewall at a reserved priority", "ec2-dns-firewall", set("dns-firewall", { priority: 100 })],
];

const ABSENT_AND_UNREAD: Widening[] = [
  ["no hop limit", "ec2-imdsv2?", set("default", { metadataOptions: { httpTokens: "required" } })],
  [
    "a template that encrypts only a second disk",
    "ec2-encrypted-disks",
    template({ blockDeviceMappings: [{ deviceName: "/dev/sdf", ebs: { encrypted: "true" } }] }),
  ],
  ["a template with no type", "ec2-host-level?", template({ instanceType: null })],
  ["base64 in `userData`", "ec2-no-secrets", set("default", { userData: btoa(`export KEY=${KEY}`) })],
  [
    "a packed file in cloud-config",
    "ec2-no-secrets",
    set("default", {
      userDataBase64: packed(`#cloud-config\nwrite_files:\n- encoding: gz+b64\n  content: ${packed(KEY)}\n`),
    }),
  ],
  [
    "user data from a URL",
    "ec2-no-secrets?",
    set("default", { userDataBase64: btoa("#include\nhttps://example.org/more") }),
  ],
  [
    "a key in a tag that the guest can read",
    "ec2-no-secrets",
    (stack) =>
      stack.tag("default", { key: KEY }).set("default", { metadataOptions: { instanceMetadataTags: "enabled" } }),
  ],
  [
    "a group with a template from elsewhere",
    "ec2-whole-network?",
    add("autoscaling.Group", { launchTemplate: { id: "lt-1" } }),
  ],
  ["a group with overrides", "ec2-known-inputs?", add("autoscaling.Group", { mixedInstancesPolicy: UNSEEN })],
];

export const FALSE_PASSES: Widening[] = [
  ...GATEWAYS,
  ...OWNERS,
  ...TIME_LIMITS,
  ...DROPPED_GUARDS,
  ...ABSENT_AND_UNREAD,
];
