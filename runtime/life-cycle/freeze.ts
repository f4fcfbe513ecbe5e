/** The first step of `stop`. It loads little, and waits for neither Pulumi nor whoever holds the run's lock. */
import pLimit from "p-limit";
import { causeOf } from "../../core/errors.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { progress } from "../system/progress.js";

export const STOPPED: Outcome = { kind: "stopped", status: 125, message: "stopped on request" };

const FREEZES_AT_ONCE = 64;

export interface Freeze {
  /** The sandboxes that are now cut off. */
  frozen: string[];
  /** Why any other may still be running. */
  failures: string[];
}

export async function freezeSandboxes(run: Run): Promise<Freeze> {
  const freeze: Freeze = { frozen: [], failures: [] };
  try {
    await pLimit(FREEZES_AT_ONCE).map(await run.sandboxes(), async (sandbox) => {
      try {
        await (run.driver.suspend ? run.driver.suspend(sandbox) : run.driver.stop(sandbox));
        freeze.frozen.push(sandbox.name);
      } catch (error) {
        freeze.failures.push(`${sandbox.name}: ${causeOf(error)}`);
      }
    });
  } catch (error) {
    freeze.failures.push(causeOf(error));
  }
  return freeze;
}

/** The outcome is recorded first, since that is what makes a harness start no more samples. */
export async function freezeRun(run: Run, { keep = false }): Promise<Freeze> {
  try {
    run.refresh();
    run.update({ outcome: run.record.outcome ?? STOPPED, isFrozen: keep || undefined });
  } catch (error) {
    progress.say(`warning: the record of ${run.id} could not be saved: ${causeOf(error)}`);
  }
  return freezeSandboxes(run);
}
