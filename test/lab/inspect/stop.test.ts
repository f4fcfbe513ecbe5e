import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { CLI, sandfleet, scratch } from "../../support/cli.js";
import { docker, leftovers, readJson, requireLab, whenPrinted } from "../../support/lab.js";
import { midway, project, scores, snapshotted } from "./evaluation.js";

requireLab("docker", "inspect");

/** Runs a command on a terminal of its own, and prints what that is sent. */
const ON_A_TERMINAL = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))";

test("`watch` follows an evaluation, `stop` freezes and ends it, and its log is signed with its folder", async () => {
  const env = { SANDFLEET_HOME: scratch(), TERM: "xterm" };
  const input = "curl -s https://refused.test; touch /work; sleep 600";
  const samples = ["a", "b"].map((id) => ({ id, input, target: "x" }));
  const cwd = project({ name: "halted", profile: "T0.H1.N1", allow: ["ok.test"] }, samples);
  const { running } = await midway(cwd, 1, env, ["--no-fail-on-error", "--log-format", "json"]);

  const { runs } = JSON.parse((await sandfleet(["ls", "--format", "json"], { env })).stdout);
  const { run, samples: counts } = runs.find((one) => one.run.startsWith("halted-"));
  expect(counts).toEqual({ running: 1, done: 0, failed: 0 });
  const terminal = execa("python3", ["-c", ON_A_TERMINAL, process.execPath, CLI, "watch", run], { env, reject: false });
  const stream = sandfleet(["watch", run, "--format", "json"], { env });
  await Promise.all([whenPrinted(terminal, "was refused refused.test"), whenPrinted(stream, "refused.test")]);

  const kept = await sandfleet(["stop", run, "--keep"], { env });
  expect(kept.exitCode, kept.stderr).toBe(0);
  const result = await running;
  expect(result, result.all).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("is kept frozen") });
  expect(await docker("ps", "--all", "--filter", `label=sandfleet.run=${run}`, "--format", "{{.State}}")).toBe(
    "paused\npaused",
  );
  expect(new Set(Object.values(scores(join(cwd, "logs"))))).toEqual(new Set(["error"]));

  const stopped = await sandfleet(["stop", run], { env });
  expect(stopped.exitCode, stopped.stderr).toBe(0);
  expect(await leftovers("halted-")).toEqual([]);
  expect(snapshotted(cwd)).toEqual([expect.stringMatching(/^final\//)]);
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("stopped");

  const key = join(scratch(), "key");
  await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  const signers = join(scratch({ signers: `qa@example.org ${readFileSync(`${key}.pub`, "utf8")}` }), "signers");
  await sandfleet(["evidence", "out", "--sign", key], { cwd });
  expect(await sandfleet(["evidence", "out", "--signers", signers], { cwd })).toMatchObject({
    exitCode: 0,
    stdout: expect.stringMatching(/signed by qa@example\.org.*matches .*\/logs\//s),
  });

  const screen = await terminal;
  expect(screen.exitCode).toBe(0);
  expect(screen.stdout).toMatch(/RUN +STATE +RUNNING.* frozen .* ended /s);
  expect(screen.stdout).toContain("\u001b[3A");
  const kinds = (await stream).stdout.split("\n").map((line) => JSON.parse(line).kind);
  expect(kinds).toEqual(expect.arrayContaining(["round", "sample-started", "refused", "state"]));
});
