import { type Command, Option } from "commander";
import { InputError } from "../../core/errors.js";
import type { SnapshotMode } from "../../runtime/inspect/protocol.js";
import { type FormatOption, formatOption, print } from "../output.js";
import { ENV, OUT, RUN } from "./runs.js";

function snapshotOption(): Option {
  const modes: SnapshotMode[] = ["all", "failed", "none"];
  return new Option("--snapshot <samples>", "which of a harness's samples to snapshot (default: all)").choices(modes);
}

function addRun(program: Command): void {
  program
    .command("run")
    .description("create an environment, run a command in each sandbox, snapshot and destroy")
    .argument(...ENV)
    .argument("<command...>", "after --")
    .option(...OUT)
    .option("--harness", "run the command on this machine, pointed at the environment: inspect eval …")
    .addOption(snapshotOption())
    .action(
      async (file: string, command: string[], options: { out?: string; harness?: true; snapshot?: SnapshotMode }) => {
        if (options.snapshot && !options.harness)
          throw new InputError({
            message: "--snapshot chooses among a harness's samples",
            fix: "Add --harness, or leave it out.",
          });
        const { printEnding } = await import("../../runtime/life-cycle/summaries.js");
        const { run, outcome } = options.harness
          ? await (await import("../../runtime/inspect/run-harness.js")).runHarness(file, command, options)
          : await (await import("../../runtime/life-cycle/life-cycle.js")).runInside(file, command, options.out);
        printEnding(run, outcome);
        process.exitCode = outcome.status;
      },
    );
}

function addEnv(program: Command): void {
  program
    .command("env")
    .description('print the variables that point Inspect at a live run: eval "$(sandfleet env RUN)"')
    .argument(...RUN)
    .addOption(snapshotOption())
    .addOption(formatOption())
    .action(async (id: string, options: FormatOption & { snapshot?: SnapshotMode }) => {
      const [{ openLiveRun }, { harnessVariables, shellExports }] = await Promise.all([
        import("../../runtime/runs/find-runs.js"),
        import("../../runtime/inspect/variables.js"),
      ]);
      const variables = await harnessVariables(await openLiveRun(id), options.snapshot ?? "all");
      print(options, variables, () => shellExports(variables));
    });
}

function addAudit(program: Command): void {
  program
    .command("audit")
    .description("compare each sample of Inspect's logs with the run's profile")
    .argument(...RUN)
    .argument("<logs...>", ".eval and .json logs, or folders of them")
    .addOption(formatOption())
    .action(async (id: string, logs: string[], options: FormatOption) => {
      const [{ openRun }, { auditRun }, { auditText }, { printEnding }] = await Promise.all([
        import("../../runtime/runs/find-runs.js"),
        import("../../runtime/inspect/audit/audit.js"),
        import("../../runtime/inspect/audit/text.js"),
        import("../../runtime/life-cycle/summaries.js"),
      ]);
      const run = await openRun(id);
      const audit = await auditRun(run, logs);
      print(options, audit, () => auditText(audit));
      printEnding(run);
      process.exitCode = audit.passed ? 0 : 1;
    });
}

function addGuard(program: Command): void {
  program
    .command("guard", { hidden: true })
    .description("answer the Inspect plugin, which starts this itself")
    .argument(...RUN)
    .addOption(snapshotOption())
    .action(async (id: string, { snapshot = "all" }: { snapshot?: SnapshotMode }) => {
      await (await import("../../runtime/inspect/serve.js")).serveGuard(id, snapshot);
    });
}

/** `run`, and the commands that serve a harness. Each loads its code only when it runs. */
export function addHarnessCommands(program: Command): void {
  addRun(program);
  addEnv(program);
  addAudit(program);
  addGuard(program);
}
