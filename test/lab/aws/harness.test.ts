import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../support/cli.js";
import { readJson } from "../../support/lab.js";
import { harness, loggedSamples, scores } from "../inspect/evaluation.js";
import { example, IS_LAB, leftovers, snapshotsOf, TIMEOUT } from "./account.js";

test(
  "inspect-ec2-sandbox runs a sample, and those that leave the run's network or encryption are refused",
  async () => {
    const tasks = readFileSync(join(import.meta.dirname, "tasks.py"), "utf8");
    // The lab's account does not encrypt disks by default. A real one must, for this test.
    const services = IS_LAB ? { services: { default: { image: "ami-0ec0ec0ec0ec0ec0e" } } } : {};
    const cwd = scratch({
      "env.yaml": example("n2", "samples", undefined, { count: 0, ...services }),
      "tasks.py": tasks,
    });
    const flags = [
      "--model",
      "mockllm/model",
      "--display",
      "plain",
      "--log-format",
      "json",
      "--log-dir",
      "logs",
      "--no-fail-on-error",
    ];
    const result = await harness(cwd, ["inspect", "eval", "tasks.py", ...flags]);
    expect(scores(join(cwd, "logs")), result.all).toEqual({ plain: "C", elsewhere: "error", unencrypted: "error" });
    expect(result.exitCode, result.all).toBe(125);
    if (IS_LAB) expect(loggedSamples(join(cwd, "logs")).unencrypted.error.message).toContain("not encrypted");
    expect(loggedSamples(join(cwd, "logs")).elsewhere.error.message).toContain("subnet_id");

    const { run } = readJson(cwd, "out/manifest.json");
    expect(await leftovers(run)).toEqual([]);
    expect(await snapshotsOf(run), result.all).toHaveLength(1);
  },
  TIMEOUT,
);
