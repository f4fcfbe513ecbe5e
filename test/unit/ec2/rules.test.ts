import { describe, expect, test } from "vitest";
import { effectiveLevels } from "../../../policy-packs/judge.js";
import { isOnlyForEks } from "../../../policy-packs/rules/ec2/eks.js";
import { ruleSet } from "../../../policy-packs/rules/ec2/index.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import { AUTHORITY_WIDENINGS } from "./authority-widenings.js";
import { FALSE_PASSES } from "./false-passes.js";
import { NETWORK_WIDENINGS } from "./network-widenings.js";
import { ACCOUNT, allow, policy, ref, Stack } from "./stack.js";

const PLANS = { N0: await Stack.of("N0"), N1: await Stack.of("N1"), N2: await Stack.of("N2") };
const WIDENINGS = [...NETWORK_WIDENINGS, ...AUTHORITY_WIDENINGS, ...FALSE_PASSES];
const trust = (service: string) =>
  policy({ Effect: "Allow", Action: "sts:AssumeRole", Principal: { Service: `${service}.amazonaws.com` } });

describe("the examples", () => {
  test.each(["N0", "N1", "N2"] as const)("%s has no finding, and is that level", (level) => {
    expect(PLANS[level].findings()).toEqual([]);
    expect(effectiveLevels([graphOfStates(PLANS[level].states)])).toEqual({ host: "H3", network: level });
  });

  test("each fails at a stricter level and passes at a looser one", () => {
    expect(PLANS.N0.rejections("N1")).toContain("ec2-no-route-out exceeds");
    expect(PLANS.N1.rejections("N2")).toContain("ec2-gateway exceeds");
    expect(PLANS.N1.rejections("N1", { allow: ["packages.example.org"] })).toContain("ec2-gateway exceeds");
    expect([...PLANS.N2.rejections("N1"), ...PLANS.N1.rejections("N0")]).toEqual([]);
  });

  test("a finding shows the whole path", () => {
    expect(PLANS.N0.findings("N2").find(({ rule }) => rule === "ec2-no-route-out")?.message).toBe(
      "ec2-n0-0/default → ec2-n0/sample-group (0.0.0.0/0, any port) → ec2-n0/guest-subnet → ec2-n0/guest-routes → ec2-n0/nat → the internet",
    );
  });
});

describe("one change", () => {
  test.each(WIDENINGS)("%s: %s", (_what, rule, change, level = "N2") => {
    const stack = PLANS[level].copy();
    change(stack);
    expect(stack.rejections()).toContain(rule.endsWith("?") ? `${rule.slice(0, -1)} unproven` : `${rule} exceeds`);
    expect(stack.findings().filter(({ message }) => message.includes("could not run"))).toEqual([]);
  });

  test("every rule is shown to fail", () => {
    const shown = new Set(WIDENINGS.map(([, rule]) => rule.replace("?", "")));
    const onlyAdvice = "ec2-iam-shared-keys";
    expect(ruleSet.rules.map(({ id }) => id).filter((id) => !shown.has(id))).toEqual([onlyAdvice]);
    const stack = PLANS.N2.copy()
      .remove("bucket-policy")
      .replace("guest-policy", "policy", "s3:if-none-match", "s3:x-amz-acl");
    expect(stack.findings().map(({ rule }) => rule)).toContain(onlyAdvice);
  });

  test.each<[string, (stack: Stack) => unknown]>([
    [
      "an allowed action in other letter case",
      (stack) => stack.append("guest-policy", allow("SSM:updateinstanceinformation")),
    ],
    [
      "a rule behind the one that blocks everything",
      (stack) => stack.set("dns-allow", { priority: 900 }).set("dns-allow-names", { domains: ["*"] }),
    ],
    ["no resolver at all", (stack) => stack.remove("dns-firewall").set("vpc", { enableDnsSupport: false })],
    [
      "inline rules that refer to several things",
      (stack) =>
        stack.remove("sample-group-to-s3", "sample-group-to-ssm").set("sample-group", {
          egress: [
            { securityGroups: [ref("endpoint-group")] },
            { prefixListIds: [ref("s3-endpoint")] },
            { cidrBlocks: ["10.213.0.0/17"] },
          ],
        }),
    ],
  ])("%s widens nothing", (_what, change) => {
    const stack = PLANS.N2.copy();
    change(stack);
    expect(stack.rejections()).toEqual([]);
  });
});

test("without a known account, a policy that names one is unproven", () => {
  const stack = PLANS.N2.copy().remove("aws");
  expect(stack.findings()).toMatchObject([{ rule: "ec2-iam-trust", verdict: "unproven" }]);
  // An exception for the one that is shown brings up the next, and a pack that lacks that rule has its own.
  const [{ rule, resource }] = stack.findings();
  const exceptions = [{ rule, resource, reason: "test", owner: "test", expires: "2999-01-01" }];
  expect(stack.rejections("N2", { exceptions })).toHaveLength(1);
  expect(effectiveLevels([graphOfStates(stack.states)]).network).toBe("unproven");
  expect(stack.rejections("N2", { settings: { ec2: { accountId: ACCOUNT, region: "us-east-1" } } })).toEqual([]);
});

test("the VMs of a sandbox may talk, and two sandboxes may not", async () => {
  const image = "ami-0123456789abcdef0";
  const stack = await Stack.of("N2", { count: 2, services: { web: { image }, db: { image } } });
  expect(stack.findings()).toEqual([]);
  const changes = [
    stack.copy().set("ec2-n2-1/db", { vpcSecurityGroupIds: [ref("ec2-n2-0/sandbox-group")] }),
    stack.copy().tag("ec2-n2-0/db", { "sandfleet.sandbox": "other" }),
    stack.copy().tag("ec2-n2-0/db", { "sandfleet.sandbox": undefined }),
    stack.copy().remove("runner-policy").tag("ec2-n2-0/sandbox-group", { "sandfleet.use": "samples" }),
    stack.copy().replace("runner-policy", "policy", ',"aws:ResourceTag/sandfleet.use":"samples"', ""),
  ];
  for (const changed of changes) expect(changed.rejections()).toContain("ec2-sandbox-isolation exceeds");
});

test("each weakness of the reference stack is found, though it has no instance", () => {
  const vpcId = ref("vpc");
  const open = [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks: ["0.0.0.0/0"] }];
  const stack = new Stack()
    .add("ec2.Vpc", "vpc", { cidrBlock: "10.0.0.0/16", enableDnsHostnames: true })
    .add("ec2.Subnet", "isolated", { vpcId, cidrBlock: "10.0.0.0/22" })
    .add("ec2.Subnet", "private", { vpcId, cidrBlock: "10.0.4.0/22" })
    .add("ec2.Subnet", "public", { vpcId, cidrBlock: "10.0.8.0/22", mapPublicIpOnLaunch: true })
    .add("ec2.InternetGateway", "igw", { vpcId })
    .add("ec2.NatGateway", "nat", { subnetId: ref("public") })
    .add("ec2.RouteTable", "routes", { vpcId, routes: [{ cidrBlock: "0.0.0.0/0", natGatewayId: ref("nat") }] })
    .add("ec2.RouteTableAssociation", "routing", { subnetId: ref("private"), routeTableId: ref("routes") })
    .add("ec2.SecurityGroup", "guests", { vpcId, egress: open })
    .add("ec2.VpcEndpoint", "s3", { vpcId, serviceName: "com.amazonaws.eu-west-2.s3" })
    .add("ec2.VpcEndpoint", "ssm", { vpcId, serviceName: "com.amazonaws.eu-west-2.ssm", vpcEndpointType: "Interface" })
    .add("s3.Bucket", "bucket", { bucket: "transfers", versioning: { enabled: true } })
    .add("iam.Role", "role", {
      assumeRolePolicy: trust("ec2"),
      managedPolicyArns: ["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"],
    })
    .add("iam.RolePolicy", "s3-access", {
      role: ref("role"),
      policy: policy(
        allow("s3:ListBucket", "arn:aws:s3:::transfers"),
        allow("s3:PutObject", "arn:aws:s3:::transfers/*"),
      ),
    })
    .add("iam.InstanceProfile", "profile", { role: ref("role") });
  expect(stack.findings().map(({ rule, resource, verdict }) => `${verdict} ${rule} ${resource}`)).toEqual(
    expect.arrayContaining([
      "exceeds ec2-endpoint-reach s3",
      "exceeds ec2-endpoint-reach ssm",
      "exceeds ec2-dns-firewall vpc",
      "exceeds ec2-group-egress guests",
      "exceeds ec2-no-route-out routes",
      "exceeds ec2-no-internet-gateway nat",
      "exceeds ec2-iam-managed-policy role",
      "exceeds ec2-iam-ceiling s3-access",
      "exceeds ec2-iam-tied-to-vpc role",
      "advice ec2-iam-private-bucket bucket",
      "advice ec2-network-logs vpc",
      "advice ec2-time-limit vpc",
    ]),
  );
  expect(stack.findings().filter(({ rule }) => rule === "ec2-iam-ceiling")).toHaveLength(2);
});

test("what only EKS uses is left to the Kubernetes rules", () => {
  const stack = new Stack()
    .add("ec2.Vpc", "vpc", { cidrBlock: "10.0.0.0/16" })
    .add("ec2.Subnet", "subnet", { vpcId: ref("vpc") })
    .add("ec2.SecurityGroup", "group", { vpcId: ref("vpc"), egress: [{ cidrBlocks: ["0.0.0.0/0"] }] })
    .add("iam.Role", "role", { assumeRolePolicy: trust("ec2") })
    .add("iam.RolePolicyAttachment", "worker", {
      role: ref("role"),
      policyArn: "arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy",
    })
    .add("ec2.LaunchTemplate", "template", { kernelId: "x" })
    .add("eks.NodeGroup", "nodes", {
      nodeRoleArn: ref("role"),
      subnetIds: [ref("subnet")],
      launchTemplate: { id: ref("template") },
    });
  const graph = graphOfStates(stack.states);
  expect(graph.resources.filter((resource) => isOnlyForEks(graph, resource)).map(({ name }) => name)).toEqual([
    "role",
    "worker",
    "template",
  ]);
  expect(stack.findings().filter(({ rule }) => rule.startsWith("ec2-"))).toEqual([]);
  expect(stack.add("iam.InstanceProfile", "profile", { role: ref("role") }).rejections()).toContain(
    "ec2-iam-managed-policy exceeds",
  );
});
