import { createHash } from "node:crypto";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { describe, expect, test } from "vitest";
import { DockerHost, DockerSandbox } from "../../../components/docker/index.js";
import {
  Ec2DockerHost,
  GuestRole,
  RunnerRole,
  SealedVpc,
  TimeLimit,
  TransferBucket,
} from "../../../components/ec2/index.js";
import { boundaryNotes, grants } from "../../../core/backends/ec2/index.js";
import { bucketName, roleName } from "../../../core/backends/ec2/names.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import type { Resource } from "../../../policy-packs/graph.js";
import { roleMay } from "../../../policy-packs/rules/ec2/iam/evaluate.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import { recordProgram } from "../../../stacks/offline-engine.js";
import { planDeployment, planEnvironment } from "../../../stacks/plan.js";
import { scratch } from "../../support/cli.js";
import { ACCOUNT, example, Stack, UNSEEN } from "./stack.js";

const image = "ami-0123456789abcdef0";
const ec2 = { accountId: ACCOUNT, region: "eu-west-2" };
const scope = { ...ec2, run: "test" };

function load(changes: object) {
  const file = {
    version: 1,
    name: "test",
    profile: "T0.H3.N2",
    backend: "ec2",
    services: { default: { image } },
    ec2,
    ...changes,
  };
  return loadEnvironment(join(scratch({ "env.yaml": file }), "env.yaml"), disk).environment;
}

describe("the environment file", () => {
  test.each<[object, string]>([
    [{ ec2: undefined }, "needs an account and a region"],
    [{ ec2: { ...ec2, accountId: 123456789012 } }, "accountId"],
    [{ ec2: { ...ec2, region: "london" } }, "not an AWS region"],
    [{ ec2: { ...ec2, zone: "us-east-1a" } }, "not a zone of eu-west-2"],
    [{ ec2: { ...ec2, addressRange: "8.8.0.0/16" } }, "not a private range"],
    [
      { ec2: { ...ec2, grants: [{ actions: ["s3:*"], resources: ["arn:aws:s3:::data/*"], reason: "x" }] } },
      "not one whole S3 or SSM action",
    ],
    [
      { ec2: { ...ec2, grants: [{ actions: ["s3:GetObject"], resources: ["arn:aws:s3:::*"], reason: "x" }] } },
      "within one bucket",
    ],
    [{ profile: "T0.H3.N1" }, "has no `gateway`"],
    [{ services: { default: { image: "python:3.12" } } }, "not an AMI"],
    [{ services: { default: { image, pids: 5 } } }, "pids` means nothing for a virtual machine"],
    [{ services: { default: { image, memory: "4t" } } }, "more than any listed instance type"],
    [{ services: { default: { image, environment: { KEY: `AKIA${"A".repeat(16)}` } } } }, "command history"],
  ])("refuses %j", (changes, message) => expect(() => load(changes)).toThrow(message));

  test("the cost has its date, and adds up", () => {
    const cost = boundaryNotes({ ...example("N0").environment, count: 10 }).find(({ topic }) => topic === "cost");
    expect(cost?.text).toMatch(
      /^About \$0\.300 an hour: \$0\.070 for the network and \$0\.023 for each sandbox.* of \d{4}-\d\d\..* up to \$0\.100 an hour more/,
    );
  });

  test("a grant is built, shown, and passes only where it is declared", async () => {
    const environment = load({
      ec2: {
        ...ec2,
        grants: [{ actions: ["s3:GetObject"], resources: ["arn:aws:s3:::data/set/*"], reason: "inputs" }],
      },
    });
    const stack = new Stack(await planEnvironment(environment));
    expect(grants(environment)).toEqual(["guests may s3:GetObject on arn:aws:s3:::data/set/*"]);
    expect(stack.findings("N2", { settings: environment.settings })).toEqual([]);
    expect(stack.rejections()).toEqual(
      expect.arrayContaining(["ec2-iam-ceiling exceeds", "ec2-endpoint-reach exceeds", "ec2-dns-firewall exceeds"]),
    );
  });
});

describe("the components", () => {
  test.each([
    ["cn-north-1", "aws-cn"],
    ["us-gov-west-1", "aws-us-gov"],
  ])("%s uses its own partition, and every policy is known", async (region, partition) => {
    const environment = load({ ec2: { ...ec2, region, ec2messages: true } });
    const stack = new Stack(
      await planDeployment({
        environment,
        ownership: { run: "test-1", owner: "a;b=c", expires: "2030-01-01T00:00:00.500Z" },
      }),
    );
    const policies = stack.states.flatMap(({ inputs }) => [inputs?.policy, inputs?.assumeRolePolicy]).join();
    expect(new Set(policies.match(/arn:[a-z-]+/g))).toEqual(new Set([`arn:${partition}`]));
    expect(policies).not.toContain(UNSEEN);
    expect(stack.get("time-limit").inputs.startDate).toBe("2030-01-01T00:00:00Z");
    expect(stack.findings()).toEqual([]);
  });

  test("the runner may start the default image, and no more than new, encrypted virtual machines of one region", async () => {
    const stack = await Stack.of("N2");
    const graph = graphOfStates(stack.states);
    const may = (purpose: string, action: string, arn: string, context = {}) =>
      roleMay(graph, graph.get(stack.get(`${purpose}-role`).urn) as Resource, { action, resources: [arn], context });
    const launch = (kind: string, context: object) =>
      may("runner", "ec2:RunInstances", `arn:aws:ec2:us-east-1:${ACCOUNT}:${kind}/x`, {
        "aws:RequestTag/sandfleet.run": "ec2-n2-plan",
        ...context,
      });
    const ubuntu =
      "arn:aws:ssm:us-east-1::parameter/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id";
    expect(may("runner", "ssm:GetParameters", ubuntu)).toBe(true);
    expect(["t3.large", "m7i.metal-24xl"].map((type) => launch("instance", { "ec2:InstanceType": type }))).toEqual([
      true,
      false,
    ]);
    expect(launch("network-interface", { "ec2:NetworkInterfaceID": "eni-1" })).toBe(false);
    expect(
      ["us-east-1", "eu-west-1"].map((region) =>
        may("runner", "ssm:CancelCommand", "*", { "aws:RequestedRegion": region }),
      ),
    ).toEqual([true, false]);
    expect(stack.get("runner-policy").inputs.policy).toContain('{"Bool":{"ec2:Encrypted":"true"}}');
    expect(stack.get("logger-policy").inputs.policy).not.toContain("CreateLogGroup");
    expect(stack.get("default").inputs.creditSpecification).toEqual({ cpuCredits: "unlimited" });
  });

  test("the longest names fit and stay apart", () => {
    const [one, other] = [`${"a".repeat(62)}1`, `${"a".repeat(62)}2`];
    expect([bucketName(one, ACCOUNT).length <= 63, roleName(one, "runner").length <= 64]).toEqual([true, true]);
    expect(bucketName(one, ACCOUNT)).not.toBe(bucketName(other, ACCOUNT));
  });

  test("a long list is packed, and the rules still read it", async () => {
    const allow = Array.from(
      { length: 300 },
      (_, index) => `${createHash("md5").update(`${index}`).digest("hex").slice(0, 8)}.example.org`,
    );
    const stack = await Stack.of("N1", { allow });
    expect(stack.get("sandfleet-gateway").inputs).toHaveProperty("userDataBase64");
    expect(stack.rejections("N1", { allow })).toEqual([]);
    expect(stack.rejections("N1", { allow: allow.slice(1) })).toContain("ec2-gateway exceeds");
  });

  test("a pattern of any depth is built, and passes only under a ceiling that has it", async () => {
    const { allow } = load({ profile: "T0.H3.N1", allow: ["**.example.org"], ec2: { ...ec2, gateway: { image } } });
    const stack = await Stack.of("N1", { allow });
    expect(stack.get("dns-gateway-names").inputs.domains).toEqual(["*.example.org."]);
    expect(stack.rejections("N1", { allow })).toEqual([]);
    expect(stack.rejections("N1", { allow: ["*.example.org"] })).toEqual(["ec2-gateway exceeds"]);
  });

  test("they can be put together by hand, with a Docker host", async () => {
    const program = (sshPublicKey: string) => () => {
      const network = new SealedVpc("net", { scope, profile: "T0.H3.N2" });
      const { instanceProfile } = new GuestRole("role", { scope });
      new TransferBucket("files", { scope });
      new RunnerRole("runner", { scope });
      new TimeLimit("limit", { scope, ttlSeconds: 3600 });
      new Ec2DockerHost("host", { scope, network, instanceProfile, image, sshPublicKey });
    };
    const stack = new Stack(await recordProgram(program("ssh-ed25519 AAAA '; reboot #")));
    expect(stack.findings("N2", { settings: { ec2 } })).toEqual([]);
    expect(stack.get("docker-host").inputs.userData).toMatch(/"no-new-privileges":true[\s\S]* ssh-ed25519 AAAA' >/);
    await expect(recordProgram(program("ssh-ed25519 AAAA\nssh-rsa BBBB"))).rejects.toThrow("not one public key");
  });

  test("a Docker host takes an image and a key that are outputs, and its own address feeds a DockerHost", async () => {
    const stack = new Stack(
      await recordProgram(() => {
        const network = new SealedVpc("net", { scope, profile: "T0.H3.N2" });
        const { instanceProfile } = new GuestRole("role", { scope });
        const outputs = { image: pulumi.output(image), sshPublicKey: pulumi.output("ssh-ed25519 AAAA") };
        const { url } = new Ec2DockerHost("host", { scope, network, instanceProfile, ...outputs });
        const services = { default: { image: "debian:12-slim" } };
        new DockerSandbox("box", { host: new DockerHost("daemon", { url }), profile: "T0.H1.N2", services });
      }),
    );
    expect(stack.get("docker-host").inputs).toMatchObject({
      ami: image,
      userData: expect.stringContaining(" AAAA' >"),
    });
    // The instance has no id yet, so nothing shows that the daemon is not an open TCP port.
    expect(stack.rejections("N2", { settings: { ec2 } })).toContain("docker-daemon-authentication unproven");
  });
});
