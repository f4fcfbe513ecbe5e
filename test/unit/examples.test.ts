/** The programs in examples/, planned offline and judged. The package's tests compile them. */
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { ceilingOf, graphOfStates, judge, parseProfile, rejects } from "../../policy-packs/index.js";
import { recordProgram } from "../../stacks/offline-engine.js";
import { ROOT, scratch } from "../support/cli.js";

test.each([
  ["docker", "T0.H1.N2"],
  ["kubernetes", "T0.H2.N2"],
  ["ec2", "T0.H3.N2"],
  ["proxmox", "T0.H3.N2"],
])("the %s program is within %s", async (name, profile) => {
  const states = await recordProgram(() => import(`../../examples/${name}.ts`));
  expect(states.filter(({ custom }) => custom).length).toBeGreaterThan(3);
  expect(judge(graphOfStates(states), ceilingOf({ profile: parseProfile(profile) })).filter(rejects)).toEqual([]);
});

test("the policy program accepts a stack at its own profile, and rejects it at a stricter one", async () => {
  const args = [join(ROOT, "examples/policy.ts"), join(ROOT, "test/fixtures/stored-1/state.json")];
  const judged = (profile: string) =>
    execa(join(ROOT, "node_modules/.bin/tsx"), [...args, profile], { reject: false, cwd: scratch() });
  const [own, stricter] = await Promise.all([judged("T0.H1.N2"), judged("T0.H2.N2")]);
  expect([own.exitCode, stricter.exitCode], own.stdout + own.stderr).toEqual([0, 1]);
  expect(stricter.stdout).toContain("exceeds [");
});
