import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { planFile } from "../../../review/plan.js";
import { scratch } from "../../support/cli.js";

function project() {
  const folder = scratch({
    "env.yaml": { version: 1, name: "a", profile: "T0.H1.N2", compose: "compose.yaml" },
    "compose.yaml": { services: { default: { image: "x" } } },
    "plan.json": "an earlier plan",
  });
  symlinkSync("env.yaml", join(folder, "link.json"));
  return folder;
}

test.each(["env.yaml", "compose.yaml", "link.json"])("a plan is not written over its input %s", async (name) => {
  const folder = project();
  const out = join(folder, name);
  const before = readFileSync(out, "utf8");
  await expect(planFile(join(folder, "env.yaml"), { out })).rejects.toThrow("--out would overwrite this input");
  expect(readFileSync(out, "utf8")).toBe(before);
});

test("a plan replaces any other file", async () => {
  const folder = project();
  const out = join(folder, "plan.json");
  const { steps } = await planFile(join(folder, "env.yaml"), { out });
  expect(JSON.parse(readFileSync(out, "utf8")).steps).toHaveLength(steps.length);
});
