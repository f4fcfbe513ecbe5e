import { execInRun } from "../../runtime/life-cycle/exec.js";
import { openLiveRun } from "../../runtime/runs/find-runs.js";
import type { TargetChoice } from "../../runtime/runs/run.js";

export default async function (id: string, command: string[], choice: TargetChoice): Promise<void> {
  process.exitCode = await execInRun(await openLiveRun(id), choice, command);
}
