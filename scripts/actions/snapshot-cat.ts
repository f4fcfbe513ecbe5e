import { openSaved } from "../../runtime/life-cycle/saved/find-saved.js";
import { printSaved } from "../../runtime/life-cycle/saved/read-files.js";
import type { TargetChoice } from "../../runtime/runs/run.js";
import { sandboxOutput } from "../../runtime/system/sandbox-output.js";

export default async function (run: string, path: string, choice: TargetChoice): Promise<void> {
  // A file of holes may be terabytes long, and a reader such as `head` leaves early.
  process.stdout.on("error", () => process.exit());
  await printSaved(openSaved(run, choice), path, sandboxOutput(process.stdout));
}
