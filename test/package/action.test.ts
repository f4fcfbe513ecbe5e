/** The Action and the hook, in a bare checkout. npm installs from its cache, which `npm ci` has filled. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { ROOT, scratch } from "../support/cli.js";

const definition = (file: string) => parse(readFileSync(join(ROOT, file), "utf8"));
const OPEN = { "my tasks/compose.yaml": "services: {default: {image: example}}" };

const checkout = scratch();
const OFFLINE = { npm_config_offline: "true" };
const isInstalled = (name: string) => existsSync(join(checkout, ".check-packages/node_modules", name));

beforeAll(async () => {
  await execa("sh", ["-ec", 'git ls-files -z | tar --create --null --files-from - | tar --extract -C "$0"', checkout], {
    cwd: ROOT,
  });
});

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
  const options = { cwd, env: { ...env, ...OFFLINE, GITHUB_ACTION_PATH: checkout }, reject: false };
  const { exitCode, stdout } = await execa("bash", ["-eo", "pipefail", "-c", step.run], options);
  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/^::stop-commands::(\S+)\n.*exceeds T0\.H1\.N1.*\n::\1::$/s);
  expect(readFileSync(join(cwd, "$(exit) out.sarif"), "utf8")).toContain('"ruleId": "docker-network-internal"');
});

test("the pre-commit hook rejects an open file, and accepts a repository that has none", async () => {
  const [entry, ...args] = definition(".pre-commit-hooks.yaml")[0].entry.split(" ");
  const runs = [OPEN, { "package.json": {} }].map((files) =>
    execa(join(checkout, entry), [...args, "--profile", "T0.H1.N2"], {
      cwd: scratch(files),
      env: OFFLINE,
      reject: false,
    }),
  );
  expect((await Promise.all(runs)).map(({ exitCode }) => exitCode)).toEqual([1, 0]);
});

test("compose files need at most 11 MB, and a Docker environment brings Pulumi and no cloud's SDK", async () => {
  const { stdout: size } = await execa("du", ["-sb", join(checkout, ".check-packages/node_modules")]);
  expect(Number.parseInt(size, 10)).toBeLessThan(11_000_000);
  expect(isInstalled("@pulumi")).toBe(false);

  const file = join(ROOT, "stacks/examples/docker-n1.yaml");
  const { stdout } = await execa(join(checkout, "scripts/check-on-demand"), [file], { env: OFFLINE });
  expect(stdout).toContain("accepted");
  expect(["@pulumi/docker", "@pulumi/aws", "@pulumi/kubernetes", "@aws-sdk"].map(isInstalled)).toEqual([
    true,
    false,
    false,
    false,
  ]);
});
