import "../../support/memory-runs.js";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { collectBlocked, withProbeSetApart } from "../../../runtime/evidence/blocked-collector.js";
import { checkEvidence } from "../../../runtime/evidence/manifest.js";
import { execInRun } from "../../../runtime/life-cycle/exec.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { runInside, up } from "../../../runtime/life-cycle/life-cycle.js";
import { Monitor } from "../../../runtime/life-cycle/tripwires/monitor.js";
import { notificationsDone } from "../../../runtime/life-cycle/tripwires/notify.js";
import { verifyRun } from "../../../runtime/life-cycle/verify.js";
import type { Run } from "../../../runtime/runs/run.js";
import { readRecords } from "../../../runtime/runs/run-record.js";
import { Collector } from "../../../runtime/system/collector.js";
import { readLines } from "../../../runtime/system/json-lines.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

const N1 = { profile: "T0.H1.N1", allow: ["ok.test"] };
const PAGE = { notify: ["sh", "-c", "cat >>pages.jsonl"] };
const DESTROYED = { kind: "destroyed", message: "destroyed on request" } as const;

const wire = (on: string, action: string) => ({ tripwires: [{ on, action }] });
const lookup = (name: string) => ({ time: new Date().toISOString(), kind: "dns" as const, name });
const incidents = ({ record }: Run) => readLines(join(record.folder, "incidents.jsonl"));
const pagesBeside = (file: string) => readLines(join(dirname(file), "pages.jsonl"));
const running = () => world.backend.sandboxes.map(({ services }) => !services[0].life.signal.aborted);
const look = (run: Run) => new Monitor(run).lookOnce();

describe("a wire on refusals", () => {
  test("ends a plain run with stop-run, and its evidence has the sandbox's text as text", async () => {
    const file = memoryEnvironment({ ...N1, ...wire("refused", "stop-run"), ...PAGE, count: 2 });
    world.onCreated = ([, second]) => second.requests.push(lookup("<b>.test"));
    const { run, outcome } = await runInside(file, ["sleep", "infinity"]);
    expect(outcome).toMatchObject({ kind: "tripped", status: 125, message: expect.stringContaining("box-1") });
    expect(pagesBeside(file)).toMatchObject([{ run: run.id, action: "stop-run", name: "<b>.test" }]);
    expect(manifestIn(run.record.folder).snapshots).toHaveLength(2);
    const report = readFileSync(join(run.record.folder, "report.html"), "utf8");
    expect(report).toContain("tripwire (stop-run): box-1 was refused &#60;b&#62;.test");
    expect(report).not.toContain("<b>");
  });

  test("trips once however many processes look, and a flood of names is bounded", async () => {
    const run = await up(memoryEnvironment({ ...N1, ...wire("refused", "log") }));
    expect(world.said).toContain("its tripwires are not armed");
    const { requests } = world.backend.sandboxes[0];
    const siteIsDown = { ...lookup("ok.test"), kind: "connection" as const, verdict: "unreachable" };
    requests.push(lookup("ok.test"), siteIsDown, lookup("a.test"), lookup("a.test"));
    await Promise.all([look(run), look(run)]);
    expect(incidents(run)).toMatchObject([{ kind: "tripped", action: "log", name: "a.test" }]);
    requests.push(...Array.from({ length: 500 }, (_, index) => lookup(`${index}.test`)));
    await look(run);
    expect([incidents(run).length, running()]).toEqual([20, [true]]);
  });

  test("acts at the next `exec` on what happened unwatched, and `destroy` still tells of it", async () => {
    const file = memoryEnvironment({ ...N1, ...wire("refused", "stop-sample"), ...PAGE, count: 2 });
    const run = await up(file);
    for (const { requests } of world.backend.sandboxes) requests.push(lookup("a.test"));
    const streams = { stdout: new Collector(0), stderr: new Collector(0) };
    await expect(execInRun(run, ["true"], {}, streams)).rejects.toThrow(/box-0 was stopped by the tripwire/);
    expect(running()).toEqual([false, true]);
    await finishRun(run, DESTROYED);
    expect(
      pagesBeside(file)
        .map(({ sandbox, action }) => `${sandbox} ${action}`)
        .sort(),
    ).toEqual(["box-0 stop-sample", "box-1 log"]);
    expect(await checkEvidence(run.record.folder)).toMatchObject({ intact: true });
  });

  test("says so when it cannot see, or cannot stop", async () => {
    const run = await up(memoryEnvironment({ ...N1, ...wire("refused", "stop-sample") }));
    world.backend.failures.egressLog = new Error("no log");
    await look(run);
    world.backend.failures = { stop: new Error("no answer") };
    world.backend.sandboxes[0].requests.push(lookup("a.test"));
    await look(run);
    expect(incidents(run).map(({ kind }) => kind)).toEqual(["unwatched", "tripped", "stop-failed"]);
    expect(world.said).toMatch(/cannot be watched: no log.*may still be running: box-0: no answer/s);
  });
});

test("a wire on limits stops the sandbox that ran out of memory", async () => {
  const run = await up(memoryEnvironment({ ...wire("limit", "stop-sample"), count: 2 }));
  world.backend.sandboxes[1].services[0].isOutOfMemory = true;
  await look(run);
  expect(running()).toEqual([true, false]);
  expect(incidents(run)).toMatchObject([{ kind: "limit" }, { kind: "tripped", limit: "memory", sandbox: "box-1" }]);
});

test("no disk is measured without a limit, and a full quota stops nothing", async () => {
  const run = await up(memoryEnvironment());
  const diskUse = vi.fn(async () => ({ bytes: 100, isFull: true }));
  run.driver.diskUse = diskUse;
  await look(run);
  expect(diskUse).not.toHaveBeenCalled();
  const sandboxes = await run.sandboxes();
  sandboxes[0].services[0].diskBytes = 100;
  await new Monitor(run).lookOnce(sandboxes);
  expect([incidents(run), running()]).toMatchObject([[{ kind: "limit", limit: "disk" }], [true]]);
});

describe("a wire on drift", () => {
  test("cannot keep a run going", async () => {
    const file = memoryEnvironment({ ...wire("drift", "log"), ...PAGE, verify: { every: "1s" } });
    const ending = runInside(file, ["sleep", "infinity"]).catch((error) => error);
    await expect.poll(() => readRecords([])[0]?.stage, { timeout: 50_000 }).toBe("live");
    world.backend.sandboxes[0].services[0].isOpen = true;
    expect((await ending).message).toContain("the boundary drifted");
    expect(pagesBeside(file)).toMatchObject([{ on: "drift", action: "stop-run" }]);
  });

  test("acts on `verify` after `up`", async () => {
    const run = await up(memoryEnvironment({ ...wire("drift", "stop-sample"), count: 2 }));
    world.backend.sandboxes[0].services[0].isOpen = true;
    await verifyRun(run);
    expect(running()).toEqual([false, true]);
  });
});

describe("notify", () => {
  test("that is missing is refused before anything exists", async () => {
    const file = memoryEnvironment({ ...wire("limit", "log"), notify: ["./page-me"] });
    await expect(up(file)).rejects.toThrow(/env\.yaml:\d+.*page-me is not a program/);
    expect(readRecords([])).toEqual([]);
  });

  test("that hangs holds up neither the stop nor the destroy, and is in the sealed evidence", async () => {
    const file = memoryEnvironment({ ...N1, ...wire("refused", "stop-run"), notify: ["sh", "-c", "sleep 600; true"] });
    world.onCreated = ([first]) => first.requests.push(lookup("a.test"));
    let saidAtDestroy = "";
    world.onDestroy = () => (saidAtDestroy = world.said);
    const { run } = await runInside(file, ["sleep", "infinity"]);
    expect(saidAtDestroy).toContain("tripwire (stop-run)");
    expect(saidAtDestroy).not.toContain("notify failed");
    expect(incidents(run).at(-1)).toMatchObject({ message: "notify failed: it did not finish in 10 s" });
    expect(await checkEvidence(run.record.folder)).toMatchObject({ intact: true });
  });

  test("of someone else's run is not run", async () => {
    const file = memoryEnvironment({ ...N1, ...wire("refused", "log"), ...PAGE });
    const run = await up(file);
    run.update({ isForeign: true });
    world.backend.sandboxes[0].requests.push(lookup("a.test"));
    await look(run);
    await notificationsDone(run);
    expect([pagesBeside(file), incidents(run).at(-1).kind]).toEqual([[], "notify-failed"]);
  });
});

test("a probe's attempts are not the sandbox's, even if the counters could not be read as it ended", async () => {
  const run = await up(memoryEnvironment());
  const [sandbox] = await run.sandboxes();
  const aimed = { id: "a", verdict: "closed-address" as const, address: "192.0.2.1", port: 80, count: 1 };
  const other = { ...aimed, id: "b", port: 81, count: 0 };
  const read = vi.fn(async () => ({ counts: [aimed, other] }));
  run.driver.blockedAttempts = read;
  await withProbeSetApart(run, sandbox, [aimed], async () => {
    aimed.count += 10;
    other.count += 2;
    await collectBlocked(run, sandbox);
    aimed.count += 10;
    read.mockRejectedValueOnce(new Error("no answer"));
  });
  await collectBlocked(run, sandbox);
  aimed.count += 3;
  await collectBlocked(run, sandbox);
  const lines = readLines(join(run.record.folder, "blocked.jsonl"));
  expect(lines.map(({ port, count }) => `${port}: ${count}`)).toEqual(["80: 1", "81: 2", "80: 3"]);
});
