/** Ends the runs that nobody else will: those past their time limit, and those whose process is dead. */
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../core/environment/environment.js";
import { messageOf } from "../../core/errors.js";
import { collectEgress } from "../evidence/egress-collector.js";
import { checkEvidence, sealedVerdict } from "../evidence/manifest.js";
import { sealRun } from "../evidence/seal.js";
import { findRuns } from "../runs/find-runs.js";
import { Run } from "../runs/run.js";
import { isOrphaned, type RunRecord, readRecords, saveRecord } from "../runs/run-record.js";
import { isAliveHere } from "../system/holder.js";
import { homePath, writeWhole } from "../system/home.js";
import { finishRun } from "./finish.js";

/** A run's own process enforces its time limit, and then needs a while for the snapshot and the destroy. */
const GRACE_MS = 15 * 60_000;

export const REAP_STAMP = "last-reap";

export interface Reaped {
  run: string;
  reason: "expired" | "orphaned" | "unfinished" | "leftovers" | "snapshots-expired";
  folder: string;
  /** Why it could not be done. */
  error?: string;
}

export function reasonToReap(record: RunRecord, now = Date.now()): Reaped["reason"] | undefined {
  const { stage, ownership } = record;
  if (stage === "ended") return "leftovers";
  if (isOrphaned(record) && !record.isFrozen) return "orphaned";
  const overdue = now - Date.parse(ownership.expires ?? "");
  const mayEndItself = ownership.holder !== undefined && (isAliveHere(ownership.holder) || record.isForeign);
  if (overdue > (mayEndItself ? GRACE_MS : 0)) return "expired";
  // Someone asked for its end, and the snapshot is safe. If they are still at it, the run's lock makes this wait.
  return stage === "saved" && !mayEndItself ? "unfinished" : undefined;
}

function hasExpiredSnapshots({ stage, ended, environment, folder, snapshotsDeleted }: RunRecord): boolean {
  const deadline = Date.parse(ended ?? "") + (environment.snapshot.retainSeconds ?? Number.NaN) * 1000;
  return (
    stage === "ended" &&
    snapshotsDeleted === undefined &&
    deadline < Date.now() &&
    existsSync(join(folder, "snapshots"))
  );
}

/** Only from a folder that is still this run's and still intact, since the manifest is then written anew. */
async function deleteSnapshots(record: RunRecord): Promise<void> {
  const { run, intact } = await checkEvidence(record.folder);
  if (run !== record.ownership.run || !intact)
    throw new Error("the folder does not match its manifest, so it is left as it is");
  const changed = { ...record, snapshotsDeleted: new Date().toISOString() };
  rmSync(join(record.folder, "snapshots"), { recursive: true });
  await sealRun({ record: changed }, {}, sealedVerdict(record.folder));
  saveRecord(changed);
}

async function collectEgressOf(record: RunRecord): Promise<void> {
  if (record.environment.profile.network !== "N1") return;
  const run = await Run.open(record);
  await collectEgress(run, await run.sandboxes());
}

export interface ReapOptions {
  dryRun?: boolean;
  /** Their back ends are searched too. */
  environments?: Environment[];
}

/** One run's failure does not hold up the others. */
export async function reap({ dryRun, environments }: ReapOptions): Promise<{ reaped: Reaped[]; warnings: string[] }> {
  const { records, warnings } = await findRuns(environments);
  const reaped: Reaped[] = [];
  const attempt = async (record: RunRecord, reason: Reaped["reason"], work: () => Promise<void>): Promise<void> => {
    const error = dryRun ? undefined : await work().then(() => undefined, messageOf);
    reaped.push({ run: record.ownership.run, reason, folder: record.folder, error });
  };

  for (const record of records) {
    const reason = reasonToReap(record);
    if (reason === undefined) {
      // Nothing else reads the egress log of a run that `up` left running.
      if (!dryRun && record.stage === "live" && !record.isForeign && record.ownership.holder === undefined)
        await collectEgressOf(record).catch(() => {});
      continue;
    }
    const message = reason === "expired" ? "reaped after its time limit" : "reaped after its process died";
    await attempt(record, reason, async () =>
      finishRun(await Run.open(record), { kind: "reaped", message }, { evenIfFrozen: true }),
    );
  }
  for (const record of readRecords([]).filter(hasExpiredSnapshots))
    await attempt(record, "snapshots-expired", () => deleteSnapshots(record));
  // `doctor` takes the stamp to mean that nothing is being missed.
  const isClean = warnings.length === 0 && reaped.every(({ error }) => error === undefined);
  if (!dryRun && isClean) writeWhole(homePath(REAP_STAMP), new Date().toISOString());
  return { reaped, warnings };
}
