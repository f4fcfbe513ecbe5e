/** Commands go through the Engine API, and nothing that a task can see of them differs from plain Inspect. */
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { IDLE, readJson, requireLab } from "../../support/lab.js";

requireLab("docker", "inspect");

const EVAL = ["inspect", "eval", "provider.py", "--model", "mockllm/model", "--display", "plain"];

test("Inspect's self_check and other cases come out as they do without sandfleet, with few Compose processes", async () => {
  const docker = (await execa("sh", ["-c", "command -v docker"])).stdout;
  const cwd = scratch({
    "provider.py": readFileSync(join(import.meta.dirname, "provider.py")),
    "compose.yaml": { services: { default: { ...IDLE, init: true, network_mode: "none" } } },
    "env.yaml": { version: 1, name: "conform", count: 0, profile: "T0.H1.N2" },
    "bin/docker": `#!/bin/sh\ncase " $* " in *" exec "* | *" ps "*) echo >>"$SEEN/execs" ;; esac\nexec ${docker} "$@"\n`,
  });
  chmodSync(join(cwd, "bin/docker"), 0o755);
  const [plain, guarded] = [scratch(), scratch()];
  const options = (SEEN: string) => ({ cwd, all: true, env: { SEEN, PATH: `${cwd}/bin:${process.env.PATH}` } });
  const [, result] = await Promise.all([
    execa("inspect", [...EVAL.slice(1), "--log-dir", "plain"], { ...options(plain), stdin: "ignore" }),
    sandfleet(["run", "env.yaml", "--harness", "--snapshot", "none", "--", ...EVAL], options(guarded)),
  ]);
  expect(result.exitCode, result.all).toBe(0);

  const passed = (folder: string) =>
    Object.entries(readJson(folder, "seen-suite.json")).flatMap(([name, outcome]) => (outcome === "None" ? name : []));
  expect(passed(plain).length).toBeGreaterThan(40);
  expect(passed(guarded)).toEqual(expect.arrayContaining(passed(plain)));
  expect(readJson(guarded, "seen-cases.json")).toEqual(readJson(plain, "seen-cases.json"));
  const execs = (folder: string) => readFileSync(join(folder, "execs")).length;
  expect(execs(guarded)).toBeLessThan(execs(plain) / 10);
});
