import type { Command } from "commander";
import type { LoadedEnvironment } from "../../core/environment/environment.js";
import { InputError } from "../../core/errors.js";
import { printableLines } from "../../core/printable.js";
import { parseBytes } from "../../core/quantities.js";
import { table } from "../../core/table.js";
import { type FormatOption, formatOption, print } from "../output.js";

export const ENV = ["<env>", "an environment file"] as const;
export const RUN = ["<run>", "a run's id"] as const;
export const OUT = [
  "--out <dir>",
  "the run's folder, which must be new or empty (default: under SANDFLEET_HOME)",
] as const;

export async function load(file: string): Promise<LoadedEnvironment> {
  const [{ loadEnvironment }, { disk }] = await Promise.all([
    import("../../core/environment/load.js"),
    import("../../policy-packs/sources/disk.js"),
  ]);
  return loadEnvironment(file, disk);
}

function size(text: string): number {
  const bytes = parseBytes(text);
  if (bytes === undefined)
    throw new InputError({ message: `"${text}" is not a size`, fix: "Write a size such as 20g." });
  return bytes;
}

function addUpAndDestroy(program: Command): void {
  program
    .command("up")
    .description("create and verify an environment, and print the run's id")
    .argument(...ENV)
    .option(...OUT)
    .addOption(formatOption())
    .action(async (file: string, options: FormatOption & { out?: string }) => {
      const [{ up }, { summaryOf }] = await Promise.all([
        import("../../runtime/life-cycle/life-cycle.js"),
        import("../../runtime/life-cycle/summaries.js"),
      ]);
      const run = await up(file, options.out);
      print(options, summaryOf(run.record), () => run.id);
    });

  program
    .command("destroy")
    .description("snapshot a run, then remove everything that it owns")
    .argument(...RUN)
    .option("--discard", "take no snapshot")
    .option("--forget", "remove nothing, and only record the end of a run whose daemon or cluster is gone for good")
    .option("--max-size <size>", "allow a larger snapshot than the environment does", size)
    .addOption(formatOption())
    .action(async (id: string, options: FormatOption & { discard?: boolean; forget?: boolean; maxSize?: number }) => {
      const [{ openRun }, { finishRun }, { interruptibly }, { summaryOf, printEnding }] = await Promise.all([
        import("../../runtime/runs/find-runs.js"),
        import("../../runtime/life-cycle/finish.js"),
        import("../../runtime/system/interruption.js"),
        import("../../runtime/life-cycle/summaries.js"),
      ]);
      const run = await openRun(id);
      const outcome = { kind: "destroyed", message: "destroyed on request" } as const;
      await interruptibly(() =>
        finishRun(run, outcome, { discard: options.discard, forget: options.forget, maxBytes: options.maxSize }),
      );
      printEnding(run);
      print(options, summaryOf(run.record), () => run.record.folder);
    });
}

function addPlatform(program: Command): void {
  const platform = program.command("platform").description("manage the controls that outlive runs");
  for (const [action, description] of [
    ["up", "create or update"],
    ["destroy", "remove"],
  ] as const) {
    const command = platform
      .command(action)
      .description(`${description} an environment's platform stack`)
      .argument(...ENV)
      .addOption(formatOption());
    if (action === "destroy") command.option("--assume-no-runs", "go on if some runs may not have been seen");
    command.action(async (file: string, options: FormatOption & { assumeNoRuns?: boolean }) => {
      const [{ platformDestroy, platformUp }, { interruptibly }] = await Promise.all([
        import("../../runtime/life-cycle/platform.js"),
        import("../../runtime/system/interruption.js"),
      ]);
      const loaded = await load(file);
      const stack = await interruptibly((signal) =>
        action === "up" ? platformUp(loaded, signal) : platformDestroy(loaded, options),
      );
      print(options, { stack }, () => stack);
    });
  }
}

function addOverviews(program: Command): void {
  program
    .command("ls")
    .description("list the runs that have not ended")
    .argument("[env...]", "also look on these environments' back ends")
    .addOption(formatOption())
    .action(async (files: string[], options: FormatOption) => {
      const [{ findRuns }, { runTable, summaryOf }, { progress }] = await Promise.all([
        import("../../runtime/runs/find-runs.js"),
        import("../../runtime/life-cycle/summaries.js"),
        import("../../runtime/system/progress.js"),
      ]);
      const { records, warnings } = await findRuns(
        (await Promise.all(files.map(load))).map(({ environment }) => environment),
      );
      for (const warning of warnings) progress.say(`warning: ${warning}`);
      print(options, { runs: records.map(summaryOf), warnings }, () => runTable(records));
    });

  program
    .command("doctor")
    .description("check versions, daemons, capacity and credentials")
    .argument("[env]", "an environment file (default: check the local Docker daemon)")
    .addOption(formatOption())
    .action(async (file: string | undefined, options: FormatOption) => {
      const { diagnose } = await import("../../runtime/life-cycle/doctor.js");
      const checks = await diagnose(file === undefined ? undefined : (await load(file)).environment);
      const rows = checks.flatMap(({ status, name, message, fix }) => [
        [status, name, message],
        ...(fix ? [["", "", `fix: ${fix}`]] : []),
      ]);
      print(options, { checks }, () => table(rows));
      if (checks.some(({ status }) => status === "problem")) process.exitCode = 3;
    });
}

function addReap(program: Command): void {
  program
    .command("reap")
    .description("snapshot and destroy the runs that have expired or lost their process")
    .argument("[env...]", "also look on these environments' back ends")
    .option("--dry-run", "only list them")
    .addOption(formatOption())
    .action(async (files: string[], options: FormatOption & { dryRun?: boolean }) => {
      const [{ reap }, { interruptibly }] = await Promise.all([
        import("../../runtime/life-cycle/reap.js"),
        import("../../runtime/system/interruption.js"),
      ]);
      const environments = (await Promise.all(files.map(load))).map(({ environment }) => environment);
      const { reaped, warnings } = await interruptibly(() => reap({ dryRun: options.dryRun, environments }));
      const failures = reaped.flatMap(({ run, error }) => (error === undefined ? [] : `${run}: ${error}`));
      const text = (): string =>
        table(reaped.map(({ run, reason, folder, error }) => [run, reason, error ? "failed" : folder]));
      print(options, { reaped, warnings }, text);
      // A back end that could not be searched may hold what should have been reaped.
      for (const problem of [...failures, ...warnings]) process.stderr.write(`sandfleet: ${printableLines(problem)}\n`);
      if (failures.length + warnings.length > 0) process.exitCode = 3;
    });
}

/** The commands that start, end and list runs. Each loads its code only when it runs. */
export function addRunCommands(program: Command): void {
  addUpAndDestroy(program);
  addPlatform(program);
  addOverviews(program);
  addReap(program);
}
