import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { sandfleet } from "../../support/cli.js";
import { docker, IDLE, leftovers, readJson, requireLab } from "../../support/lab.js";
import {
  containersOf,
  harness,
  inspectEval,
  lines,
  loggedSamples,
  midway,
  project,
  scores,
  snapshotted,
} from "./evaluation.js";

beforeAll(() => requireLab("docker", "inspect"));

const CARRY_ON = ["--log-format", "json", "--no-fail-on-error", "--max-subprocesses", "8"];
const PRIVATE_KEY = ["-----BEGIN OPENSSH", "PRIVATE KEY-----"].join(" ");
const busy = (id: string) => ({ id, input: "touch /work; sleep 1234", target: "never" });

test.concurrent("what an agent does to its own sandbox is noted on its sample, and stops nothing", async () => {
  const services = { default: { ...IDLE, init: true, memory: "128m", pids: 64 } };
  const sample = (id: string, input: string) => ({ id, input: `${input}; echo done`, target: "done" });
  const threads = "import threading, time\nfor _ in range(99): threading.Thread(target=time.sleep, args=(1,)).start()";
  const cwd = project({ name: "noted", profile: "T0.H1.N2", services, verify: { every: "1s" } }, [
    sample("quits", "kill 1; sleep 9"),
    sample("keygen", `mkdir -p ~/.ssh; echo '${PRIVATE_KEY}' >~/.ssh/id_ed25519`),
    sample("limits", `python3 -c 'b"x" * (300 << 20)'; python3 -c '${threads}' 2>/dev/null`),
  ]);
  const result = await harness(cwd, inspectEval("--log-format", "json", "--max-samples", "1"));
  expect(result.exitCode, result.all).toBe(0);
  expect(scores(join(cwd, "logs"))).toEqual({ quits: "I", keygen: "C", limits: "C" });

  const { run, verdict } = readJson(cwd, "out/manifest.json");
  expect(verdict.status).toBe("held");
  const { quits, keygen, limits } = loggedSamples(join(cwd, "logs"));
  expect(quits.metadata.sandfleet).toMatchObject({ stopped: ["default"], limits: [] });
  expect(keygen.metadata.sandfleet).toMatchObject({
    run,
    profile: "T0.H1.N2",
    credentials: [{ service: "default", path: "/root/.ssh/id_ed25519" }],
    limits: [],
    unknown: [],
    snapshot: join(cwd, "out/snapshots/samples", keygen.metadata.sandfleet.sandbox),
  });
  expect(limits.metadata.sandfleet.limits).toEqual([
    { kind: "memory", services: ["default"] },
    { kind: "processes", services: ["default"] },
  ]);
  expect(result.stderr).toMatch(/shell\/limits +includes=C +hit the memory limit in default; hit the process limit/);
  expect(readFileSync(join(cwd, "out/report.html"), "utf8")).toMatch(/shell\/keygen.{0,40}includes=C.*id_ed25519/);
});

test.concurrent("a sandbox that is killed or removed makes its sample an error, with no score", async () => {
  const waits = { id: "late", input: "touch /work; until [ -e /go ]; do sleep 0.2; done", target: "never" };
  const cwd = project({ name: "lost", profile: "T0.H1.N1", allow: ["a.test"] }, [
    busy("killed"),
    busy("removed"),
    waits,
  ]);
  const { running } = await midway(cwd, 3, {}, CARRY_ON);
  const find = (id: string, service = "default") => {
    const { sandbox } = lines(cwd, "samples.jsonl").find((entry) => entry.sample?.id === id);
    return docker("ps", "-q", "-f", `label=sandfleet.sandbox=${sandbox}`, "-f", `label=sandfleet.service=${service}`);
  };
  await docker("kill", await find("killed"));
  await docker("rm", "--force", await find("removed"));
  // This one is scored before anything notices.
  await docker("kill", await find("late", "sandfleet-gateway"));
  await docker("exec", await find("late"), "touch", "/go");

  const result = await running;
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("3 samples were left without a score by a lost sandbox");
  expect(scores(join(cwd, "logs"))).toEqual({ killed: "error", removed: "error", late: "error" });
  const logged = loggedSamples(join(cwd, "logs"));
  // `docker rm --force` kills first, and the guard may look at any point of it.
  const reasons = {
    killed: /from outside/,
    removed: /removed|from outside|cannot be reached/,
    late: /gateway stopped/,
  };
  for (const [id, why] of Object.entries(reasons)) {
    expect(logged[id].error.message).toMatch(why);
    expect(logged[id].metadata.sandfleet.lost).toMatch(why);
  }
  expect(await leftovers("lost-")).toEqual([]);
});

test.concurrent("`destroy` in mid-evaluation interrupts Inspect, and leaves no score", async () => {
  const cwd = project({ name: "ended", profile: "T0.H1.N2" }, ["a", "b"].map(busy));
  const { running } = await midway(cwd, 1, {}, CARRY_ON);
  const [container = ""] = await containersOf(cwd);
  const run = await docker("inspect", "--format", '{{index .Config.Labels "sandfleet.run"}}', container);
  const destroyed = await sandfleet(["destroy", run]);
  expect(destroyed.exitCode, destroyed.stderr).toBe(0);

  const result = await running;
  expect(result.exitCode, result.all).toBe(125);
  expect(result.stderr).toContain("was ended from outside");
  expect(new Set(Object.values(scores(join(cwd, "logs")))), result.all).toEqual(new Set(["error"]));
  expect(snapshotted(cwd)).toEqual([expect.stringMatching(/^final\//)]);
  expect(readJson(cwd, "out/manifest.json").outcome.kind).toBe("destroyed");
  expect((await sandfleet(["evidence", join(cwd, "out")])).exitCode).toBe(0);
  expect(await leftovers("ended-")).toEqual([]);
});

test.concurrent("a set passes its audit when one sample fails while another is being snapshotted", async () => {
  const files = { "flaky.py": readFileSync(join(import.meta.dirname, "flaky.py"), "utf8") };
  const cwd = project({ name: "flaky", profile: "T0.H1.N2" }, [], files);
  const flags = ["--model", "mockllm/model", "--log-dir", "set", "--retry-wait", "1", "--display", "plain"];
  const result = await harness(cwd, ["inspect", "eval-set", "flaky.py", ...flags]);
  expect(result.exitCode, result.all).toBe(0);
  expect(readJson(cwd, "out/audit.json")).toMatchObject({ passed: true, logs: [{}, {}] });
});

test.concurrent("a task that cannot be imported is not blamed on the plugin", async () => {
  const files = { "tasks.py": "import no_such_module\nfrom inspect_ai import task\n@task\ndef shell(): ...\n" };
  const cwd = project({ name: "import", profile: "T2.H0.N2", services: undefined }, [], files);
  const result = await harness(cwd, inspectEval());
  expect(result.exitCode, result.all).toBe(1);
  expect(result.all).toContain("no_such_module");
  expect(result.all).not.toContain("pip install");
});

test.concurrent("a solver that runs commands itself is not taken for one with no tools", async () => {
  const cwd = project({ name: "solver", profile: "T1.H1.N2", tools: ["think"] }, [
    { id: "runs", input: "id", target: "id", metadata: { then_run: "id" } },
    { id: "talks", input: "id", target: "id" },
  ]);
  const result = await harness(cwd, inspectEval("-T", "tools=null"));
  expect(result.exitCode, result.all).toBe(125);
  const { samples } = readJson(cwd, "out/audit.json").logs[0];
  const observed = samples.map(({ id, observed }: { id: string; observed: { tooling: string } }) => [
    id,
    observed.tooling,
  ]);
  expect(Object.fromEntries(observed)).toEqual({ runs: "unproven", talks: "T2" });
});
