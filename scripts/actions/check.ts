import type { Command } from "commander";
import { InputError } from "../../core/errors.js";
import { exitStatusOf } from "../../review/check.js";
import { reportText } from "../../review/report-text.js";
import { type CheckOptions, checkFiles } from "../api/check.js";
import { type FormatOption, print, reportFailure } from "../output.js";

interface CheckFlags extends CheckOptions, FormatOption {
  verbose?: boolean;
}

export default async function (paths: string[], flags: CheckFlags, command: Command): Promise<void> {
  const report = await checkFiles(paths, flags);
  if (flags.format === "sarif") {
    // It loads every back end's rules, which a compose file alone does not need.
    const { sarifOf } = await import("../../review/sarif.js");
    print({ format: "json" }, sarifOf(report, command.parent?.version()), String);
  } else print(flags, report, () => reportText(report, flags.verbose));
  if (report.errors.length > 0) reportFailure(new InputError(report.errors));
  process.exitCode = exitStatusOf(report);
}
