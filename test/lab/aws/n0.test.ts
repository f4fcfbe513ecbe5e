import { join } from "node:path";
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
])("%j is refused before anything is created", async (changes, message) => {
  const result = await sandfleet(["up", environmentFile(example("n0", "refused", [], changes))]);
  expect([result.exitCode, result.stderr]).toEqual([3, expect.stringContaining(message)]);
  expect(await leftovers("refused-")).toEqual([]);
});
