/** Whole runs. A failure or a signal at any step goes on to the snapshot and the destroy. */
import { setTimeout as sleep } from "node:timers/promises";
import type { LoadedEnvironment } from "../../core/environment/environment.js";
import { loadEnvironment } from "../../core/environment/load.js";
import { causeOf, InputError, messageOf, RejectedError } from "../../core/errors.js";
import { buildsSandbox, formatProfile } from "../../core/profile.js";
import { redact } from "../../core/secrets.js";
import { disk } from "../../policy-packs/sources/disk.js";
import { blocks, expectedSandboxesIn } from "../probes/results.js";
import { loadProbeTargets } from "../probes/targets.js";
import { BoundaryBroken, requireHeld } from "../probes/verify.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { Interrupted, interruptibly } from "../system/interruption.js";
import { progress } from "../system/progress.js";
import { finishRun } from "./finish.js";
import { runSetup } from "./setup.js";
import { createResources, prepareRun, type StartOptions } from "./start.js";
import { unwatchedWarning, withMonitor } from "./tripwires/monitor.js";
import { Tripped, tripped } from "./tripwires/stopped.js";
import { verifyOwnSandboxes, verifyRun } from "./verify.js";
import { runEverywhere, TimeLimit, withinTimeLimit } from "./workload.js";

/** What a run does between its two verifications. It must return soon after the signal aborts. */
export type Workload = (run: Run, signal: AbortSignal) => Promise<Outcome>;

export interface RunResult {
  run: Run;
  outcome: Outcome;
}

function outcomeOf(error: unknown): Outcome {
  const message = redact(causeOf(error));
  if (error instanceof Interrupted) return { kind: "interrupted", status: error.exitStatus, message };
  if (error instanceof TimeLimit) return { kind: "time-limit", status: error.exitStatus, message };
  if (error instanceof Tripped) return tripped(error.why);
  if (error instanceof BoundaryBroken && error.isDrift) return { kind: "drift", status: 125, message };
  return { kind: error instanceof RejectedError ? "rejected" : "failed", status: 125, message };
}

/** Ends a run that went wrong. If that fails too, the first cause is still told. */
async function abandon(run: Run, error: unknown): Promise<void> {
  try {
    await finishRun(run, outcomeOf(error));
  } catch (second) {
    progress.say(`sandfleet: ${redact(messageOf(error))}`);
    throw second;
  }
}

function loadSandboxed(file: string): LoadedEnvironment {
  const loaded = loadEnvironment(file, disk);
  const { profile } = loaded.environment;
  if (buildsSandbox(profile)) return loaded;
  const message = `${formatProfile(profile)} builds no sandbox to run a command in`;
  throw new InputError({ ...loaded.locate(["profile"]), message, fix: "Use `sandfleet run ENV --harness -- …`." });
}

/** How a new run gets a snapshot's files. Each back end has its own moment for that. */
export interface Filling {
  beforeCreation?(run: Run): Promise<void>;
  beforeStart?(run: Run): Promise<void>;
  afterStart?(run: Run): Promise<void>;
}

async function bringUp(run: Run, loaded: LoadedEnvironment, signal: AbortSignal, filling: Filling = {}): Promise<void> {
  await filling.beforeCreation?.(run);
  await createResources(run, loaded, signal, filling.beforeStart);
  await filling.afterStart?.(run);
  if (run.hasDriver && loaded.environment.count > 0) {
    await runSetup(run, signal);
    const round = await progress.step("Verifying the boundary", (count) =>
      verifyRun(run, { occasion: "before", count, signal }),
    );
    signal.throwIfAborted();
    run.update({ sandboxes: expectedSandboxesIn(round) });
    // A service that has died in the meantime is the better explanation.
    if (round.results.some(blocks)) await run.driver.waitUntilReady(signal);
    requireHeld(round);
  }
  signal.throwIfAborted();
  run.update({ stage: "live" });
}

/** Creates and verifies a run, and leaves it running. */
export function up(file: string, out?: string): Promise<Run> {
  return upFrom(loadSandboxed(file), { out });
}

export function upFrom(
  loaded: LoadedEnvironment,
  options: Omit<StartOptions, "isHeld">,
  filling?: Filling,
): Promise<Run> {
  loadProbeTargets();
  return interruptibly(async (interruption) => {
    const run = await prepareRun(loaded, { ...options, isHeld: false });
    try {
      await withinTimeLimit(run, (timeLimit) =>
        bringUp(run, loaded, AbortSignal.any([interruption, timeLimit]), filling),
      );
      const warning = unwatchedWarning(run);
      if (warning) progress.say(warning);
      return run;
    } catch (error) {
      await abandon(run, error);
      throw error;
    }
  });
}

/** Runs the workload, verifying the stack's own sandboxes in between and after. Drift aborts the workload. */
async function watched(run: Run, workload: Workload, signal: AbortSignal): Promise<Outcome> {
  if (!run.record.sandboxes?.length) return workload(run, signal);
  const knownStopped = new Set<string>();
  const verifyAgain = async (occasion: "during" | "after"): Promise<void> => {
    signal.throwIfAborted();
    const round = await verifyOwnSandboxes(run, { occasion, signal });
    signal.throwIfAborted();
    const stopped = round.results
      .filter(({ isStopped }) => isStopped)
      .map(({ sandbox, service }) => `${sandbox}/${service}`)
      .filter((service) => !knownStopped.has(service));
    if (stopped.length > 0) progress.say(`warning: stopped during the run: ${stopped.join(", ")}`);
    for (const service of stopped) knownStopped.add(service);
    requireHeld(round);
  };

  const drift = new AbortController();
  const over = new AbortController();
  const watch = async (): Promise<void> => {
    // A timer holds at most 24 days.
    const interval = Math.min(run.record.environment.verifyEverySeconds * 1000, 2 ** 31 - 1);
    while (await sleep(interval, true, { signal: over.signal }).catch(() => false)) await verifyAgain("during");
  };
  const watching = watch().catch((error: unknown) => drift.abort(error));
  let outcome: Outcome;
  try {
    outcome = await workload(run, AbortSignal.any([signal, drift.signal]));
  } finally {
    over.abort();
    await watching;
  }
  drift.signal.throwIfAborted();
  try {
    await progress.step("Verifying the boundary again", () => verifyAgain("after"));
  } catch (error) {
    // A sandbox that the kernel killed for memory cannot be probed, and the kill is what the user needs to hear of.
    if (outcome.kind !== "out-of-memory" || !(error instanceof BoundaryBroken) || error.isBreach) throw error;
  }
  return outcome;
}

/** A whole run. It throws for a rejection or failure of sandfleet's own, and returns any other outcome. */
export function runWorkload(
  loaded: LoadedEnvironment,
  out: string | undefined,
  workload: Workload,
): Promise<RunResult> {
  loadProbeTargets();
  return interruptibly(async (interruption) => {
    const run = await prepareRun(loaded, { out, isHeld: true });
    let outcome: Outcome;
    try {
      outcome = await withinTimeLimit(run, async (timeLimit) => {
        const signal = AbortSignal.any([interruption, timeLimit]);
        await bringUp(run, loaded, signal);
        return withMonitor(run, () => watched(run, workload, signal));
      });
    } catch (error) {
      await abandon(run, error);
      if (error instanceof Interrupted || error instanceof TimeLimit || error instanceof Tripped)
        return { run, outcome: outcomeOf(error) };
      progress.say(`The run's folder is ${run.record.folder}`);
      throw error;
    }
    await finishRun(run, outcome);
    return { run, outcome };
  });
}

/** A whole run, with the command inside each sandbox. */
export function runInside(file: string, command: string[], out?: string): Promise<RunResult> {
  const loaded = loadSandboxed(file);
  if (loaded.environment.count === 0) {
    throw new InputError({
      ...loaded.locate(["count"]),
      message: "`count` is 0, so the command has nowhere to run",
      fix: "Raise it, or add --harness.",
    });
  }
  return runWorkload(loaded, out, (run, signal) => runEverywhere(run, command, signal));
}
