import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { EC2Client } from "@aws-sdk/client-ec2";
import { SSMClient } from "@aws-sdk/client-ssm";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { launchScript } from "../../../core/launch.js";
import { AwsFailure, type Cloud } from "../../../runtime/drivers/ec2/cloud.js";
import { Guest } from "../../../runtime/drivers/ec2/guest.js";
import { choicesOf, type Site } from "../../../runtime/drivers/ec2/harness.js";
import { parseReport, splitOutput } from "../../../runtime/drivers/ec2/output.js";
import { waitForAgents } from "../../../runtime/drivers/ec2/readiness.js";
import { invoke } from "../../../runtime/drivers/ec2/run-command.js";
import { snapshotDisks, suspendSandbox } from "../../../runtime/drivers/ec2/snapshot.js";
import { filteredProbes } from "../../../runtime/drivers/ec2/survey.js";
import { allowed } from "../../../runtime/probes/names.js";

const failure = (name: string) => new AwsFailure("answer", Object.assign(new Error(), { name }));

/** An operation that gives these answers in turn. No client is made, so no request can be. */
function answering(...answers: unknown[]) {
  return async () => {
    const answer = answers.length > 1 ? answers.shift() : answers[0];
    if (answer instanceof Error) throw answer;
    return answer;
  };
}
const cloudOf = (clients: object) => clients as Cloud;

describe("output", () => {
  async function split(...chunks: string[]) {
    const stdout = new PassThrough();
    const stderr = new PassThrough();
    const sinks = [
      { stream: stdout, bytes: 3 },
      { stream: stderr, bytes: 2 },
    ];
    await splitOutput(
      chunks.map((chunk) => Buffer.from(chunk)),
      sinks,
    );
    return [await text(stdout.end()), await text(stderr.end())];
  }

  test("is the same however it is cut up, and an error if it is cut short", async () => {
    const whole = "abcde";
    for (let cut = 0; cut <= whole.length; cut++)
      expect(await split(whole.slice(0, cut), whole.slice(cut))).toEqual(["abc", "de"]);
    await expect(split("abcd")).rejects.toThrow("cut short");
  });

  test.each(["", "x".repeat(100), "sandfleet 0 99999 0\n", "sandfleet 0 99999 0\n/etc;x 1"])(
    "%j is an error",
    (printed) => expect(() => parseReport(printed)).toThrow("its output"),
  );
});

describe("an SSM agent that is not online", () => {
  const atOnce = { secondsBeforeReboot: 0, secondsAfterReboot: 0 };
  function account(isCuredByReboot: boolean) {
    const rebooted: string[] = [];
    const online = () => ["i-1", ...(isCuredByReboot ? rebooted : [])];
    const send = async () => ({
      InstanceInformationList: online().map((InstanceId) => ({ InstanceId, PingStatus: "Online" })),
    });
    const ec2 = {
      rebootInstances: async ({ InstanceIds }: { InstanceIds: string[] }) => rebooted.push(...InstanceIds),
      getConsoleOutput: answering({ Output: btoa("booted\r\nagent: AccessDenied \x1b[2J") }),
    };
    return { rebooted, cloud: cloudOf({ ec2, ssm: Object.assign(Object.create(SSMClient.prototype), { send }) }) };
  }

  test("has its instance rebooted, and no other", async () => {
    const { cloud, rebooted } = account(true);
    await waitForAgents(cloud, ["i-1", "i-2"], undefined, atOnce);
    expect(rebooted).toEqual(["i-2"]);
  });

  test("even then is an error that shows the console", async () => {
    const { cloud, rebooted } = account(false);
    await expect(waitForAgents(cloud, ["i-1", "i-2"], undefined, atOnce)).rejects.toThrow(
      /i-2 .*booted.*AccessDenied \\u\{1b\}/s,
    );
    expect(rebooted).toEqual(["i-2"]);
  });
});

test("an allowed name that is answered with a CNAME alone is unproven", async () => {
  const environment = { profile: { network: "N1" }, allow: ["a.test"], mirrors: [] };
  const probe = allowed({ environment, surroundings: { gateway: "10.0.0.9" } } as never);
  const cname = "c00c000500010000003c0003016700";
  const address = "c00c000100010000003c00040a000009";
  const statusWith = async (...records: string[]) => {
    const reply = Buffer.from(`000081800000000${records.length}00000000${records.join("")}`, "hex");
    return (await probe?.conclude({ resultsOf: () => [{ reply }] } as never))?.[0]?.status;
  };
  expect([await statusWith(cname), await statusWith(cname, address)]).toEqual(["unproven", "expected"]);
});

test("silence does not count as a filter where a hole in it is excepted", () => {
  expect(filteredProbes([{ axis: "network", verdict: "excepted" }])).toEqual([]);
  expect(
    filteredProbes([
      { axis: "network", verdict: "advice" },
      { axis: "iam", verdict: "excepted" },
    ]),
  ).toContain("probe-outside");
});

test("a command's words, variables and folder stay text", async () => {
  const odd = `'"$(exit 9)\n\\`;
  const line = launchScript(["sh", "-c", 'printf %s "$0|$V|$PWD"', odd], {
    environment: { V: odd },
    workingDir: "/usr",
  });
  expect((await execa("sh", ["-c", line])).stdout).toBe(`${odd}|${odd}|/usr`);
});

describe("a snapshot", () => {
  const created = { Snapshots: [{ SnapshotId: "a" }, { SnapshotId: "b" }] };
  const states = (...all: string[]) => ({ Snapshots: all.map((State) => ({ State, StateMessage: "no room" })) });

  test("is reported only when every disk is complete", async () => {
    const answers = [
      failure("InvalidSnapshot.NotFound"),
      states("completed", "pending"),
      states("completed", "completed"),
    ];
    const describeSnapshots = () => answering(answers.shift())();
    const ec2 = {
      createSnapshots: answering(failure("SnapshotCreationPerVolumeRateExceeded"), created),
      describeSnapshots,
    };
    expect([await snapshotDisks(cloudOf({ ec2 }), "i-1", {}), answers]).toEqual([["a", "b"], []]);
  });

  test("fails if one disk's does", async () => {
    const ec2 = { createSnapshots: answering(created), describeSnapshots: answering(states("completed", "error")) };
    await expect(snapshotDisks(cloudOf({ ec2 }), "i-1", {})).rejects.toThrow("no room");
  });
});

test("a suspended guest is moved to the empty group, and is stopped even if that fails", async () => {
  const instance = { InstanceId: "i-1", VpcId: "vpc-1", State: { Name: "running" } };
  const ec2 = Object.assign(Object.create(EC2Client.prototype), {
    send: answering({ Reservations: [{ Instances: [instance] }] }),
    describeSecurityGroups: answering({ SecurityGroups: [{ GroupId: "sg-default" }] }),
    modifyInstanceAttribute: vi.fn(answering(failure("UnauthorizedOperation"))),
    stopInstances: async () => Object.assign(instance.State, { Name: "stopped" }),
  });
  await suspendSandbox(cloudOf({ ec2, requireAccount: answering("") }), {
    name: "box",
    services: [{ id: "i-1" }],
  } as never);
  expect(ec2.modifyInstanceAttribute.mock.calls).toEqual([[{ InstanceId: "i-1", Groups: ["sg-default"] }]]);
  expect(instance.State.Name).toBe("stopped");
});

describe("Run Command", () => {
  test("cancels the command of a guest that never answers", async () => {
    const ssm = {
      sendCommand: answering({ Command: { CommandId: "c" } }),
      getCommandInvocation: answering({ Status: "InProgress" }),
      cancelCommand: vi.fn(answering({})),
    };
    const bucket = { name: "b", newFolder: () => "f", discard: answering(undefined) };
    const guest = new Guest(cloudOf({ ssm }), bucket as never, "i-1");
    await expect(guest.files.outputOf("run the probe", "true", { signal: AbortSignal.timeout(50) })).rejects.toThrow(
      "timeout",
    );
    expect(ssm.cancelCommand.mock.calls).toEqual([[{ CommandId: "c", InstanceIds: ["i-1"] }]]);
  });

  const sent = { Command: { CommandId: "c" } };

  test("a failure is told without its presigned URL", async () => {
    const failed = { Status: "Failed", StandardErrorContent: "curl: https://s3.test/key?X-Amz-Signature=abc refused" };
    const ssm = { sendCommand: answering(failure("InvalidInstanceId"), sent), getCommandInvocation: answering(failed) };
    await expect(invoke(cloudOf({ ssm }), "i-1", "true")).rejects.toThrow("curl: https://s3.test/key refused");
  });

  test("an abort cancels the command", async () => {
    const [controller, cancelled] = [new AbortController(), [] as unknown[]];
    const ssm = {
      sendCommand: answering(sent),
      getCommandInvocation: async () => controller.abort(new Error("time is up")),
      cancelCommand: async (request: unknown) => cancelled.push(request),
    };
    await expect(invoke(cloudOf({ ssm }), "i-1", "true", { signal: controller.signal })).rejects.toThrow("time is up");
    expect(cancelled).toEqual([{ CommandId: "c", InstanceIds: ["i-1"] }]);
  });
});

describe("a sample's configuration", () => {
  const site = { subnet_id: "subnet-1", s3_key_prefix: "run/" } as Site;

  test("may choose its machine, but not the run's tags", () => {
    const extra_tags = [
      ["team", "a"],
      ["sandfleet.run", "other"],
    ];
    expect(choicesOf({ subnet_id: "subnet-1", s3_key_prefix: "", ami_id: "ami-1", extra_tags }, site)).toEqual({
      ami_id: "ami-1",
      extra_tags: [["team", "a"]],
    });
  });

  test.each([[{ subnet_id: "subnet-2" }], [{ user_data: "x" }], [{ instance_type: "m6i.metal" }], ["compose.yaml"]])(
    "%j is refused",
    (config) => expect(() => choicesOf(config, site)).toThrow("the sample's EC2 configuration"),
  );
});
