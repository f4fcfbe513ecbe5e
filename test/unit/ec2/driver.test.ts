import { PassThrough, Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { launchScript } from "../../../core/launch.js";
import { AwsFailure, type Cloud } from "../../../runtime/drivers/ec2/cloud.js";
import { Guest } from "../../../runtime/drivers/ec2/guest.js";
import { choicesOf, type Site } from "../../../runtime/drivers/ec2/harness.js";
import { splitOutput } from "../../../runtime/drivers/ec2/output.js";
import { invoke } from "../../../runtime/drivers/ec2/run-command.js";
import { snapshotDisks } from "../../../runtime/drivers/ec2/snapshot.js";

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
    const [stdout, stderr] = [new PassThrough(), new PassThrough()];
    const status = await splitOutput(Readable.from(chunks.map((chunk) => Buffer.from(chunk))), stdout, stderr);
    return [status, await text(stdout.end()), await text(stderr.end())];
  }

  test("is the same however it is cut up", async () => {
    const whole = "sandfleet 7 3 2\nabcde";
    for (let cut = 0; cut <= whole.length; cut++)
      expect(await split(whole.slice(0, cut), whole.slice(cut))).toEqual([7, "abc", "de"]);
  });

  test.each(["", "sandfleet 0 3 0\nab", "x".repeat(100)])("%j is an error", (output) =>
    expect(split(output)).rejects.toThrow("its output"),
  );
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

describe("Run Command", () => {
  test("cancels the command of a guest that never answers", async () => {
    const ssm = {
      sendCommand: answering({ Command: { CommandId: "c" } }),
      getCommandInvocation: answering({ Status: "InProgress" }),
      cancelCommand: answering({}),
    };
    const bucket = { name: "b", newFolder: () => "f", discard: answering(undefined) };
    const guest = new Guest(cloudOf({ ssm }), bucket as never, "i-1");
    await expect(guest.files.outputOf("run the probe", "true", { signal: AbortSignal.timeout(50) })).rejects.toThrow(
      "timeout",
    );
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
