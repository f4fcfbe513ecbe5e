import { join } from "node:path";
import { expect, test } from "vitest";
import { readSubject } from "../../../review/subject.js";
import { ROOT, sandfleet } from "../../support/cli.js";
import { environment, inMemory } from "./memory.js";

const subjectOf = (rest: object) =>
  readSubject("/project/env.yaml", inMemory({ "env.yaml": environment("T0.H1.N0", rest) }));

test("a review plans no more for 1,000 sandboxes than for two, and still sees that they do not fit", async () => {
  const sizeFor = async (count: number): Promise<number> => (await subjectOf({ count })).graphs[0].resources.length;
  expect(await sizeFor(1000)).toBe(await sizeFor(2));
  expect(await sizeFor(2)).toBeGreaterThan(await sizeFor(1));
  const docker = { hosts: [{ name: "small", addressRange: "10.9.0.0/24" }] };
  await subjectOf({ count: 2, docker });
  await expect(subjectOf({ count: 1000, docker })).rejects.toThrow("10.9.0.0/24");
});

test("check loads no client of Docker or SSH", async () => {
  // The placeholders that lean-sdk.ts puts in the cache have no file name.
  const report = `import { createRequire } from "node:module";
    process.on("exit", () => console.error(Object.values(createRequire("/").cache).map(({ filename }) => filename).join("\\n")));`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(report)}` };
  const { exitCode, stderr } = await sandfleet(["check", join(ROOT, "stacks/examples/docker-n1.yaml")], { env });
  expect([exitCode, /@pulumi\/docker/.test(stderr), /dockerode|ssh2/.test(stderr)]).toEqual([0, true, false]);
});

test("plan takes no format but JSON", async () => {
  const { exitCode, stderr } = await sandfleet(["plan", "env.yaml", "--format", "banana"]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("Allowed choices are json")]);
});
