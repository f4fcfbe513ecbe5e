import { InputError } from "../../core/errors.js";
import type { SnapshotMode } from "../../runtime/inspect/protocol.js";
import { runHarness } from "../../runtime/inspect/run-harness.js";
import { runInside } from "../../runtime/life-cycle/life-cycle.js";
import { printEnding } from "../../runtime/life-cycle/summaries.js";

export default async function (
  file: string,
  command: string[],
  options: { out?: string; harness?: true; snapshot?: SnapshotMode },
): Promise<void> {
  if (options.snapshot && !options.harness)
    throw new InputError({
      message: "--snapshot chooses among a harness's samples",
      fix: "Add --harness, or leave it out.",
    });
  const { run, outcome } = options.harness
    ? await runHarness(file, command, options)
    : await runInside(file, command, options.out);
  printEnding(run, outcome);
  process.exitCode = outcome.status;
}
