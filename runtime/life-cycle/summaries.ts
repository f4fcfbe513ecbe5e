import { join } from "node:path";
import { formatProfile } from "../../core/profile.js";
import { formatDuration } from "../../core/quantities.js";
import { table } from "../../core/table.js";
import { type SampleCounts, sampleCountsIn } from "../evidence/activity.js";
import { printDenialCount } from "../evidence/egress.js";
import { MANIFEST_DIGEST, sealedVerdict } from "../evidence/manifest.js";
import type { Run } from "../runs/run.js";
import type { Outcome, RunRecord } from "../runs/run-record.js";
import { isOrphaned } from "../runs/run-record.js";
import { readIfPresent } from "../system/home.js";
import { progress } from "../system/progress.js";

/** A run as `--format json` prints it. */
export interface RunSummary {
  run: string;
  profile: string;
  backend?: string;
  owner: string;
  created: string;
  expires?: string;
  state: RunRecord["stage"] | "expired" | "orphaned" | "frozen";
  folder: string;
  outcome?: Outcome;
  /** Of a harness. */
  samples?: SampleCounts;
}

export function stateOf(record: RunRecord): RunSummary["state"] {
  const { stage, ownership, isFrozen } = record;
  if (stage === "saved" || stage === "ended") return stage;
  if (isFrozen) return "frozen";
  if (stage === "kept") return stage;
  if (Date.parse(ownership.expires ?? "") <= Date.now()) return "expired";
  return isOrphaned(record) ? "orphaned" : stage;
}

export function summaryOf(record: RunRecord): RunSummary {
  const {
    ownership: { run, owner, expires },
    environment,
    created,
    folder,
    outcome,
  } = record;
  return {
    run,
    profile: formatProfile(environment.profile),
    backend: environment.backend,
    owner,
    created,
    expires,
    state: stateOf(record),
    folder,
    outcome,
    samples: sampleCountsIn(folder),
  };
}

export function runTable(records: RunRecord[]): string {
  const secondsUntil = (time: string): number => (Date.parse(time) - Date.now()) / 1000;
  const expiry = (time?: string): string => {
    if (time === undefined) return "never";
    return secondsUntil(time) > 0
      ? `in ${formatDuration(secondsUntil(time))}`
      : `${formatDuration(-secondsUntil(time))} ago`;
  };
  const rows = records
    .map(summaryOf)
    .map(({ run, profile, backend = "none", owner, created, expires, state, samples }) => [
      run,
      profile,
      backend,
      owner,
      formatDuration(-secondsUntil(created)),
      expiry(expires),
      state,
      samples ? `${samples.running} running, ${samples.done} done, ${samples.failed} failed` : "",
    ]);
  return table([["RUN", "PROFILE", "BACKEND", "OWNER", "AGE", "EXPIRES", "STATE", "SAMPLES"], ...rows]);
}

/** The last lines of a run: what it was refused, how it ended, its verdict, and where its evidence is. */
export function printEnding(run: Run, outcome?: Outcome): void {
  const { id, record } = run;
  printDenialCount(run);
  if (outcome) progress.say(`${id}: ${outcome.message}`);
  const verdict = sealedVerdict(record.folder);
  if (verdict) progress.say(`Verdict: ${verdict.status}. ${verdict.headline}. ${verdict.reason}`);
  const digest = readIfPresent(join(record.folder, MANIFEST_DIGEST))?.split(" ")[0];
  if (digest) progress.say(`Evidence: ${record.folder} (manifest sha256 ${digest})`);
}
