import { up } from "../../runtime/life-cycle/life-cycle.js";
import { summaryOf } from "../../runtime/life-cycle/summaries.js";
import { type FormatOption, print } from "../output.js";

export default async function (file: string, options: FormatOption & { out?: string }): Promise<void> {
  const run = await up(file, options.out);
  print(options, summaryOf(run.record), () => run.id);
}
