import { join } from "node:path";
import { CreateBucketCommand, ListObjectsV2Command, S3Client } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { expect, test } from "vitest";
import { CLI, sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, fromTar, IDLE, leftovers, readJson, requireLab } from "../../support/lab.js";

requireLab("docker", "aws");

test("8 runs at once all succeed, with few enough addresses that they often pick the same", async () => {
  const docker = { hosts: [{ name: "local", addressRange: "10.66.0.0/22" }] };
  const file = environmentFile({
    name: "eight",
    profile: "T0.H1.N2",
    services: { default: IDLE, other: IDLE },
    docker,
  });
  const results = await Promise.all(
    Array.from({ length: 8 }, () => sandfleet(["run", file, "--", "getent", "hosts", "other"])),
  );
  for (const { exitCode, stdout, stderr } of results)
    expect([exitCode, stdout], stderr).toEqual([0, expect.stringMatching(/^10\.66\./)]);
  expect(await leftovers("eight-")).toEqual([]);
});

test("with state on S3, one person reaps another's expired run", async () => {
  const s3 = new S3Client({ forcePathStyle: true });
  await s3.send(new CreateBucketCommand({ Bucket: "team-state" }));
  const stacks = async () => {
    const { Contents = [] } = await s3.send(
      new ListObjectsV2Command({ Bucket: "team-state", Prefix: ".pulumi/stacks/" }),
    );
    return Contents.filter(({ Key }) => Key?.endsWith(".json")).length;
  };
  const PULUMI_BACKEND_URL = `s3://team-state?endpoint=${process.env.AWS_ENDPOINT_URL}&disableSSL=true&s3ForcePathStyle=true&region=us-east-1`;
  const as = (SANDFLEET_OWNER: string) => ({ env: { SANDFLEET_OWNER, SANDFLEET_HOME: scratch(), PULUMI_BACKEND_URL } });
  const [first, second] = [as("day-shift"), as("night-shift")];

  const file = environmentFile({ name: "shared", profile: "T0.H1.N2", services: { default: IDLE } });
  const { stdout: run, stderr } = await sandfleet(["up", file], first);
  expect(await stacks(), stderr).toBeGreaterThan(0);
  await sandfleet(["exec", run, "--", "sh", "-c", "echo theirs > /root/note"], first);
  expect((await sandfleet(["ls"], second)).stdout).toMatch(new RegExp(`${run} .* day-shift .* live`));

  // The second person's clock is five hours ahead, which stands for waiting that long.
  const later = join(
    scratch({ "later.cjs": "const now = Date.now; Date.now = () => now() + 5 * 3600_000;" }),
    "later.cjs",
  );
  const reap = async (...node: string[]) => {
    const result = await execa(process.execPath, [...node, CLI, "reap", "--format", "json"], {
      ...second,
      reject: false,
    });
    return JSON.parse(result.stdout || result.stderr).reaped.filter((entry) => entry.run === run);
  };
  expect(await reap()).toEqual([]);
  const [{ reason, folder, error }] = await reap("--require", later);

  expect([reason, error]).toEqual(["expired", undefined]);
  expect(await fromTar(join(folder, "snapshots/final/shared-0/default.files.tar"), "root/note")).toBe("theirs");
  expect(readJson(folder, "manifest.json")).toMatchObject({
    owner: "day-shift",
    environment: { hash: expect.any(String) },
  });
  expect([await leftovers("shared-"), await stacks()]).toEqual([[], 0]);
  expect((await sandfleet(["destroy", run], first)).exitCode).toBe(0);
});
