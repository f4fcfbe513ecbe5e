import "../../support/memory-runs.js";
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { checkEvidence, sha256 } from "../../../runtime/evidence/manifest.js";
import { finishRun } from "../../../runtime/life-cycle/finish.js";
import { runInside, up } from "../../../runtime/life-cycle/life-cycle.js";
import { reap } from "../../../runtime/life-cycle/reap.js";
import { stopEveryRun, stopRun } from "../../../runtime/life-cycle/stop.js";
import { runTable } from "../../../runtime/life-cycle/summaries.js";
import { eventLine, watchRuns } from "../../../runtime/life-cycle/watch.js";
import { readRecords, saveRecord } from "../../../runtime/runs/run-record.js";
import { holderOf } from "../../../runtime/system/holder.js";
import { homePath, writeJson } from "../../../runtime/system/home.js";
import { appendLines } from "../../../runtime/system/json-lines.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { manifestIn, memoryEnvironment, world } from "../../support/memory-runs.js";

const DESTROYED = { kind: "destroyed", message: "destroyed on request" } as const;
const anyRuns = () => world.backend.sandboxes.some(({ services }) => services.some(({ life }) => !life.signal.aborted));

describe("stop", () => {
  test("--all freezes every run before it destroys any, one with no record too", async () => {
    const runs = [await up(memoryEnvironment({ count: 2 })), await up(memoryEnvironment())];
    rmSync(homePath("records", `${runs[1].id}.json`));
    const ranAtDestroy: boolean[] = [];
    world.onDestroy = () => ranAtDestroy.push(anyRuns());

    expect(await stopEveryRun({})).toMatchObject({
      stopped: [
        { run: runs[0].id, state: "ended", frozen: ["box-0", "box-1"], error: undefined },
        { run: runs[1].id, state: "ended", frozen: ["box-0"], error: undefined },
      ],
      warnings: [],
    });
    expect([ranAtDestroy, world.backend.sandboxes]).toEqual([[false], []]);
    expect(manifestIn(runs[0].record.folder)).toMatchObject({ outcome: { kind: "stopped" }, snapshots: [{}, {}] });
  });

  test("--keep outlasts the run's own process and its death, until the time limit", async () => {
    const ending = runInside(memoryEnvironment(), ["sleep", "infinity"]).catch((error) => error);
    await expect.poll(() => readRecords([])[0]?.stage, { timeout: 50_000 }).toBe("live");
    const { run, folder, state } = await stopRun(readRecords([])[0].ownership.run, { keep: true });
    await ending;
    expect([state, anyRuns(), world.backend.sandboxes.length]).toEqual(["kept", false, 1]);
    expect(await checkEvidence(folder)).toMatchObject({ intact: true });
    const [record] = readRecords([]);
    expect(runTable([record])).toContain("frozen");

    const ownership = { ...record.ownership, holder: holderOf().replace(/[^.]+$/, "1") };
    saveRecord({ ...record, ownership });
    expect((await reap({})).reaped).toEqual([]);
    saveRecord({ ...record, ownership: { ...ownership, expires: "2000-01-01T00:00:00Z" } });
    expect((await reap({})).reaped).toMatchObject([{ run, reason: "expired", error: undefined }]);
    expect(manifestIn(folder)).toMatchObject({ stage: "ended", outcome: { kind: "stopped" }, snapshots: [{}] });
  });

  test("names a sandbox that it could not freeze", async () => {
    const { id } = await up(memoryEnvironment());
    world.backend.failures.stop = new Error("no answer");
    expect(await stopRun(id, { keep: true })).toMatchObject({ frozen: [], failures: ["box-0: no answer"] });
    expect(world.said).toContain("may still be running");
  });

  test.each([[[]], [["a-run", "--all"]]])("%j is refused", async (args) => {
    expect(await sandfleet(["stop", ...args])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("either"),
    });
  });
});

test("watch tells each event once, keeps a sandbox's text inert, and ends with the run; ls counts samples", async () => {
  const run = await up(memoryEnvironment({ profile: "T0.H1.N1", allow: ["ok.test"] }));
  const time = new Date().toISOString();
  const entry = (kind: string, id: string, more = {}) => ({
    time,
    kind,
    sandbox: id,
    sample: { id, uuid: id },
    ...more,
  });
  const journal = join(run.record.folder, "samples.jsonl");
  appendLines(journal, [
    ...["a", "b", "c"].map((id) => entry("guarded", id)),
    entry("ended", "a", { note: { limits: [{ kind: "memory" }] } }),
    entry("lost", "b", { message: "it was removed" }),
    entry("ended", "b"),
  ]);
  expect(runTable([run.record])).toContain("1 running, 1 done, 1 failed");
  world.backend.sandboxes[0].requests.push(
    ...["ok.test", "\u001b[2J.test"].map((name) => ({ time, kind: "dns", name })),
  );

  const lines: string[] = [];
  let last = "";
  for await (const { events, overview } of watchRuns(run.id, AbortSignal.timeout(50_000))) {
    lines.push(...events.map(eventLine));
    last = overview;
    if (events.some(({ kind }) => kind === "refused")) await finishRun(run, DESTROYED);
  }
  const times = (text: string) => lines.filter((line) => line.includes(text)).length;
  expect(
    ["started", "hit its limit on memory", "sample b lost", "was refused \\u{1b}[2j.test", "probes ("].map(times),
  ).toEqual([3, 1, 1, 1, 2]);
  expect(lines.at(-1)).toContain("ended: destroyed on request. Verdict: unproven");
  expect(lines.join()).not.toContain("\u001b");
  expect(last.split("\n")[1].split(/ {2,}/)).toEqual([run.id, "ended", "1", "1", "1", "1", "1", "0", "2 held"]);
});

test("a signed folder passes, and fails once it, its log, its manifest or its signer is another", async () => {
  const files = scratch({ "run.eval": "scores" });
  const log = join(files, "run.eval");
  const [key, stranger, signers] = ["key", "stranger", "signers"].map((name) => join(files, name));
  for (const file of [key, stranger]) await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
  writeFileSync(signers, `qa@example.org ${readFileSync(`${key}.pub`, "utf8")}`);
  const run = await up(memoryEnvironment());
  const { folder } = run.record;
  const logs = [{ file: log, sha256: sha256("scores"), samples: [], findings: [] }];
  writeJson(join(folder, "audit.json"), { formatVersion: 1, time: "", logs, findings: [] });
  await finishRun(run, DESTROYED);

  const evidence = async (...flags: string[]) => {
    const { exitCode, stdout, stderr } = await sandfleet(["evidence", folder, ...flags]);
    return `${exitCode} ${stdout}${stderr}`;
  };
  const check = () => evidence("--signers", signers);
  const whileChanged = async (file: string, change: (text: string) => string, work = check) => {
    const original = readFileSync(file, "utf8");
    writeFileSync(file, change(original));
    return work().finally(() => writeFileSync(file, original));
  };

  expect(await check()).toMatch(/^1 .*not signed/s);
  expect(await evidence("--sign", signers)).toMatch(/^2 .*could not sign/s);
  expect(await evidence("--sign", stranger)).toMatch(/^0 /);
  expect(await check()).toMatch(/^1 .*nobody in/s);
  expect(await evidence("--sign", key)).toMatch(/^0 /);
  expect(await check()).toMatch(/^0 .*signed by qa@example\.org.*matches .*run\.eval/s);
  expect(JSON.parse(readFileSync(join(folder, "statement.json"), "utf8"))).toMatchObject({
    _type: "https://in-toto.io/Statement/v1",
    subject: [{ name: "manifest.json" }, { name: log, digest: { sha256: sha256("scores") } }],
  });

  const more = (text: string) => `${text} `;
  expect(await whileChanged(log, more)).toMatch(/^1 .*is not the log that/s);
  expect(await whileChanged(join(folder, "statement.json"), more)).toMatch(/^1 .*nobody in/s);
  expect(await whileChanged(join(folder, "probes.jsonl"), more)).toMatch(/^1 changed +probes\.jsonl/);
  expect(await whileChanged(join(folder, "probes.jsonl"), more, () => evidence("--sign", key))).toMatch(/^2 /);

  appendFileSync(join(folder, "manifest.json"), " ");
  const digest = sha256(readFileSync(join(folder, "manifest.json"), "utf8"));
  writeFileSync(join(folder, "manifest.sha256"), `${digest}  manifest.json\n`);
  expect(await check()).toMatch(/^1 .*files match.*signed another manifest/s);
}, 180_000);
