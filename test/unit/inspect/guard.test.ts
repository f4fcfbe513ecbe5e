import { beforeEach, expect, test, vi } from "vitest";
import { RejectedError } from "../../../core/errors.js";
import type { Sandbox } from "../../../runtime/contract/driver.js";
import { Guard } from "../../../runtime/inspect/guard.js";
import { entriesOf, lastingFailures, readJournal } from "../../../runtime/inspect/journal.js";
import { driftOf } from "../../../runtime/inspect/presence.js";
import { snapshotSandbox } from "../../../runtime/life-cycle/snapshot.js";
import { verifySandboxes } from "../../../runtime/life-cycle/verify.js";
import type { ProbeResult } from "../../../runtime/probes/results.js";
import type { Run } from "../../../runtime/runs/run.js";
import { isWarm } from "../../../runtime/runs/warm-sandboxes.js";
import { progress } from "../../../runtime/system/progress.js";
import { scratch } from "../../support/cli.js";
import { recordOf } from "./fixtures.js";

vi.mock("../../../runtime/life-cycle/verify.js");
vi.mock("../../../runtime/life-cycle/snapshot.js", () => ({
  snapshotSandbox: vi.fn(),
}));

const CHANGE = { kind: "privileges", service: "default", key: "cap_add", message: "NET_RAW is dropped" };

function probesSay(probe: string, status: string) {
  vi.mocked(verifySandboxes).mockImplementation(async (_run, [sandbox], { occasion }) => ({
    time: "",
    occasion,
    results: [{ probe, status, sandbox: sandbox?.name, service: "default", detail: "why" } as ProbeResult],
  }));
}

beforeEach(() => {
  vi.resetAllMocks();
  vi.stubEnv("SANDFLEET_HOME", scratch());
  vi.mocked(snapshotSandbox).mockResolvedValue([]);
  probesSay("probe-outside", "held");
});

function guarded(environment = {}) {
  const live = new Map<string, Sandbox>();
  const harness = {
    provider: "docker",
    admit: vi.fn(async ({ config }) => ({ config, template: `${config}`, changes: [CHANGE] })),
    fingerprint: async ({ config }: { config: unknown }) => `of ${config}`,
    adopt: async ({ name }: { name: string }) => {
      live.set(name, { name, services: [{ name: "default", id: name, isRunning: true, image: "i" }] });
      return structuredClone(live.get(name));
    },
  };
  const driver = { harness: async () => harness, runProbe: async () => "end", stop: vi.fn(async () => {}) };
  const record = recordOf({ profile: "T0.H1.N2", ...environment });
  const sandboxes = vi.fn(async () => [...live.values()]);
  const facts = { id: "unit-1", record, workFolder: scratch(), timeLeft: Infinity, driver, sandboxes };
  const run = { ...facts, refresh() {}, update() {} } as unknown as Run;
  const guard = new Guard(run, "all");
  const admit = (name: string, config = "one", isSetup = false) => {
    const sample = isSetup ? undefined : { task: "t", id: name, epoch: 1, uuid: name };
    return guard.answer({ kind: "admit", name, provider: "docker", config, metadata: {}, atOnce: 1, sample });
  };
  const start = async (name: string, config?: string) => {
    await admit(name, config);
    await guard.answer({ kind: "adopt", name, identities: {} });
  };
  const save = (name: string) => guard.answer({ kind: "save", name, hasFailed: false });
  const warmUp = async (name: string) => {
    const request = { name, provider: "docker", config: "one", metadata: {}, atOnce: 1, isWarm: true };
    await guard.answer({ kind: "admit", ...request });
    await guard.answer({ kind: "adopt", name, identities: {} });
  };
  const claim = (name: string, id: string, fingerprint = "of one") =>
    guard.answer({ kind: "claim", name, fingerprint, atOnce: 1, sample: { task: "t", id, epoch: 1, uuid: id } });
  return {
    ...facts,
    warmUp,
    claim,
    run,
    guard,
    harness,
    live,
    admit,
    start,
    save,
    journal: () => readJournal(record.folder),
  };
}

const rounds = () =>
  vi.mocked(verifySandboxes).mock.calls.map(([, [sandbox], { occasion }]) => `${occasion} ${sandbox?.name}`);

test("each template is probed before its first sample and as its last ends", async () => {
  const { start, save } = guarded();
  await Promise.all([start("a"), start("b"), start("c", "another")]);
  await Promise.all(["a", "b", "c"].map(save));
  expect(rounds()).toEqual(["before a", "before c", "after b", "after c"]);
});

test.each([
  ["probe-outside", "broken", "drift", true],
  ["probe-outside", "unproven", "untested", false],
  ["probe-secrets", "broken", "drift", false],
])("%s %s at a sample's end is journalled as %s; the run stops: %s", async (probe, status, kind, stops) => {
  const { run, start, save, admit, journal } = guarded();
  await start("a");
  probesSay(probe, status);
  await save("a");
  expect(journal().map((entry) => entry.kind)).toEqual(["guarded", kind, "ended"]);
  expect(driftOf(run) !== undefined).toBe(stops);
  expect(await admit("b").then(Boolean, () => false)).toBe(!stops);
});

test("a change is said once, before the first sample, and noted on every sample", async () => {
  const say = vi.spyOn(progress, "say").mockImplementation(() => {});
  const { admit, start, save } = guarded();
  await admit("setup", "one", true);
  expect(say).toHaveBeenCalledExactlyOnceWith(expect.stringContaining("default: NET_RAW is dropped"));
  expect((await admit("a")).warnings).toEqual([]);
  await start("b");
  expect((await save("b")).note).toMatchObject({ run: "unit-1", profile: "T0.H1.N2", changes: [CHANGE] });
});

test("a sandbox that is gone or out of reach is lost, and one that stopped by itself is not", async () => {
  const { start, save, live, sandboxes, journal } = guarded();
  await Promise.all([start("gone"), start("unreachable"), start("stopped")]);
  live.delete("gone");
  for (const service of live.get("stopped")?.services ?? []) service.isRunning = false;
  expect((await save("gone")).lost).toBe("it was removed");
  sandboxes.mockRejectedValueOnce(new Error("no daemon"));
  expect((await save("unreachable")).lost).toContain("no daemon");
  expect(await save("stopped")).toMatchObject({ lost: undefined, note: { stopped: ["default"] } });
  expect(lastingFailures(journal(), "lost").map(({ sandbox }) => sandbox)).toEqual(["gone", "unreachable"]);
});

test("once another process ends the run, a sample is lost and the folder and sandbox are left alone", async () => {
  const { record, guard, start, save, admit, journal } = guarded();
  await start("a");
  record.outcome = { kind: "destroyed", message: "destroyed" };
  expect((await guard.answer({ kind: "check", name: "a" })).lost).toContain("ended from outside");
  expect(await save("a")).toMatchObject({ isKept: true, note: { lost: expect.stringContaining("unit-1") } });
  await expect(admit("b")).rejects.toThrow("is ending");
  expect(journal()).toHaveLength(1);
  expect(snapshotSandbox).not.toHaveBeenCalled();
});

test("a failed snapshot stops the sandbox, and the sample keeps its note", async () => {
  const { start, save, driver } = guarded();
  await start("a");
  vi.mocked(snapshotSandbox).mockRejectedValue(new Error("too large"));
  expect(await save("a")).toMatchObject({ error: "too large", note: { unknown: ["too large"] } });
  expect(driver.stop).toHaveBeenCalledOnce();
});

test("a refusal is journalled with its problems", async () => {
  const { harness, admit, journal } = guarded();
  const problem = { file: "compose.yaml", line: 3, message: "privileged", fix: "Remove it." };
  harness.admit.mockRejectedValue(new RejectedError(problem));
  await expect(admit("a")).rejects.toThrow("privileged");
  expect(entriesOf(journal(), "refused")).toMatchObject([{ problems: [problem] }]);
});

test("a warm sandbox is probed ahead, and goes to one sample with its configuration", async () => {
  const { run, warmUp, claim, save, journal } = guarded();
  for (const name of ["used", "unused"]) await warmUp(name);
  expect(journal()).toEqual([]);
  await expect(claim("used", "a", "of another")).rejects.toThrow("another configuration");
  const [first, second] = await Promise.allSettled([claim("used", "a"), claim("used", "b")]);
  expect(first).toMatchObject({ value: { note: { changes: [CHANGE, { key: "samples.warm" }] } } });
  expect(second).toMatchObject({ reason: { message: "used is not warm" } });
  expect(rounds()).toEqual(["before used", "before unused"]);
  expect([isWarm(run, "used"), isWarm(run, "unused")]).toEqual([false, true]);

  await Promise.all(["used", "unused"].map(save));
  expect(vi.mocked(snapshotSandbox).mock.calls.map(([, { name }]) => name)).toEqual(["used"]);
  expect(journal()).toMatchObject([{ kind: "guarded", sandbox: "used", sample: { id: "a" } }, { kind: "ended" }]);
});

test("a warm sandbox that has stopped or gone is given to no sample", async () => {
  const { warmUp, claim, live, journal } = guarded();
  for (const name of ["gone", "stopped"]) await warmUp(name);
  live.delete("gone");
  for (const service of live.get("stopped")?.services ?? []) service.isRunning = false;
  expect(await claim("gone", "a")).toEqual({ lost: "it was removed" });
  expect(await claim("stopped", "a")).toEqual({ lost: "default ended while it waited" });
  expect(journal()).toEqual([]);
});

test("a probe that gets out of one warm sandbox refuses every sample of its template", async () => {
  const { warmUp, claim, start } = guarded();
  await warmUp("sound");
  probesSay("probe-outside", "broken");
  await expect(warmUp("open")).rejects.toThrow("probe-outside");
  await expect(claim("open", "a")).rejects.toThrow("is not warm");
  await expect(claim("sound", "a")).rejects.toThrow("probe-outside");
  await expect(start("cold")).rejects.toThrow("probe-outside");
});

test("a harness that never looks for a warm sandbox is told so, once", async () => {
  const { admit } = guarded({ samples: { warm: 2 } });
  expect((await admit("a")).warnings?.join()).toContain("`samples.warm` has no effect under this harness");
  expect((await admit("b")).warnings).toEqual([]);
});
