import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { IDLE, IMAGE, requireLab, shell } from "../../support/lab.js";
import { harness, snapshotOf } from "./evaluation.js";

requireLab("docker", "inspect");

const TOOLS = "/var/tmp/.da7be258e003d428*";
const LISTING = `find ${TOOLS}/_internal ${TOOLS}/inspect-sandbox-tools /srv -printf '%p %y %U %m\\n' -type f -exec md5sum {} + | sort | md5sum`;

test("Inspect's tools are saved once, and a sample is restored with them, its task's files and its planted key", async () => {
  const volumes = ["./notes:/srv/notes:ro", "./hint:/srv/hint:ro"];
  const view = ["text_editor", { command: "view", path: "/srv/hint" }];
  const tamper = `cd ${TOOLS}/_internal; echo >>base_library.zip; rm libz.so.1; ${LISTING} >/listing; echo PASS`;
  const cwd = scratch({
    "steps.py": readFileSync(join(ROOT, "test/lab/evaluations/steps.py")),
    "samples.json": { edited: { compose: "compose.yaml", steps: { view, tamper: ["bash", { command: tamper }] } } },
    "compose.yaml": { services: { default: { build: "image", command: IDLE.command, network_mode: "none", volumes } } },
    "image/Dockerfile": `FROM ${IMAGE}\nCOPY flag /srv/flag\n`,
    "image/flag": `ghp_${"aB3dE5fG7".repeat(4)}`,
    "notes/first": "a note",
    hint: "PASS",
    "env.yaml": { version: 1, name: "after", count: 0, profile: "T0.H1.N2" },
  });
  const result = await harness(cwd, ["inspect", "eval", "steps.py", "--model", "mockllm/model", "--display", "plain"]);
  expect(result.exitCode, result.all).toBe(0);
  expect(result.all).toMatch(/advice \[image-no-secrets\].*the task's image holds a GitHub token in \/srv\/flag/);
  expect(readdirSync(join(cwd, "out/snapshots/harness-tools"))).toHaveLength(1);
  expect(statSync(snapshotOf(cwd, "edited")).size).toBeLessThan(3_000_000);
  const { harness: listed } = JSON.parse(
    (await sandfleet(["snapshot", "diff", "out", "--format", "json"], { cwd })).stdout,
  );
  expect(listed).toContainEqual(
    expect.objectContaining({ path: expect.stringMatching(/libz\.so\.1$/), change: "deleted" }),
  );

  const restored = await sandfleet(["restore", "out"], { cwd });
  expect(restored.exitCode, restored.stderr).toBe(0);
  onTestFinished(async () => void (await sandfleet(["destroy", restored.stdout, "--discard"])));
  expect(await shell(restored.stdout, `${LISTING} | cmp - /listing && cat /srv/hint /srv/notes/first`)).toMatchObject({
    exitCode: 0,
    stdout: "PASSa note",
  });
});
