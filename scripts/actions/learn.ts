import { writeFileSync } from "node:fs";
import { runLoadedHarness } from "../../runtime/inspect/run-harness.js";
import {
  learnedFile,
  learnedFrom,
  learnedText,
  learningWorkload,
  loadForLearning,
  requireReplaceable,
} from "../../runtime/life-cycle/learn.js";
import { runWorkload } from "../../runtime/life-cycle/life-cycle.js";
import { printEnding } from "../../runtime/life-cycle/summaries.js";
import { progress } from "../../runtime/system/progress.js";
import { type FormatOption, print } from "../output.js";

export default async function (
  file: string,
  command: string[],
  options: FormatOption & { out?: string; write?: string; harness?: true },
): Promise<void> {
  const { out, write, harness = false } = options;
  const loaded = loadForLearning(file, harness);
  if (write !== undefined) requireReplaceable(write);
  progress.say("warning: every public name is open, which is N0. Run only a command that you trust.");
  const { run, outcome } = harness
    ? await runLoadedHarness(loaded, command, { out })
    : await runWorkload(loaded, out, learningWorkload(command));
  printEnding(run, outcome);

  const learned = await learnedFrom(run, outcome);
  print(options, learned, () => learnedText(learned));
  const isWhole = learned.gaps.length === 0;
  process.exitCode = outcome.status || (isWhole ? 0 : 125);
  if (write === undefined) return;
  if (isWhole) writeFileSync(write, learnedFile(learned));
  else progress.say(`${write} was not written, because the list may not be whole.`);
}
