import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Bucket } from "../../../runtime/drivers/ec2/bucket.js";
import { Cloud } from "../../../runtime/drivers/ec2/cloud.js";
import { Guest } from "../../../runtime/drivers/ec2/guest.js";
import { download } from "../../../runtime/drivers/ec2/transfer.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, readJson, shell, up } from "../../support/lab.js";
import { ec2, example, IS_LAB, instancesOf, leftovers, SETTINGS, snapshotsOf, ssm, TIMEOUT } from "./account.js";

const out = join(scratch(), "out");
const file = example("n2", "sealed", undefined, { count: 2 });
let run = "";
beforeAll(async () => {
  run = await up(environmentFile(file), "--out", out);
}, TIMEOUT);
afterAll(async () => void (await sandfleet(["destroy", run, "--discard"])), TIMEOUT);

describe.concurrent("a live run", () => {
  test("exec gives whole, separate streams and the status", async () => {
    const result = await shell(run, "head -c 100000 /dev/zero | tr '\\0' x; printf '{{ ssm:a }}' >&2; exit 3");
    expect([result.exitCode, result.stdout.length]).toEqual([3, 100_000]);
    expect(result.stderr).toBe("{{ ssm:a }}");
  });

  test("exec passes input and long arguments, and does not wait for input that never ends", async () => {
    const [piped, open] = await Promise.all([
      sandfleet(["exec", run, "--", "sh", "-c", "cat; printf ${#0}", "'".repeat(50_000)], { input: "in:" }),
      sandfleet(["exec", run, "--", "true"], { stdin: "pipe" }),
    ]);
    expect([piped.stdout, open.stdout, open.exitCode], piped.stderr + open.stderr).toEqual(["in:50000", "", 0]);
  });

  test("cp carries large binary files and odd names both ways", async () => {
    const name = "-a b'$(x)\\n{{é}}";
    const [large, folder] = [randomBytes(17 * 2 ** 20), scratch()];
    const source = scratch({ [`tree/${name}`]: large, "tree/empty": "" });
    const copiedIn = await sandfleet(["cp", join(source, "tree"), `${run}:/opt`]);
    expect(copiedIn.exitCode, copiedIn.stderr).toBe(0);
    const copiedOut = await sandfleet(["cp", `${run}:/opt/tree/${name}`, folder]);
    expect(copiedOut.exitCode, copiedOut.stderr).toBe(0);
    expect(readFileSync(join(folder, name)).equals(large)).toBe(true);
    expect((await sandfleet(["cp", `${run}:/absent`, folder])).stderr).toContain("has no /absent");
  });

  test("a download in several pieces is whole, and leaves nothing in the guest", async () => {
    const cloud = new Cloud(SETTINGS);
    const guest = new Guest(cloud, new Bucket(cloud, run), `${(await instancesOf(run, "sealed-1"))[0]?.InstanceId}`);
    await guest.files.outputOf("write", "seq 5000 >/opt/numbers");
    const { stdout } = await execa("tar", ["-xO"], {
      input: await buffer(await download(guest, "/opt/numbers", 10_000)),
    });
    expect(stdout.split("\n")).toHaveLength(5000);
    expect(await guest.files.outputOf("count", "ls -d /var/tmp/.sandfleet.* | wc -l")).toBe("1\n");
  });

  test("ls finds it from its tags alone", async () => {
    const { stdout } = await sandfleet(["ls", environmentFile(file)], { env: { SANDFLEET_HOME: scratch() } });
    expect(stdout).toContain(run);
  });
});

test("verify finds a group that was opened by hand", async () => {
  const GroupId = (await instancesOf(run))[0]?.NetworkInterfaces?.[0]?.Groups?.[0]?.GroupId;
  await ec2.authorizeSecurityGroupEgress({
    GroupId,
    IpPermissions: [{ IpProtocol: "-1", IpRanges: [{ CidrIp: "203.0.113.0/24" }] }],
  });
  const result = await sandfleet(["verify", run], { all: true });
  expect([result.exitCode, result.all]).toEqual([1, expect.stringContaining("ec2-group-egress")]);
});

test.runIf(IS_LAB)("output that never arrives is an error", async () => {
  const id = `${(await instancesOf(run, "sealed-1"))[0]?.InstanceId}`;
  await ec2.createTags({ Resources: [id], Tags: [{ Key: "lab.no-output", Value: "" }] });
  const cloud = new Cloud(SETTINGS);
  const streams = { stdout: new PassThrough(), stderr: new PassThrough() };
  await expect(new Guest(cloud, new Bucket(cloud, run), id).run("true", streams)).rejects.toThrow("never reached");
});

test(
  "a snapshot leaves it running",
  async () => {
    expect((await sandfleet(["snapshot", run])).exitCode).toBe(0);
    expect((await instancesOf(run)).map(({ State }) => State?.Name)).toEqual(["running", "running"]);
  },
  TIMEOUT,
);

test.runIf(IS_LAB)("the time limit's script stops the run's instances once they are due", async () => {
  const { Content = "" } = await ssm.getDocument({ Name: `sandfleet-${run}-reaper` });
  const calls = [
    ["other", 0],
    [run, 3600],
    [run, 0],
  ].map(([Run, Seconds]) => `print(len(stop_overdue(${JSON.stringify({ Run, Seconds })}, None)["Stopped"]))`);
  const { stdout } = await execa("boto3-python", [
    "-c",
    [JSON.parse(Content).mainSteps[0].inputs.Script, ...calls].join("\n"),
  ]);
  expect(stdout).toBe("0\n0\n2");
  expect((await instancesOf(run)).map(({ State }) => State?.Name)).toEqual(["stopped", "stopped"]);
});

test(
  "destroy leaves only complete snapshots",
  async () => {
    const result = await sandfleet(["destroy", run]);
    expect(result.exitCode, result.stderr).toBe(0);
    expect(await leftovers(run)).toEqual([]);
    const snapshots = await snapshotsOf(run);
    expect(snapshots.map(({ State }) => State)).toEqual(Array(4).fill("completed"));
    const recorded = readJson(out, "manifest.json").snapshots.map(({ id }: { id: string }) => id);
    expect(recorded.sort()).toEqual(snapshots.map(({ SnapshotId }) => SnapshotId).sort());
  },
  TIMEOUT,
);
