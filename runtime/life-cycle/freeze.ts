/** The first step of `stop`. It loads little, and waits for neither Pulumi nor whoever holds the run's lock. */
import pLimit from "p-limit";
import { causeOf } from "../../core/errors.js";
import { QUICK_FREEZES } from "../drivers/quick-freezes.js";
import type { Run } from "../runs/run.js";
import { latestOf, type Outcome, type RunRecord, saveRecord } from "../runs/run-record.js";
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

function markStopped(record: RunRecord, keep: boolean): RunRecord {
  const marked = { ...record, outcome: record.outcome ?? STOPPED, isFrozen: keep || undefined };
  try {
    saveRecord(marked);
  } catch (error) {
    progress.say(`warning: the record of ${record.ownership.run} could not be saved: ${causeOf(error)}`);
  }
  return marked;
}

async function freezeWithoutDriver({
  environment,
  ownership,
  places = [],
  isForeign,
}: RunRecord): Promise<Freeze | undefined> {
  // The addresses in someone else's record mean nothing here.
  const load = environment.backend && !isForeign ? QUICK_FREEZES[environment.backend] : undefined;
  const frozen = await (await load?.())?.freezeQuickly(ownership.run, places).catch(() => undefined);
  return frozen && { frozen, failures: [] };
}

export async function openRecorded(record: RunRecord): Promise<Run> {
  return (await import("../runs/run.js")).Run.open(record);
}

/** The outcome is recorded first, since that is what makes a harness start no more samples. */
export async function freezeRun(found: RunRecord, { keep = false }): Promise<Freeze & { record: RunRecord }> {
  const record = markStopped(latestOf(found), keep);
  const freeze = (await freezeWithoutDriver(record)) ?? (await freezeSandboxes(await openRecorded(record)));
  return { ...freeze, record };
}
