import type { Command } from "commander";
import { engineSettings } from "../../core/backends/docker/engine.js";
import { InputError } from "../../core/errors.js";
import { check, exitStatusOf } from "../../review/check.js";
import type { Kind } from "../../review/kinds.js";
import { parseLimits } from "../../review/options.js";
import { reportText } from "../../review/report-text.js";
import { type FormatOption, print, reportFailure } from "../output.js";

interface CheckFlags extends FormatOption {
  profile?: string;
  allow?: string[];
  exceptions?: string;
  dockerEngine?: string;
  approvers?: string;
  under?: string;
  kind?: Kind;
  skipForeign?: boolean;
  verbose?: boolean;
}

export default async function (paths: string[], flags: CheckFlags, command: Command): Promise<void> {
  const report = await check(paths, {
    ...(await parseLimits(flags)),
    settings: engineSettings(flags.dockerEngine),
    approvers: flags.approvers || undefined,
    under: flags.under,
    kind: flags.kind,
    skipForeign: flags.skipForeign,
  });
  if (flags.format === "sarif") {
    // It loads every back end's rules, which a compose file alone does not need.
    const { sarifOf } = await import("../../review/sarif.js");
    print({ format: "json" }, sarifOf(report, command.parent?.version()), String);
  } else print(flags, report, () => reportText(report, flags.verbose));
  if (report.errors.length > 0) reportFailure(new InputError(report.errors));
  process.exitCode = exitStatusOf(report);
}
