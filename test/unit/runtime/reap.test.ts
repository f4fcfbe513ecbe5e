import "../../support/memory-runs.js";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readAudit } from "../../../runtime/evidence/audit-result.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { up } from "../../../runtime/life-cycle/life-cycle.js";
import { REAP_STAMP, reap } from "../../../runtime/life-cycle/reap.js";
import { findRuns, openRun } from "../../../runtime/runs/find-runs.js";
import { saveRecord } from "../../../runtime/runs/run-record.js";
import { holderOf } from "../../../runtime/system/holder.js";
import { homePath } from "../../../runtime/system/home.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

const DESTROYED = { kind: "destroyed", message: "destroyed on request" } as const;
const ago = (minutes: number) => new Date(Date.now() - minutes * 60_000).toISOString();
const DEAD = holderOf().replace(/[^.]+$/, "1");
const recordFile = (id: string) => homePath("records", `${id}.json`);

async function runWith(ownership: object, changes = {}) {
  const { record } = await up(memoryEnvironment());
  saveRecord({ ...record, ...changes, ownership: { ...record.ownership, ...ownership } });
  return { id: record.ownership.run, folder: record.folder };
}

test.each([
  ["an `up` within its limit", {}, {}, undefined],
  ["an `up` past its limit", { expires: ago(1) }, {}, "expired"],
  ["a live `run` within its grace", { expires: ago(1), holder: holderOf() }, {}, undefined],
  ["a live `run` past its grace", { expires: ago(16), holder: holderOf() }, {}, "expired"],
  ["a `run` that died as it started", { holder: DEAD }, { stage: "starting" }, "orphaned"],
  ["an `up` that died as it started", {}, { stage: "starting", starter: DEAD }, "orphaned"],
  ["a `run` that died in its workload", { holder: DEAD }, {}, "orphaned"],
  ["a `run` that died after a failed snapshot", { holder: DEAD }, { stage: "kept" }, "orphaned"],
  ["a destroy that died", {}, { stage: "saved" }, "unfinished"],
])("reap, for %s", async (_, ownership, changes, reason) => {
  const { id, folder } = await runWith(ownership, changes);
  const expected = reason ? [{ run: id, reason, folder, error: undefined }] : [];
  expect((await reap({ dryRun: true })).reaped).toEqual(expected);
  expect(world.backend.sandboxes).toHaveLength(1);

  await Promise.all([reap({}), reap({})]);
  expect(world.backend.sandboxes).toHaveLength(reason ? 0 : 1);
  expect(await reap({})).toEqual({ reaped: [], warnings: [] });
  if (!reason) return;
  expect(manifestIn(folder)).toMatchObject({ outcome: { kind: "reaped" }, verdict: { status: "unproven" } });
  expect(manifestIn(folder).snapshots).toHaveLength(reason === "unfinished" ? 0 : 1);
});

test("reap reports a default daemon that it cannot search, and stamps only a clean pass", async () => {
  world.backend.failures.listRuns = new Error("permission denied");
  expect((await reap({})).warnings).toEqual(["permission denied"]);
  world.backend.failures = { snapshot: new Error("no room") };
  await runWith({ expires: ago(1) });
  expect((await reap({})).reaped).toMatchObject([{ error: expect.stringContaining("no room") }]);
  expect(existsSync(homePath(REAP_STAMP))).toBe(false);

  world.backend.failures = {};
  await reap({});
  expect(existsSync(homePath(REAP_STAMP))).toBe(true);
});

test("labels that are bad, or of a newer format, are named, left alone, and hide no other run", async () => {
  const runs = [await runWith({}), await runWith({}), await runWith({})];
  rmSync(homePath("records"), { recursive: true });
  const [bad, newer, good] = world.backend.sandboxes;
  bad.labels["sandfleet.profile"] = "banana";
  newer.labels["sandfleet.format"] = "2";
  for (const { labels } of [bad, newer, good]) labels["sandfleet.expires"] = ago(1);

  expect(await reap({})).toMatchObject({
    reaped: [{ run: runs[2].id, error: undefined }],
    warnings: [expect.stringContaining(runs[0].id), expect.stringMatching(`${runs[1].id}.*newer than this release`)],
  });
  expect(world.backend.sandboxes).toEqual([bad, newer]);
});

test.each([
  ["cut off", (text: string) => text.slice(0, 100)],
  ["empty", () => ""],
  ["null", () => "null"],
  ["only a version", () => '{"version":1}'],
  ["without its profile", (text: string) => text.replace('"profile"', '"other"')],
  ["with a number for its time", (text: string) => text.replace(/"created": ".*"/, '"created": 1')],
])("a record that is %s is named, harms no other run, and does not keep its own from ending", async (_, damage) => {
  const damaged = await runWith({});
  const other = await runWith({ expires: ago(1) });
  writeFileSync(recordFile(damaged.id), damage(readFileSync(recordFile(damaged.id), "utf8")));

  expect(await reap({})).toMatchObject({
    reaped: [{ run: other.id, error: undefined }],
    warnings: [expect.stringContaining(recordFile(damaged.id))],
  });
  await finishRun(await openRun(damaged.id), DESTROYED);
  expect(manifestIn(damaged.folder).snapshots).toHaveLength(1);
  expect(await findRuns()).toEqual({ records: [], warnings: [] });
});

test("a record of a newer format is refused, and not overwritten", async () => {
  const { id } = await runWith({}, { version: 2 });
  await expect(openRun(id)).rejects.toThrow("Upgrade sandfleet");
  world.backend.sandboxes[0].labels["sandfleet.expires"] = ago(1);
  await reap({});
  expect(world.backend.sandboxes).toHaveLength(1);
  expect(JSON.parse(readFileSync(recordFile(id), "utf8")).version).toBe(2);
});

test.each([
  ['{"formatVersion":2,"logs":[],"findings":[]}', "format 2 is newer than this release"],
  ['{"formatVersion":1,"lo', "the audit is damaged"],
])("the audit %s is refused, and does not keep the run from ending", async (text, message) => {
  const { id, folder } = await runWith({});
  writeFileSync(join(folder, "audit.json"), text);
  expect(() => readAudit(folder)).toThrow(message);
  await finishRun(await openRun(id), DESTROYED);
  expect(world.said).toContain(message);
  expect(manifestIn(folder)).toMatchObject({ stage: "ended", verdict: { status: "unproven" } });
});
