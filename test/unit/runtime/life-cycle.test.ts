import "../../support/memory-runs.js";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { checkEvidence } from "../../../runtime/evidence/manifest.js";
import { sealRun } from "../../../runtime/evidence/seal.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { runInside, up } from "../../../runtime/life-cycle/life-cycle.js";
import { verifyRun } from "../../../runtime/life-cycle/verify.js";
import { openRun } from "../../../runtime/runs/find-runs.js";
import { readRecords, saveRecord } from "../../../runtime/runs/run-record.js";
import { writeJson } from "../../../runtime/system/home.js";
import { appendLines } from "../../../runtime/system/json-lines.js";
import { scratch } from "../../support/cli.js";
import { MemoryBackend } from "../../support/memory-driver.js";
import { manifestIn, memoryEnvironment, SERVICE, world } from "../../support/memory-runs.js";

const DESTROYED = { kind: "destroyed", message: "destroyed on request" } as const;
const WRITE = "echo precious > /root/note";
const WITH_SIDECAR = { services: { default: SERVICE, db: SERVICE } };

const firstService = () => world.backend.sandboxes[0].services[0];
const begun = () => expect.poll(() => firstService().files.has("/root/note"), { timeout: 50_000 }).toBe(true);
const savedIn = (out: string) => readFileSync(join(out, "snapshots/final/box-0/default.files.tar"), "utf8");

function start(script: string, environment = {}) {
  const out = join(scratch(), "out");
  const ending = runInside(memoryEnvironment(environment), ["sh", "-c", script], out).then(
    ({ outcome }) => outcome,
    (error) => error,
  );
  return { out, ending };
}

/** Calls the handler that the run installed last, and leaves the test runner's alone. */
function signal(name: NodeJS.Signals) {
  process.listeners(name).at(-1)?.(name);
}

function reachTimeLimit() {
  const now = Date.now;
  vi.spyOn(Date, "now").mockImplementation(() => now() + 365 * 86_400_000);
}

async function expectEnded(out: string) {
  expect(world.backend.sandboxes).toEqual([]);
  expect(await checkEvidence(out)).toMatchObject({ intact: true });
  expect(manifestIn(out).stage).toBe("ended");
}

describe("a run's ending", () => {
  test.each([
    ["exit 0", "completed", 0],
    ["exit 7", "command-failed", 7],
  ])("after `%s` is %s, and the boundary held", async (command, kind, status) => {
    const { out, ending } = start(`${WRITE}; ${command}`);
    expect(await ending).toMatchObject({ kind, status });
    expect(manifestIn(out).verdict).toMatchObject({ status: "held", missing: [] });
    expect(savedIn(out)).toContain("precious");
    await expectEnded(out);
  });

  const INTERRUPTIONS = [
    ["SIGINT", () => signal("SIGINT"), "interrupted", 130],
    ["SIGTERM", () => signal("SIGTERM"), "interrupted", 143],
    ["SIGHUP", () => signal("SIGHUP"), "interrupted", 129],
    ["the time limit", reachTimeLimit, "time-limit", 124],
  ] as const;

  test.each(INTERRUPTIONS)("by %s saves the sandbox, and says how far it held", async (_, interrupt, kind, status) => {
    world.onDestroy = () => signal("SIGINT");
    const { out, ending } = start(`${WRITE}; sleep infinity`);
    await begun();
    interrupt();
    expect(await ending).toMatchObject({ kind, status });
    expect(manifestIn(out).verdict).toMatchObject({
      status: "unproven",
      headline: "Held at the start, and not tested at the end",
      missing: [{ kind: "last-round", sandbox: "box-0" }],
    });
    expect(savedIn(out)).toContain("precious");
    await expectEnded(out);
  });

  test.each(INTERRUPTIONS)("by %s does not wait for a reader that has stalled", async (_, interrupt, kind) => {
    vi.spyOn(process.stdout, "write").mockImplementation(() => false);
    const { out, ending } = start(`${WRITE}; echo unread; sleep infinity`);
    await begun();
    interrupt();
    expect(await ending).toMatchObject({ kind });
    await expectEnded(out);
  });

  test.each(INTERRUPTIONS)("by %s does not wait for a probe that the sandbox holds up", async (_, interrupt, kind) => {
    const { out, ending } = start(`${WRITE}; sleep 0.3`);
    await begun();
    firstService().isHung = true;
    await expect.poll(() => world.said).toContain("Verifying the boundary again");
    interrupt();
    expect(await ending).toMatchObject({ kind });
    expect(manifestIn(out).verdict.status).toBe("unproven");
  });

  test("by a signal during the creation runs no workload", async () => {
    world.onCreated = () => signal("SIGINT");
    const { out, ending } = start(WRITE);
    expect(await ending).toMatchObject({ status: 130 });
    expect(savedIn(out)).not.toContain("precious");
    await expectEnded(out);
  });

  test.each(["exit 0", "kill 1"])("is out of memory, even if the command goes on to `%s`", async (command) => {
    world.onCreated = ([{ services }]) => Object.assign(services[0], { isOutOfMemory: true });
    expect(await start(command).ending).toMatchObject({ kind: "out-of-memory", status: 137 });
  });

  test("is a rejection if the boundary is open at the start, and drift if it opens later", async () => {
    world.onCreated = ([{ services }]) => Object.assign(services[0], { isOpen: true });
    const rejected = start(WRITE);
    expect(await rejected.ending).toMatchObject({ isBreach: true, isDrift: false });
    expect(savedIn(rejected.out)).not.toContain("precious");

    world.onCreated = () => {};
    const drifted = start(`${WRITE}; sleep infinity`, { verify: { every: "1s" } });
    await begun();
    firstService().isOpen = true;
    expect(await drifted.ending).toMatchObject({ isBreach: true, isDrift: true });
    expect(manifestIn(drifted.out)).toMatchObject({ outcome: { kind: "drift" }, verdict: { status: "broken" } });
    await expectEnded(drifted.out);
  });
});

describe("the verdict is unproven", () => {
  test("if the workload stops its own service while a sidecar runs on", async () => {
    const { out, ending } = start("kill 1", WITH_SIDECAR);
    expect(await ending).toMatchObject({ status: 137 });
    expect(world.said).toContain("warning: stopped during the run: box-0/default");
    expect(manifestIn(out).verdict).toMatchObject({
      status: "unproven",
      missing: [{ kind: "service", what: expect.stringMatching(/^box-0\/default .* stopped/) }],
    });
    expect(readFileSync(join(out, "report.html"), "utf8")).toContain("had stopped");
  });

  test("unless an exception says that the service may stop", async () => {
    const exceptions = [
      { rule: "probe-platform", resource: "db", reason: "it ends", owner: "qa", expires: "2999-01-01" },
    ];
    const run = await up(memoryEnvironment({ ...WITH_SIDECAR, exceptions }));
    world.backend.sandboxes[0].services[1].life.abort();
    await finishRun(run, DESTROYED);
    expect(manifestIn(run.record.folder).verdict.status).toBe("excepted");
  });

  test("at T1 until there is an audit", async () => {
    const { out, ending } = start("true", { profile: "T1.H1.N2", tools: ["read_file"] });
    await ending;
    expect(manifestIn(out).verdict).toMatchObject({ status: "unproven", missing: [{ kind: "audit" }] });

    writeJson(join(out, "audit.json"), { formatVersion: 1, time: "", logs: [], findings: [] });
    await sealRun(await openRun(manifestIn(out).run));
    expect(manifestIn(out).verdict.status).toBe("held");
  });

  test("after a discard, whereas a destroy makes the last round", async () => {
    for (const [discard, status] of [
      [true, "unproven"],
      [false, "held"],
    ] as const) {
      const run = await up(memoryEnvironment());
      await finishRun(run, DESTROYED, { discard });
      expect(manifestIn(run.record.folder).verdict.status).toBe(status);
    }
  });

  test("and `verify` fails, if a service has stopped since the run went live", async () => {
    const run = await up(memoryEnvironment(WITH_SIDECAR));
    firstService().life.abort();
    expect((await verifyRun(run)).results).toContainEqual(
      expect.objectContaining({ service: "default", status: "unproven" }),
    );
  });
});

describe("a failure", () => {
  test.each(["waitUntilReady", "exec"] as const)("in %s still saves and destroys", async (step) => {
    world.backend.failures[step] = new Error("it broke");
    const { out, ending } = start("true");
    expect((await ending).message).toBe("it broke");
    expect(manifestIn(out)).toMatchObject({ outcome: { kind: "failed" }, verdict: { status: "unproven" } });
    await expectEnded(out);
  });

  test("of the snapshot stops and keeps the sandbox, until a retry works", async () => {
    world.backend.failures.snapshot = new Error("no room");
    const { out, ending } = start(WRITE);
    expect((await ending).message).toMatch(/no room.*stopped and kept/);
    expect(firstService().life.signal.aborted).toBe(true);
    expect(manifestIn(out).stage).toBe("kept");

    world.backend.failures = {};
    await finishRun(await openRun(manifestIn(out).run), DESTROYED);
    expect(manifestIn(out)).toMatchObject({ outcome: { kind: "completed" }, verdict: { status: "held" } });
    expect(savedIn(out)).toContain("precious");
    await expectEnded(out);
  });

  test("of the sweep leaves the run saved, and a retry takes no second snapshot", async () => {
    const run = await up(memoryEnvironment());
    world.backend.failures.sweep = new Error("busy");
    await expect(finishRun(run, DESTROYED)).rejects.toThrow("busy");
    expect(run.record.stage).toBe("saved");

    world.backend.failures = {};
    await Promise.all([finishRun(run, DESTROYED), finishRun(await openRun(run.id), DESTROYED)]);
    expect(manifestIn(run.record.folder).snapshots).toHaveLength(1);
    await expectEnded(run.record.folder);
  });
});

describe("a run's place", () => {
  test("is where it is ended, whatever the default has become", async () => {
    const { id, record } = await up(memoryEnvironment());
    const first = world.backend;
    Object.assign(world, { others: [first], backend: new MemoryBackend("memory-2", "memory://two") });
    await finishRun(await openRun(id), DESTROYED);
    expect(first.sandboxes).toEqual([]);
    expect(manifestIn(record.folder)).toMatchObject({ places: [{ id: "memory-1" }], snapshots: [{ label: "final" }] });
  });

  test("is not another back end at the same address: nothing is touched, until the run is forgotten", async () => {
    const { id } = await up(memoryEnvironment());
    world.backend.id = "memory-2";
    for (const options of [{}, { discard: true }])
      await expect(finishRun(await openRun(id), DESTROYED, options)).rejects.toThrow(/memory-1.*memory-2.*--forget/s);
    await expect((await openRun(id)).target()).rejects.toThrow("lives on");
    expect(readRecords([])).toMatchObject([{ stage: "live" }]);

    await finishRun(await openRun(id), DESTROYED, { forget: true });
    expect(readRecords([])).toMatchObject([{ stage: "ended", isDiscarded: true }]);
    expect(firstService().life.signal.aborted).toBe(false);
  });

  test("is unknown to the first release's record, whose run is still not destroyed from elsewhere", async () => {
    const { id, record } = await up(memoryEnvironment());
    saveRecord({ ...record, places: undefined, sandboxes: undefined });
    const first = world.backend;
    world.backend = new MemoryBackend("memory-2", "memory://two");
    await expect(finishRun(await openRun(id), DESTROYED)).rejects.toThrow("box-0 vanished");
    expect(first.sandboxes).toHaveLength(1);

    world.backend = first;
    await finishRun(await openRun(id), DESTROYED);
    expect(manifestIn(record.folder)).toMatchObject({ discarded: false, snapshots: [{ label: "final" }] });
    expect(manifestIn(record.folder).vanished).toBeUndefined();
  });

  test("that has lost a sandbox saves the others, and is not called saved", async () => {
    const run = await up(memoryEnvironment({ count: 2 }));
    world.backend.remove(world.backend.sandboxes.slice(1));
    await expect(finishRun(run, DESTROYED)).rejects.toThrow(/box-1 vanished.*--discard/s);
    expect(existsSync(join(run.record.folder, "snapshots/final/box-0"))).toBe(true);

    await finishRun(run, DESTROYED, { discard: true });
    expect(manifestIn(run.record.folder)).toMatchObject({
      vanished: ["box-1"],
      discarded: true,
      verdict: { status: "unproven" },
    });
  });

  test("names a sample whose sandbox went while it was at work, and not one that had ended", async () => {
    const run = await up(memoryEnvironment({ count: 0 }));
    const entry = (kind: string, id: string) => ({ kind, sandbox: `box-${id}`, sample: { id, uuid: id } });
    const journal = [entry("guarded", "done"), entry("guarded", "busy"), entry("ended", "done")];
    appendLines(join(run.record.folder, "samples.jsonl"), journal);

    await finishRun(run, DESTROYED);
    expect(world.said).toContain("warning: box-busy vanished with no last snapshot.");
    expect(manifestIn(run.record.folder)).toMatchObject({ vanished: ["box-busy"], verdict: { status: "unproven" } });
    expect(manifestIn(run.record.folder).verdict.missing).toContainEqual(
      expect.objectContaining({ kind: "snapshot", sandbox: "box-busy" }),
    );
  });
});

test("of two runs that start together with one folder, one is refused", async () => {
  const out = join(scratch(), "same");
  const results = await Promise.allSettled([up(memoryEnvironment(), out), up(memoryEnvironment(), out)]);
  expect(results.flatMap((result) => (result.status === "rejected" ? result.reason.message : []))).toEqual([
    expect.stringContaining("not an empty folder"),
  ]);
  expect(readRecords([])).toHaveLength(1);
  expect(world.backend.sandboxes).toHaveLength(1);
});

test("a folder that is in use is refused, and left as it is", async () => {
  const out = scratch({ "notes.txt": "mine" });
  await expect(up(memoryEnvironment(), out)).rejects.toThrow("not an empty folder");
  expect(readdirSync(out)).toEqual(["notes.txt"]);
});
