import { withEgressCollected } from "../evidence/egress-collector.js";
import type { Run, TargetChoice } from "../runs/run.js";
import { progress } from "../system/progress.js";
import { stopAll } from "./finish.js";
import { execute, outOfMemory, TimeLimit, withinTimeLimit } from "./workload.js";

/** `sandfleet exec`: returns the command's status. At the run's time limit its sandboxes are stopped, and kept for a snapshot. */
export async function execInRun(run: Run, choice: TargetChoice, command: string[]): Promise<number> {
  const target = await run.target(choice);
  try {
    const result = await withinTimeLimit(run, (signal) =>
      withEgressCollected(run, () => execute(run, target, command, signal), [target.sandbox]),
    );
    if (!result.outOfMemory) return result.status;
    const outcome = outOfMemory([`${target.sandbox.name}/${target.service.name}`]);
    progress.say(`sandfleet: ${outcome.message}`);
    return outcome.status ?? 137;
  } catch (error) {
    if (error instanceof TimeLimit) await stopAll(run, await run.sandboxes());
    throw error;
  }
}
