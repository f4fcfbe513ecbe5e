/** `run --harness`: a whole run whose workload is Inspect on this machine, with the audit at its end. */
import { loadEnvironment } from "../../core/environment/load.js";
import { formatProfile } from "../../core/profile.js";
import { disk } from "../../policy-packs/sources/disk.js";
import { type RunResult, runWorkload } from "../life-cycle/life-cycle.js";
import { commandOutcome } from "../life-cycle/workload.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { progress } from "../system/progress.js";
import { auditOwnLogs } from "./audit/audit.js";
import { auditText } from "./audit/text.js";
import { requireRunnable, runCommand } from "./command.js";
import { entriesOf, lastingFailures, readJournal } from "./journal.js";
import { driftOf, guardsOf } from "./presence.js";
import type { SnapshotMode } from "./protocol.js";
import { harnessVariables, installAdvice } from "./variables.js";

const ownFailure = (kind: Outcome["kind"], message: string): Outcome => ({ kind, status: 125, message });

/** What the guards and the audit say comes before the command's status: Inspect returns 0 even when samples fail. */
async function conclude(run: Run, status: number): Promise<Outcome> {
  const journal = readJournal(run.record.folder);
  if (journal.length === 0) {
    const cause = `the sandfleet plugin was never active in the command, which returned ${status}`;
    return ownFailure("failed", `${cause}\n  fix: ${installAdvice()}`);
  }
  const hasDeadGuard = guardsOf(run).dead > 0;
  if (status !== 0 && !hasDeadGuard && journal.every(({ kind }) => kind === "plugin")) return commandOutcome(status);

  const audit = await progress.step("Auditing the logs", () => auditOwnLogs(run));
  progress.say(auditText(audit));
  const drift = driftOf(run);
  if (drift !== undefined) return ownFailure("drift", drift);
  for (const [entries, outcome, words] of [
    [entriesOf(journal, "refused"), "rejected", "refused"],
    [lastingFailures(journal), "failed", "given no sandbox"],
  ] as const) {
    const count = new Set(entries.map(({ sample }) => sample.uuid)).size;
    const subject = count === 1 ? "1 sample was" : `${count} samples were`;
    if (entries[0]) return ownFailure(outcome, `${subject} ${words}: ${entries[0].message}`);
  }
  if (hasDeadGuard) return ownFailure("failed", "the guard process died, so later samples were refused");
  return audit.passed ? commandOutcome(status) : ownFailure("rejected", "the audit failed");
}

async function evaluate(run: Run, command: string[], snapshots: SnapshotMode, signal: AbortSignal): Promise<Outcome> {
  const variables = await harnessVariables(run, snapshots);
  const drift = new AbortController();
  const watch = setInterval(() => driftOf(run) === undefined || drift.abort(), 500);
  const isBusy = (): boolean => guardsOf(run).alive > 0;
  const status = await runCommand(command, {
    variables,
    signal: AbortSignal.any([signal, drift.signal]),
    isBusy,
  }).finally(() => clearInterval(watch));
  const outcome = await conclude(run, status);
  signal.throwIfAborted();
  return outcome;
}

export async function runHarness(
  file: string,
  command: string[],
  { out, snapshot = "all" }: { out?: string; snapshot?: SnapshotMode },
): Promise<RunResult> {
  const loaded = loadEnvironment(file, disk);
  await requireRunnable(command);
  const { profile } = loaded.environment;
  if (profile.host === "H0" && profile.tooling !== "T2")
    progress.say(`warning: ${formatProfile(profile)} isolates nothing: the model's tools act on this machine.`);
  // Inspect makes every sandbox, so one of the stack's own would only stand idle.
  const environment = { ...loaded.environment, count: 0 };
  return runWorkload({ ...loaded, environment }, out, (run, signal) => evaluate(run, command, snapshot, signal));
}
