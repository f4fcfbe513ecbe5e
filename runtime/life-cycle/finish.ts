/** The second half of a run: snapshot, destroy, and confirm that nothing is left. It can be repeated, and can race. */
import { rmSync } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { causeOf, InfrastructureError, messageOf, SandfleetError } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import { saveEgress } from "../evidence/egress.js";
import { sealRun } from "../evidence/seal.js";
import type { Engine, UpdateFailure } from "../pulumi/engine.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { holderOf } from "../system/holder.js";
import { homePath } from "../system/home.js";
import { withLock } from "../system/lock.js";
import { progress } from "../system/progress.js";
import { snapshotAll } from "./snapshot.js";

const MOST_SWEEPS = 20;

export interface FinishOptions {
  /** Destroy with no snapshot. */
  discard?: boolean;
  /** Overrides the environment's limit on a snapshot's size. */
  maxBytes?: number;
}

/** Stops every sandbox, and returns why any could not be stopped. */
export async function stopAll(run: Run, sandboxes: Sandbox[]): Promise<string[]> {
  const limit = pLimit(8);
  const results = await Promise.allSettled(sandboxes.map((sandbox) => limit(() => run.driver.stop(sandbox))));
  return results.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
}

async function saveOrKeep(run: Run, { maxBytes }: FinishOptions): Promise<void> {
  let sandboxes: Sandbox[] | undefined;
  try {
    const found = await run.sandboxes();
    sandboxes = found;
    if (found.length === 0) return;
    await saveEgress(run, found);
    await progress.step("Taking the snapshot", (count) =>
      snapshotAll(run, found, { label: "final", last: true, maxBytes }, count),
    );
  } catch (error) {
    const isStopped = sandboxes !== undefined && (await stopAll(run, sandboxes)).length === 0;
    // The disk may be full, which must not hide the message below.
    await Promise.resolve()
      .then(() => run.update({ stage: "kept" }))
      .then(() => sealRun(run))
      .catch(() => {});
    throw new InfrastructureError({
      message: `${causeOf(error)}. The sandbox is ${isStopped ? "stopped and kept" : "kept, and may still be running"}`,
      fix: `Try again with \`sandfleet destroy ${run.id}\`, or give up its contents with \`sandfleet destroy ${run.id} --discard\`.`,
    });
  }
}

/** The engine's message names each lock's owner. Waits for an engine on this machine that is still winding down. */
async function destroyStack(engine: Engine): Promise<void> {
  for (let tries = 0; ; tries++) {
    try {
      return await engine.destroy();
    } catch (error) {
      const owners = [...`${(error as Partial<UpdateFailure>).output}`.matchAll(/created by \S+@(\S+) \(pid (\d+)\)/g)];
      if (owners.length === 0) throw error;
      const isDead = ([, host, pid]: RegExpExecArray): boolean =>
        host === hostname() && holderOf(Number(pid)).endsWith(".gone");
      if (tries > 60) throw new StackInUse(error);
      if (owners.every(isDead)) await engine.unlock();
      else if (owners.some(([, host]) => host !== hostname())) throw new StackInUse(error);
      else await sleep(500);
    }
  }
}

class StackInUse extends InfrastructureError {
  constructor(cause: unknown) {
    super({
      message: messageOf(cause),
      fix: "Wait for that process. If it is dead, run `pulumi cancel` on the stack, and destroy again.",
    });
  }
}

async function sweepUntilEmpty(run: Run): Promise<void> {
  for (let sweeps = 1; ; sweeps++) {
    const found = await run.driver.sweep();
    if (found.length === 0) return;
    if (sweeps === MOST_SWEEPS) {
      throw new InfrastructureError({
        message: `these are left: ${found.join(", ")}`,
        fix: `Run \`sandfleet destroy ${run.id}\` again.`,
      });
    }
    await sleep(sweeps * 100);
  }
}

async function destroyResources(run: Run): Promise<void> {
  await run.driver.removeUnmanaged?.();
  let engine: Engine | undefined;
  let failure: unknown;
  try {
    engine = await run.engine();
    if (engine) await destroyStack(engine);
  } catch (error) {
    failure = error;
  }
  // The labels find what the state does not know of, and work when the engine does not.
  await sweepUntilEmpty(run);
  if (failure && engine && !(failure instanceof StackInUse)) {
    // What stood in the engine's way may be gone now. If not, the state may hold something that has no labels.
    failure = await destroyStack(engine).catch((error: unknown) => error);
  }
  if (failure instanceof SandfleetError) throw failure;
  if (failure) {
    const message = `everything with the run's label is gone, but Pulumi could not destroy its stack: ${messageOf(failure)}`;
    throw new InfrastructureError({ message, fix: `Remove the cause, and run \`sandfleet destroy ${run.id}\` again.` });
  }
  await engine?.remove();
}

/** Ends a run. The first outcome given stands. If the snapshot fails, the sandboxes are stopped and kept, and this throws. */
export function finishRun(run: Run, outcome: Outcome, options: FinishOptions = {}): Promise<void> {
  const finish = async (): Promise<void> => {
    run.refresh();
    const { stage } = run.record;
    if (stage === "ended") return run.hasDriver ? sweepUntilEmpty(run) : undefined;

    // With a full disk this cannot be recorded, but the sandbox must still be stopped or discarded.
    const note = (changes: Parameters<Run["update"]>[0]): void => {
      try {
        run.update(changes);
      } catch (error) {
        progress.say(`warning: the run's record could not be saved: ${messageOf(error)}`);
      }
    };
    note({ outcome: run.record.outcome ?? outcome });
    if (stage !== "saved" && !options.discard) await saveOrKeep(run, options);
    note({ stage: "saved", isDiscarded: stage === "saved" ? run.record.isDiscarded : options.discard });
    if (run.hasDriver) await progress.step(`Destroying ${run.id}`, () => destroyResources(run));
    rmSync(run.workFolder, { recursive: true, force: true });
    try {
      await sealRun(run, { stage: "ended" });
    } catch (error) {
      if (!options.discard) throw error;
      progress.say(`warning: the run's folder could not be written: ${messageOf(error)}`);
    }
    run.update({ stage: "ended", ended: new Date().toISOString() });
  };
  return withLock(homePath("locks", run.id), finish, () =>
    progress.say(`Another process is ending ${run.id}; waiting for it.`),
  );
}
