import type { Command } from "commander";
import { ENV, OUT } from "./runs.js";

function addRun(program: Command): void {
  program
    .command("run")
    .description("create an environment, run a command in each sandbox, snapshot and destroy")
    .argument(...ENV)
    .argument("<command...>", "after --")
    .option(...OUT)
    .action(async (file: string, command: string[], options: { out?: string }) => {
      const [{ runInside }, { tellEnd }] = await Promise.all([
        import("../../runtime/life-cycle.js"),
        import("../../runtime/summaries.js"),
      ]);
      const { run, outcome } = await runInside(file, command, options.out);
      tellEnd(run, outcome);
      process.exitCode = outcome.status;
    });
}

/** `run`, and the commands that serve a harness. Each loads its code only when it runs. */
export function addHarnessCommands(program: Command): void {
  addRun(program);
}
