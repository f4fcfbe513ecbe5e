import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";

const definition = (file: string) => parse(readFileSync(join(ROOT, file), "utf8"));
const OPEN = { "my tasks/compose.yaml": "services: {default: {image: example}}" };

test("the action's script writes SARIF, fails with the check, and takes its inputs as text", async () => {
  const cwd = scratch(OPEN);
  const step = definition("action.yml").runs.steps.at(-1);
  const inputs: Record<string, string> = {
    paths: "my tasks\n",
    profile: "T0.H1.N1",
    allow: "a.test\nb.test",
    "sarif-file": "$(exit) out.sarif",
  };
  const env = Object.fromEntries(
    Object.entries<string>(step.env).map(([name, value]) => [
      name,
      inputs[/inputs\.(\S+)/.exec(value)?.[1] ?? ""] ?? "",
    ]),
  );
  const options = { cwd, env: { ...env, GITHUB_ACTION_PATH: ROOT }, reject: false };
  const { exitCode, stdout } = await execa("bash", ["-eo", "pipefail", "-c", step.run], options);
  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/^::stop-commands::(\S+)\n.*exceeds T0\.H1\.N1.*\n::\1::$/s);
  expect(readFileSync(join(cwd, "$(exit) out.sarif"), "utf8")).toContain('"ruleId": "docker-network-internal"');
});

test("the pre-commit hook rejects an open file, and accepts a repository that has none", async () => {
  const [, ...args] = definition(".pre-commit-hooks.yaml")[0].entry.split(" ");
  const runs = [OPEN, { "package.json": {} }].map((files) =>
    sandfleet([...args, "--profile", "T0.H1.N2"], { cwd: scratch(files) }),
  );
  expect((await Promise.all(runs)).map(({ exitCode }) => exitCode)).toEqual([1, 0]);
});
