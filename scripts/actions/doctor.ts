import { table } from "../../core/table.js";
import { diagnose } from "../../runtime/life-cycle/doctor.js";
import { type FormatOption, print } from "../output.js";
import { environmentsIn } from "./environment-files.js";

export default async function (file: string | undefined, options: FormatOption): Promise<void> {
  const [environment] = await environmentsIn(file === undefined ? [] : [file]);
  const checks = await diagnose(environment);
  const rows = checks.flatMap(({ status, name, message, fix }) => [
    [status, name, message],
    ...(fix ? [["", "", `fix: ${fix}`]] : []),
  ]);
  print(options, { checks }, () => table(rows));
  if (checks.some(({ status }) => status === "problem")) process.exitCode = 3;
}
