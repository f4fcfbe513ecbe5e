import { type Command, Option } from "commander";
import type { SnapshotMode } from "../../runtime/inspect/protocol.js";
import { formatOption } from "../output.js";
import { lazy } from "./lazy.js";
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
    .argument("<command...>", "the program and its arguments, after a --")
    .option(...OUT)
    .option("--harness", "run the command on this machine, pointed at the environment: inspect eval …, harbor run …")
    .addOption(snapshotOption())
    .action(lazy(() => import("../actions/run.js")));
}

function addLearn(program: Command): void {
  program
    .command("learn")
    .description("run a trusted command with every public name open, and print the `allow` list that it needed")
    .argument(...ENV)
    .argument("<command...>", "the program and its arguments, after a --")
    .option("--write <file>", "also write the list as a file to `include`")
    .option("--harness", "run the command on this machine, and learn from its samples: inspect eval …")
    .option(...OUT)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/learn.js")));
}

function addEnv(program: Command): void {
  program
    .command("env")
    .description('print the variables that point a harness at a live run: eval "$(sandfleet env RUN)"')
    .argument(...RUN)
    .addOption(snapshotOption())
    .addOption(formatOption())
    .action(lazy(() => import("../actions/env.js")));
}

function addAudit(program: Command): void {
  program
    .command("audit")
    .description("compare each sample of Inspect's logs or Harbor's results with the run's profile")
    .argument(...RUN)
    .argument("<logs...>", ".eval and .json logs, or folders of them")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/audit.js")));
}

function addGuard(program: Command): void {
  program
    .command("guard", { hidden: true })
    .description("answer a harness's adapter, which starts this itself")
    .argument(...RUN)
    .addOption(snapshotOption())
    .action(lazy(() => import("../actions/guard.js")));
}

/** `run`, and the commands that serve a harness. */
export function addHarnessCommands(program: Command): void {
  addRun(program);
  addLearn(program);
  addEnv(program);
  addAudit(program);
  addGuard(program);
}
