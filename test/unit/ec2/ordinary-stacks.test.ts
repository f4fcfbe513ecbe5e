/** Sealed stacks as people write them, and as the first release did. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { parseProfile } from "../../../core/profile.js";
import { effectiveLevels, judge } from "../../../policy-packs/judge.js";
import { withLastSeen } from "../../../policy-packs/sources/outputs.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { ROOT } from "../../support/cli.js";
import { stopDirectly } from "./false-passes.js";
import { ACCOUNT, allow, policy, ref, Stack, UNSEEN } from "./stack.js";

const N2 = await Stack.of("N2");
const summary = (stack: Stack) =>
  stack.findings().map(({ verdict, rule, resource }) => `${verdict} ${rule} ${resource}`);

test("an awsx VPC passes: its internet gateway is advice, and its outputs lead to its parts", () => {
  const stack = N2.copy().add("ec2.InternetGateway", "igw", { vpcId: ref("vpc") });
  const component = "urn:pulumi:test::test::awsx:ec2:Vpc::net";
  stack.states.push({ urn: component, type: "awsx:ec2:Vpc", custom: false });
  stack.get("vpc").parent = component;
  stack.get("guest-subnet").parent = stack.get("vpc").urn;
  stack.get("default").propertyDependencies = { ...stack.get("default").propertyDependencies, subnetId: [component] };
  stack.get("sample-group").propertyDependencies = { vpcId: [component, stack.get("vpc").urn] };
  expect(summary(stack)).toEqual(["advice ec2-no-internet-gateway igw"]);
  expect(effectiveLevels([graphOfStates(stack.states)]).network).toBe("N2");
});

test("a VPC by id is one finding, and its range another; neither exceeds", () => {
  const stack = N2.copy().add("vpc.SecurityGroupEgressRule", "own", {
    securityGroupId: ref("sample-group"),
    cidrIpv4: "10.213.0.0/16",
  });
  const { urn } = stack.get("vpc");
  for (const { inputs = {}, propertyDependencies = {} } of stack.states) {
    for (const [input, sources] of Object.entries(propertyDependencies))
      if (sources?.includes(urn)) inputs[input] = "vpc-0123";
  }
  stack.remove("vpc");
  expect(summary(stack)).toEqual(["unproven ec2-group-egress own", "unproven ec2-whole-network ec2-n2/guest-subnet"]);
  expect(stack.set("own", { cidrIpv4: "10.0.0.0/8" }).rejections()).toContain("ec2-group-egress exceeds");
});

function withScalingGroup(): Stack {
  const { tags, metadataOptions } = N2.get("default").inputs;
  const stack = N2.copy()
    .remove("default")
    .add("kms.Key", "key", {
      enableKeyRotation: true,
      policy: policy(allow("kms:*", "*", { Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` } })),
    })
    .add("kms.Alias", "alias", { name: "alias/guests", targetKeyId: ref("key") })
    .add("ec2.LaunchTemplate", "template", {
      instanceType: "t3.large",
      metadataOptions,
      iamInstanceProfile: { arn: ref("guest-profile") },
      vpcSecurityGroupIds: [ref("sample-group")],
      blockDeviceMappings: [{ deviceName: "/dev/sda1", ebs: { encrypted: "true", kmsKeyId: ref("key") } }],
      tagSpecifications: [{ resourceType: "instance", tags }],
    })
    .add("autoscaling.Group", "guests", {
      minSize: 0,
      maxSize: 4,
      launchTemplate: { id: ref("template"), version: "$Latest" },
      vpcZoneIdentifiers: [ref("guest-subnet")],
      suspendedProcesses: ["ReplaceUnhealthy"],
      tags: [{ key: "team", value: "evals", propagateAtLaunch: true }],
    });
  for (const part of ["key", "alias", "template", "guests"]) stack.get(part).provider = stack.get("vpc").provider;
  return stack;
}

test("a launch template with an Auto Scaling group and a KMS key passes", () => {
  const stack = withScalingGroup();
  expect(summary(stack)).toEqual([]);
  expect(effectiveLevels([graphOfStates(stack.states)])).toEqual({ host: "H3", network: "N2" });
});

test.each<[string, object]>([
  ["ec2-time-limit exceeds", { suspendedProcesses: [] }],
  ["ec2-time-limit exceeds", { tags: [{ key: "sandfleet.run", value: "other", propagateAtLaunch: true }] }],
  ["ec2-whole-network unproven", { vpcZoneIdentifiers: ["subnet-1"] }],
  ["ec2-whole-network unproven", { vpcZoneIdentifiers: null }],
  ["ec2-whole-network unproven", { launchTemplate: { id: ref("template"), version: "3" } }],
])("that group gives %s with %j", (rejection, inputs) => {
  expect(
    withScalingGroup()
      .set("guests", { ...inputs })
      .rejections(),
  ).toContain(rejection);
});

test("a policy that is built from an output is one finding, which says how to see it", () => {
  const stack = N2.copy().set("guest-policy", { policy: UNSEEN }).set("s3-endpoint", { policy: UNSEEN });
  const fix = expect.stringContaining("pulumi stack export");
  expect(stack.findings()).toMatchObject([
    { resource: "ec2-n2/s3-endpoint", fix },
    { resource: "ec2-n2/guest-policy", fix },
  ]);
});

test("a second provider with the same credentials, and a schedule that stops the guest itself, pass", () => {
  expect(summary(N2.copy().provide("bucket", { region: "us-east-1" }))).toEqual([]);
  const inTokyo = { scheduleExpression: "at(2030-01-01T21:00:00)", scheduleExpressionTimezone: "Asia/Tokyo" };
  expect(summary(stopDirectly(N2.copy(), inTokyo))).toEqual([]);
});

test("what the provider reads back adds no finding, unless it is wider", () => {
  const stack = N2.copy();
  const inlinePolicies = [{ name: "guest", policy: stack.get("guest-policy").inputs.policy }];
  stack.get("guest-role").outputs = { inlinePolicies, managedPolicyArns: [] };
  stack.get("default").outputs = { primaryNetworkInterface: { networkInterfaceId: "eni-1" } };
  const rules = () =>
    judge(withLastSeen(graphOfStates(stack.states)), ceilingOf({ profile: parseProfile("T0.H3.N2") })).map(
      ({ rule }) => rule,
    );
  expect(rules()).toEqual([]);
  inlinePolicies.push({ name: "more", policy: policy(allow("s3:*")) });
  expect(rules()).toEqual(["ec2-iam-ceiling"]);
});

test("no grant lets a guest run commands", async () => {
  const grants = [
    { actions: ["ssm:CreateAssociation"], resources: [`arn:aws:ssm:us-east-1:${ACCOUNT}:document/*`], reason: "x" },
  ];
  const settings = { ec2: { accountId: ACCOUNT, region: "us-east-1", grants } };
  expect((await Stack.of("N2", { settings })).rejections("N2", { settings })).toContain("ec2-iam-ceiling exceeds");
});

test("the first release's N1 stack passes, with advice about its bucket", () => {
  const file = readFileSync(join(ROOT, "test/fixtures/ec2-n1-release-1.preview.json.gz"));
  const { steps }: { steps: { newState: ResourceState }[] } = JSON.parse(gunzipSync(file).toString());
  const stack = new Stack(
    steps.map(({ newState }) => newState),
    "N1",
  );
  expect(summary(stack)).toEqual(["advice ec2-iam-shared-keys ec2-n1/guest-role"]);
});
