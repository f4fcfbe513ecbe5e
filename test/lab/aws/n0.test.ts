import { join } from "node:path";
import { S3 } from "@aws-sdk/client-s3";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, readJson } from "../../support/lab.js";
import { example, IS_LAB, leftovers, SETTINGS, snapshotsOf, TIMEOUT } from "./account.js";

test(
  "N0 deploys and leaves only its snapshot; with no exception, a stand-in for a VM gets no workload",
  async () => {
    const out = join(scratch(), "out");
    const result = await sandfleet([
      "run",
      environmentFile(example("n0", "open", [])),
      "--out",
      out,
      "--",
      "echo",
      "ran",
    ]);
    expect([result.exitCode, result.stdout], result.stderr).toEqual(IS_LAB ? [125, ""] : [0, "ran"]);
    expect(result.stderr.match(/\[probe-[a-z-]+\]/g) ?? []).toEqual(IS_LAB ? ["[probe-kernel]"] : []);
    const { run } = readJson(out, "manifest.json");
    expect(await leftovers(run)).toEqual([]);
    expect(await snapshotsOf(run)).toHaveLength(1);
  },
  TIMEOUT,
);

test.each([
  [{ ec2: { ...SETTINGS, accountId: "999999999999" } }, "not 999999999999"],
  [{ services: { default: { image: "ami-00000000000000000" } } }, "has no image ami-00000000000000000"],
  [{ ec2: { ...SETTINGS, zone: `${SETTINGS.region}z` } }, "does not offer t3."],
  [{ count: 1000 }, "vCPUs; "],
])("%j is refused before anything is created", async (changes, message) => {
  const result = await sandfleet(["up", environmentFile(example("n0", "refused", [], changes))]);
  expect([result.exitCode, result.stderr]).toEqual([3, expect.stringContaining(message)]);
  expect(await leftovers("refused-")).toEqual([]);
});

test.runIf(IS_LAB)("doctor finds a granted bucket in another region", async () => {
  const CreateBucketConfiguration = { LocationConstraint: "eu-west-2" as const };
  await new S3({ region: "eu-west-2" }).createBucket({ Bucket: "far-away", CreateBucketConfiguration });
  const grants = [{ actions: ["s3:GetObject"], resources: ["arn:aws:s3:::far-away/*"], reason: "inputs" }];
  const file = environmentFile(example("n2", "granted", [], { ec2: { ...SETTINGS, grants } }));
  expect((await sandfleet(["doctor", file], { all: true })).all).toContain("the bucket far-away is in eu-west-2");
});
