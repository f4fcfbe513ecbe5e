/** The second half of a run: snapshot, destroy, and confirm that nothing is left. It can be repeated, and can race. */

import { rmSync } from "node:fs";
import pLimit from "p-limit";
import { causeOf, InfrastructureError, messageOf } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import { collectAllBlocked } from "../evidence/blocked-collector.js";
import { collectEgress, saveEgress } from "../evidence/egress-collector.js";
import { ownSandboxes } from "../evidence/gather.js";
import { addIncident } from "../evidence/incidents.js";
import { sealRun } from "../evidence/seal.js";
import { blocks } from "../probes/results.js";
import type { Run } from "../runs/run.js";
import type { Outcome, RunRecord } from "../runs/run-record.js";
import { isWarm } from "../runs/warm-sandboxes.js";
import { abortable } from "../system/abortable.js";
import { homePath } from "../system/home.js";
import { withLock } from "../system/lock.js";
import { progress } from "../system/progress.js";
import { destroyResources, sweepUntilEmpty } from "./destroy.js";
import { freezeSandboxes } from "./freeze.js";
import { snapshotAll } from "./snapshot.js";
import { lookAfterCommand } from "./tripwires/monitor.js";
import { notificationsDone } from "./tripwires/notify.js";
import { vanishedSamples, vanishedSandboxes } from "./vanished.js";
import { verifyOwnSandboxes } from "./verify.js";

/** A sandbox can make its probes hang, which must not hold off its end for long. */
const LAST_ROUND_MS = 120_000;
const LAST_ROUND_MS_PER_SANDBOX = 10_000;
const EARLY_READ_MS = 3000;

export interface FinishOptions {
  /** Destroy with no snapshot. */
  discard?: boolean;
  /** Only record the end, for a run whose daemon or cluster is gone for good. */
  forget?: boolean;
  /** End even a run that `stop --keep` has frozen. */
  evenIfFrozen?: boolean;
  /** Overrides the environment's limit on a snapshot's size. */
  maxBytes?: number;
}

/** Stops every sandbox, and returns why any could not be stopped. */
export async function stopAll(run: Run, sandboxes: Sandbox[]): Promise<string[]> {
  const limit = pLimit(8);
  const results = await Promise.allSettled(sandboxes.map((sandbox) => limit(() => run.driver.stop(sandbox))));
  return results.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
}

/** For a step whose failure, as on a full disk, must not keep the sandbox from being stopped or discarded. */
async function orWarn(what: string, step: () => unknown): Promise<void> {
  try {
    await step();
  } catch (error) {
    progress.say(`warning: ${what}: ${causeOf(error)}`);
  }
}

/** `destroy` ends the workload of a run that `up` began, so the round after the workload falls to it. */
async function verifyAtTheEnd(run: Run): Promise<void> {
  const count = ownSandboxes(run.record).length;
  if (count === 0) return;
  const signal = AbortSignal.timeout(LAST_ROUND_MS + count * LAST_ROUND_MS_PER_SANDBOX);
  const { results } = await progress.step("Verifying the boundary again", (shown) =>
    verifyOwnSandboxes(run, { occasion: "after", signal, count: shown }),
  );
  for (const { status, probe, sandbox, service, detail } of results.filter(blocks).slice(0, 5))
    progress.say(`warning: ${status} [${probe}] ${sandbox}/${service}: ${detail}`);
}

/**
 * A back end may drop the log's older part while the snapshot is taken. A sandbox that still runs could keep this read
 * from catching up, so it is not waited for long; the last read, after the stop, makes up for it.
 */
async function collectEarly(run: Run, sandboxes: Sandbox[]): Promise<void> {
  const reads = Promise.all([collectEgress(run, sandboxes), collectAllBlocked(run, sandboxes)]);
  await abortable(reads, AbortSignal.timeout(EARLY_READ_MS)).catch(() => {});
}

async function save(run: Run, found: Sandbox[], { maxBytes }: FinishOptions): Promise<void> {
  // No agent has been in a sandbox that is still warm.
  const used = found.filter(({ name }) => !isWarm(run, name));
  if (found.length > 0) await collectEarly(run, found);
  if (used.length > 0) {
    await progress.step("Taking the snapshot", (count) =>
      snapshotAll(run, used, { label: "final", last: true, maxBytes }, count),
    );
    await saveEgress(run, used);
    await lookAfterCommand(run, used);
  }
  const ofTheStack = vanishedSandboxes(run.record, found);
  const vanished = [...ofTheStack, ...vanishedSamples(run.record, found)];
  if (vanished.length === 0) return run.record.vanished && run.update({ vanished: undefined });
  run.update({ vanished });
  const message = `${vanished.slice(0, 5).join(", ")} vanished with no last snapshot`;
  if (ofTheStack.length === 0) return progress.say(`warning: ${message}.`);
  // While its stack exists, a destroy could delete what is left of them, such as their volumes.
  if (await run.engine()) throw new Error(message);
  progress.say(`warning: ${message}. The stack is gone too, so someone else may have ended the run.`);
}

async function saveOrKeep(run: Run, options: FinishOptions): Promise<void> {
  let sandboxes: Sandbox[] | undefined;
  try {
    sandboxes = await run.sandboxes();
    await save(run, sandboxes, options);
  } catch (error) {
    const found = sandboxes;
    const isStopped = found !== undefined && (await stopAll(run, found)).length === 0;
    // The disk may be full, which must not hide the message below.
    if (found) await saveEgress(run, found).catch(() => {});
    await Promise.resolve()
      .then(() => run.update({ stage: "kept" }))
      .then(() => sealRun(run))
      .catch(() => {});
    const subject = found?.length === 0 ? "What is left of the run" : "The sandbox";
    throw new InfrastructureError({
      message: `${causeOf(error)}. ${subject} is ${isStopped ? "stopped and kept" : "kept, and may still be running"}`,
      fix: `Try again with \`sandfleet destroy ${run.id}\`, or give up its contents with \`sandfleet destroy ${run.id} --discard\`.`,
    });
  }
}

/** A discard gives up the sandboxes' files, and not the record of what they asked for. */
async function saveOnlyEgress(run: Run): Promise<void> {
  if (run.record.environment.profile.network !== "N1") return;
  const sandboxes = await run.sandboxes();
  await collectEarly(run, sandboxes);
  await stopAll(run, sandboxes);
  await saveEgress(
    run,
    sandboxes.filter(({ name }) => !isWarm(run, name)),
  );
}

/** Whatever was still being created when the run was frozen is frozen too. */
async function keepFrozen(run: Run): Promise<void> {
  await freezeSandboxes(run);
  await orWarn("the egress log could not be saved", async () => saveEgress(run, await run.sandboxes()));
  run.update({ stage: "kept" });
  await sealRun(run);
  progress.say(`${run.id} is kept frozen. End it with \`sandfleet destroy ${run.id}\`.`);
}

async function finish(run: Run, outcome: Outcome, options: FinishOptions): Promise<void> {
  run.refresh();
  const { stage, outcome: earlierOutcome } = run.record;
  if (stage === "ended") return run.hasDriver && !options.forget ? sweepUntilEmpty(run) : undefined;
  // Asked in the wrong place, the run is left just as it is. One that cannot be reached is dealt with below.
  if (!options.forget) await run.requireSamePlace({ ifReachable: true });

  if (run.record.isFrozen && !options.evenIfFrozen && stage !== "saved") return keepFrozen(run);

  const note = (changes: Partial<RunRecord>): Promise<void> =>
    orWarn("the run's record could not be saved", () => run.update(changes));
  const isDiscarded = options.discard || options.forget;
  await note({ outcome: earlierOutcome ?? outcome });
  if (stage === "live" && !earlierOutcome && outcome.kind === "destroyed" && !isDiscarded)
    await orWarn("the boundary could not be verified", () => verifyAtTheEnd(run));

  if (stage !== "saved") {
    if (!isDiscarded) await saveOrKeep(run, options);
    else if (!options.forget) await orWarn("the egress log could not be saved", () => saveOnlyEgress(run));
    await note({ stage: "saved", isDiscarded: isDiscarded || run.record.vanished !== undefined || undefined });
  }
  if (options.forget) progress.say(`warning: nothing of ${run.id} was removed, and it is no longer looked for.`);
  else if (run.hasDriver) await progress.step(`Destroying ${run.id}`, () => destroyResources(run));

  await orWarn("a failure of `notify` could not be recorded", async () => {
    for (const failure of await notificationsDone(run)) addIncident(run, failure);
  });
  rmSync(run.workFolder, { recursive: true, force: true, maxRetries: 3 });
  const seal = (): Promise<void> => sealRun(run, { stage: "ended" });
  await (isDiscarded ? orWarn("the run's folder could not be written", seal) : seal());
  run.update({ stage: "ended", ended: new Date().toISOString() });
}

/** Ends a run. The first outcome given stands. If the snapshot fails, the sandboxes are stopped and kept, and this throws. */
export function finishRun(run: Run, outcome: Outcome, options: FinishOptions = {}): Promise<void> {
  return withLock(
    homePath("locks", run.id),
    () => finish(run, outcome, options),
    () => progress.say(`Another process is ending ${run.id}; waiting for it.`),
  );
}
