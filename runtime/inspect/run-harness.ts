/** `run --harness`: a whole run whose workload is a harness on this machine, with the audit at its end. */
import type { LoadedEnvironment } from "../../core/environment/environment.js";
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
import { isKnownHarness, requireRunnable, runCommand } from "./command.js";
import { entriesOf, type JournalEntry, lastingFailures, readJournal } from "./journal.js";
import { driftOf, guardsOf, hasContact } from "./presence.js";
import type { SnapshotMode } from "./protocol.js";
import { endingOf } from "./sample-end.js";
import { watchForUnguarded } from "./unguarded.js";
import { harnessVariables, installAdvice } from "./variables.js";

const ownFailure = (kind: Outcome["kind"], message: string): Outcome => ({ kind, status: 125, message });

/** The command ended with no sign of the plugin, whether it lacks it or failed before it could load it. */
function neverActive(status: number): Outcome {
  const cause = `the command returned ${status} before any sandfleet plugin or adapter was active, so nothing was guarded`;
  const first = status === 0 ? "" : "See the command's own error above. If Inspect lacks the plugin: ";
  return ownFailure("failed", `${cause}\n  fix: ${first}${installAdvice()}`);
}

function failureOfSamples(journal: JournalEntry[]): Outcome | undefined {
  const losses = entriesOf(lastingFailures(journal, "lost"), "lost");
  for (const [entries, outcome, words] of [
    [entriesOf(journal, "refused"), "rejected", "refused"],
    [lastingFailures(journal, "failed"), "failed", "given no sandbox"],
    [losses.filter(({ isStopped }) => !isStopped), "failed", "left without a score by a lost sandbox"],
    [losses, "tripped", "left without a score"],
  ] as const) {
    const count = new Set(entries.map(({ sample }) => sample.uuid)).size;
    const subject = count === 1 ? "1 sample was" : `${count} samples were`;
    if (entries[0]) return ownFailure(outcome, `${subject} ${words}: ${entries[0].message}`);
  }
  return undefined;
}

async function audited(run: Run): Promise<boolean> {
  const audit = await progress.step("Auditing the logs", () => auditOwnLogs(run));
  progress.say(auditText(audit));
  return audit.passed;
}

/** What the guards and the audit say comes before the command's status: Inspect returns 0 even when samples fail. */
async function conclude(run: Run, status: number): Promise<Outcome> {
  const journal = readJournal(run.record.folder);
  const ending = endingOf(run);
  if (ending !== undefined) {
    if (journal.length > 0) await audited(run);
    return ownFailure("destroyed", `${ending}, so the command was interrupted`);
  }
  if (journal.length === 0 && !hasContact(run)) return neverActive(status);
  const hasDeadGuard = guardsOf(run).dead > 0;
  if (status !== 0 && !hasDeadGuard && journal.every(({ kind }) => kind === "plugin")) return commandOutcome(status);

  const hasPassed = await audited(run);
  const drift = driftOf(run);
  if (drift !== undefined) return ownFailure("drift", drift);
  const failure = failureOfSamples(journal);
  if (failure) return failure;
  if (hasDeadGuard) return ownFailure("failed", "the guard process died, so later samples were refused");
  return hasPassed ? commandOutcome(status) : ownFailure("rejected", "the audit failed");
}

async function evaluate(run: Run, command: string[], snapshots: SnapshotMode, signal: AbortSignal): Promise<Outcome> {
  const variables = await harnessVariables(run, snapshots);
  const endWatch = isKnownHarness(command) ? undefined : await watchForUnguarded(run);
  const stop = new AbortController();
  const watch = setInterval(() => {
    try {
      if (driftOf(run) !== undefined || endingOf(run) !== undefined) stop.abort();
    } catch {
      // A record that cannot be read is told of once the command has stopped.
      stop.abort();
    }
  }, 200);
  const isBusy = (): boolean => guardsOf(run).alive > 0;
  const status = await runCommand(command, {
    variables,
    signal: AbortSignal.any([signal, stop.signal]),
    isBusy,
    printsToStderr: run.record.environment.logsNames,
  }).finally(() => {
    clearInterval(watch);
    endWatch?.();
  });
  const outcome = await conclude(run, status);
  signal.throwIfAborted();
  return outcome;
}

interface HarnessOptions {
  out?: string;
  snapshot?: SnapshotMode;
}

export async function runHarness(file: string, command: string[], options: HarnessOptions): Promise<RunResult> {
  return runLoadedHarness(loadEnvironment(file, disk), command, options);
}

export async function runLoadedHarness(
  loaded: LoadedEnvironment,
  command: string[],
  { out, snapshot = "all" }: HarnessOptions,
): Promise<RunResult> {
  await requireRunnable(command);
  const { profile } = loaded.environment;
  if (profile.host === "H0" && profile.tooling !== "T2")
    progress.say(`warning: ${formatProfile(profile)} isolates nothing: the model's tools act on this machine.`);
  // The harness makes every sandbox, so one of the stack's own would only stand idle.
  const environment = { ...loaded.environment, count: 0 };
  return runWorkload({ ...loaded, environment }, out, (run, signal) => evaluate(run, command, snapshot, signal));
}
