import { printableLines } from "../../core/printable.js";
import { table } from "../../core/table.js";
import { reap } from "../../runtime/life-cycle/reap.js";
import { interruptibly } from "../../runtime/system/interruption.js";
import { type FormatOption, print } from "../output.js";
import { environmentsIn } from "./environment-files.js";

export default async function (files: string[], options: FormatOption & { dryRun?: boolean }): Promise<void> {
  const environments = await environmentsIn(files);
  const { reaped, warnings } = await interruptibly(() => reap({ dryRun: options.dryRun, environments }));
  const failures = reaped.flatMap(({ run, error }) => (error === undefined ? [] : `${run}: ${error}`));
  const text = (): string =>
    table(reaped.map(({ run, reason, folder, error }) => [run, reason, error ? "failed" : folder]));
  print(options, { reaped, warnings }, text);
  // A back end that could not be searched may hold what should have been reaped.
  for (const problem of [...failures, ...warnings]) process.stderr.write(`sandfleet: ${printableLines(problem)}\n`);
  if (failures.length + warnings.length > 0) process.exitCode = 3;
}
