import { runTable, summaryOf } from "../../runtime/life-cycle/summaries.js";
import { findRuns } from "../../runtime/runs/find-runs.js";
import { progress } from "../../runtime/system/progress.js";
import { type FormatOption, print } from "../output.js";
import { environmentsIn } from "./environment-files.js";

export default async function (files: string[], options: FormatOption): Promise<void> {
  const { records, warnings } = await findRuns(await environmentsIn(files));
  for (const warning of warnings) progress.say(`warning: ${warning}`);
  print(options, { runs: records.map(summaryOf), warnings }, () => runTable(records));
}
