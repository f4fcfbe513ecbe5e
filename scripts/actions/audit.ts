import { auditRun } from "../../runtime/inspect/audit/audit.js";
import { auditText } from "../../runtime/inspect/audit/text.js";
import { printEnding } from "../../runtime/life-cycle/summaries.js";
import { openRun } from "../../runtime/runs/find-runs.js";
import { type FormatOption, print } from "../output.js";

export default async function (id: string, logs: string[], options: FormatOption): Promise<void> {
  const run = await openRun(id);
  const audit = await auditRun(run, logs);
  print(options, audit, () => auditText(audit));
  printEnding(run);
  process.exitCode = audit.passed ? 0 : 1;
}
