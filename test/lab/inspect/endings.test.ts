import { beforeAll, expect, test } from "vitest";
import type { LogAudit } from "../../../runtime/evidence/audit-result.js";
import { sandfleet } from "../../support/cli.js";
import { docker, fromTar, IMAGE, leftovers, readJson, requireLab } from "../../support/lab.js";
import {
  containersOf,
  harness,
  inspectEval,
  lines,
  midway,
  project,
  snapshotOf,
  snapshotted,
  until,
} from "./evaluation.js";

beforeAll(() => requireLab("docker", "inspect"));

const busy = (id: string) => ({ id, input: `echo ${id} >/work; sleep 1234`, target: "x" });

test.concurrent("Ctrl-C in mid-evaluation snapshots the running samples and leaves nothing", async () => {
  const cwd = project({ name: "ctrl-c", profile: "T0.H1.N1", allow: ["a.test"] }, ["a", "b", "c"].map(busy));
  const { running } = await midway(cwd, 2);
  process.kill(-(running.pid as number), "SIGINT");
  const result = await running;
  expect(result.exitCode, result.all).toBe(130);

  const saved = snapshotted(cwd);
  expect(saved).toHaveLength(2);
  for (const id of saved) expect(await fromTar(snapshotOf(cwd, id), "work")).toBe(id);
  expect(readJson(cwd, "out/audit.json"), result.all).toMatchObject({ passed: true });
  expect(await leftovers("ctrl-c-")).toEqual([]);
});

test.concurrent("a boundary that drifts is found at a sample's end, and stops the run", async () => {
  const waits = (id: string) => ({ id, input: "touch /work; until [ -e /go ]; do sleep 0.2; done", target: "x" });
  const cwd = project({ name: "drift", profile: "T0.H1.N2", verify: { every: "1s" } }, ["a", "b"].map(waits));
  const { running } = await midway(cwd, 1);
  const [container = ""] = await containersOf(cwd);
  await docker("update", "--pids-limit", "-1", container);
  await docker("exec", container, "sh", "-c", "sleep 1; touch /go");
  const result = await running;
  expect(result.exitCode, result.all).toBe(125);
  expect(readJson(cwd, "out/manifest.json").outcome).toMatchObject({
    kind: "drift",
    message: expect.stringContaining("probe-limits"),
  });
  expect(lines(cwd, "samples.jsonl").filter(({ kind }) => kind === "guarded")).toHaveLength(1);
  expect(await leftovers("drift-")).toEqual([]);
});

test.concurrent("a sample whose snapshot fails is stopped and kept, and can be saved later", async () => {
  const cwd = project({ name: "kept", profile: "T0.H1.N2", snapshot: { maxSize: "1m" } }, [
    { id: "large", input: "head -c 3000000 /dev/zero >/large", target: "x" },
  ]);
  const result = await harness(cwd, inspectEval());
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("stopped and kept");
  const { run } = readJson(cwd, "out/manifest.json");
  expect(await docker("ps", "--all", "--filter", `label=sandfleet.run=${run}`, "--format", "{{.State}}")).toBe(
    "exited",
  );

  expect((await sandfleet(["destroy", run, "--max-size", "10m"])).exitCode).toBe(0);
  expect(snapshotted(cwd)).toEqual(["large"]);
  expect(await leftovers("kept-")).toEqual([]);
});

test.concurrent("attempts that are retried count as failed, and stay in the audit after a set deletes their log", async () => {
  const cwd = project({ name: "retry", profile: "T0.H1.N2" }, [
    { id: "a", input: "true", target: "x", metadata: { then_use: "absent" } },
  ]);
  const retries = ["--retry-on-error=1", "--retry-attempts", "1", "--retry-wait", "1", "--log-dir", "set"];
  const result = await harness(cwd, inspectEval(...retries).with(1, "eval-set"), "--snapshot", "failed");
  expect(snapshotted(cwd), result.all).toEqual(["a", "a", "a", "a"]);
  const { passed, logs } = readJson(cwd, "out/audit.json");
  expect(passed, result.all).toBe(true);
  expect(logs).toHaveLength(2);
  const audited = logs.flatMap((log: LogAudit) => log.samples.flatMap(({ sandboxes }) => sandboxes));
  expect(new Set(audited).size).toBe(4);
});

test.concurrent("a sandbox that does not start fails the run, although Inspect returns 0", async () => {
  const services = { default: { image: IMAGE, command: ["sh", "-c", "exit 3"] } };
  const cwd = project({ name: "dead", profile: "T0.H1.N2", services }, [busy("a")]);
  const result = await harness(cwd, inspectEval());
  expect(result.exitCode, result.all).toBe(125);
  expect(readJson(cwd, "out/manifest.json").outcome).toMatchObject({
    kind: "failed",
    message: expect.stringContaining("1 sample was given no sandbox: "),
  });
  expect(await leftovers("dead-")).toEqual([]);
});

test.concurrent("the time limit ends a harness, and is reported as that", async () => {
  const cwd = project({ name: "late", profile: "T2.H0.N2", services: undefined, ttl: "2s" }, []);
  const result = await harness(cwd, ["sleep", "600"]);
  expect(result.exitCode, result.all).toBe(124);
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("time-limit");
});

test.concurrent("SIGTERM does not wait for a build", async () => {
  const files = { Dockerfile: `FROM ${IMAGE}\nRUN sleep 3600\n` };
  const running = harness(project({ name: "slow", profile: "T0.H1.N2" }, [busy("a")], files), inspectEval());
  let said = "";
  running.stderr?.on("data", (chunk) => {
    said += chunk;
  });
  await until(() => said.includes("sandfleet: building"), running);
  running.kill("SIGTERM");
  const result = await running;
  expect(result.exitCode, result.all).toBe(143);
  expect(result.stderr).not.toContain("is killed");
});
