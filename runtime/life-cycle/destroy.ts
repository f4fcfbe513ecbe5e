/** Removes what a run owns, by its Pulumi stack and by its labels, and confirms that nothing is left. */
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { InfrastructureError, messageOf, SandfleetError } from "../../core/errors.js";
import type { Engine, UpdateFailure } from "../pulumi/engine.js";
import { DamagedState, removeLocalState, setDamagedStateAside } from "../pulumi/state-store.js";
import type { Run } from "../runs/run.js";
import { holderOf } from "../system/holder.js";
import { progress } from "../system/progress.js";

const MOST_SWEEPS = 20;
const MOST_WAITS_FOR_A_LOCK = 60;

class StackInUse extends InfrastructureError {
  constructor(cause: unknown) {
    super({
      message: messageOf(cause),
      fix: "Wait for that process. If it is dead, run `pulumi cancel` on the stack, and destroy again.",
    });
  }
}

/** Pulumi names each lock's owner only in its message. */
function lockOwnersIn(error: unknown): { isHere: boolean; isDead: boolean }[] {
  const output = `${(error as Partial<UpdateFailure>).output}`;
  return [...output.matchAll(/created by \S+@(\S+) \(pid (\d+)\)/g)].map(([, host, pid]) => {
    const isHere = host === hostname();
    return { isHere, isDead: isHere && holderOf(Number(pid)).endsWith(".gone") };
  });
}

/** Waits for an engine on this machine that is still winding down. */
async function destroyStack(engine: Engine): Promise<void> {
  for (let waits = 0; ; waits++) {
    try {
      return await engine.destroy();
    } catch (error) {
      const owners = lockOwnersIn(error);
      if (owners.length === 0) throw error;
      if (waits > MOST_WAITS_FOR_A_LOCK || owners.some(({ isHere }) => !isHere)) throw new StackInUse(error);
      await (owners.every(({ isDead }) => isDead) ? engine.unlock() : sleep(500));
    }
  }
}

export async function sweepUntilEmpty(run: Run): Promise<void> {
  await run.requireSamePlace();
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

/** No retry would mend the state, and the labels have found what there is to find. */
function giveUpState(run: Run, damage: DamagedState): void {
  const copy = setDamagedStateAside(damage);
  const fate = copy ? `It is now ${copy}.` : `Remove it with \`pulumi stack rm --force ${run.id}\`.`;
  progress.say(`warning: ${damage.where} is damaged, so ${run.id} was removed by its labels alone. ${fate}`);
}

export async function destroyResources(run: Run): Promise<void> {
  await run.requireSamePlace();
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
  if (failure && engine && !(failure instanceof StackInUse || failure instanceof DamagedState)) {
    // What stood in the engine's way may be gone now. If not, the state may hold something that has no labels.
    failure = await destroyStack(engine).catch((error: unknown) => error);
    const diagnostics = (failure as Partial<UpdateFailure> | undefined)?.diagnostics;
    if (diagnostics && (await run.driver.failedOnWhatIsGone?.(diagnostics))) failure = undefined;
  }
  if (failure instanceof DamagedState) giveUpState(run, failure);
  else if (failure instanceof SandfleetError) throw failure;
  else if (failure) {
    const message = `everything with the run's label is gone, but Pulumi could not destroy its stack: ${messageOf(failure)}`;
    throw new InfrastructureError({ message, fix: `Remove the cause, and run \`sandfleet destroy ${run.id}\` again.` });
  } else await engine?.remove();
  if (run.record.stateUrl) removeLocalState(run.record.stateUrl, run.id);
}
