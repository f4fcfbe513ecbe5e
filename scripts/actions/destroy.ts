import { finishRun } from "../../runtime/life-cycle/finish.js";
import { printEnding, summaryOf } from "../../runtime/life-cycle/summaries.js";
import { openRun } from "../../runtime/runs/find-runs.js";
import { interruptibly } from "../../runtime/system/interruption.js";
import { type FormatOption, print } from "../output.js";

export default async function (
  id: string,
  options: FormatOption & { discard?: boolean; forget?: boolean; maxSize?: number },
): Promise<void> {
  const run = await openRun(id);
  const outcome = { kind: "destroyed", message: "destroyed on request" } as const;
  await interruptibly(() =>
    finishRun(run, outcome, {
      discard: options.discard,
      forget: options.forget,
      evenIfFrozen: true,
      maxBytes: options.maxSize,
    }),
  );
  printEnding(run);
  print(options, summaryOf(run.record), () => run.record.folder);
}
