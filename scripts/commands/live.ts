import type { Command } from "commander";
import { formatOption } from "../output.js";
import { lazy } from "./lazy.js";
import { RUN } from "./runs.js";

function withTarget(command: Command): Command {
  return command
    .option("--sandbox <name>", "a sandbox's name or number (default: the first)")
    .option("--service <name>", "a service (default: the environment's default service)");
}

function addExec(program: Command): void {
  withTarget(program.command("exec"))
    .description("run a command in a sandbox")
    .argument(...RUN)
    .argument("<command...>", "the program and its arguments, after a --")
    .option("--user <user>", "a name or uid, with :group if wanted (default: the service's)")
    .option("--workdir <path>", "the directory that it starts in (default: the service's)")
    .option("--env <NAME=value>", "a variable; repeat it for more", (one, others: string[] = []) => [...others, one])
    .option("--timeout <duration>", "kill it after this time, such as 30s or 5m, and return 124")
    .action(lazy(() => import("../actions/exec.js")));
}

function addCopy(program: Command): void {
  withTarget(program.command("cp"))
    .description("copy a file or folder into or out of a sandbox")
    .argument("<source>", "a path here, or RUN:/path")
    .argument("<destination>", "RUN:/path, or a path here")
    .action(lazy(() => import("../actions/cp.js")));
}

function addSnapshot(program: Command): void {
  const snapshot = program.command("snapshot").description("take, list, compare and read snapshots");
  snapshot
    .command("take", { isDefault: true })
    .description("snapshot a live run; `take` may be left out")
    .argument(...RUN)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/snapshot-take.js")));

  snapshot
    .command("ls")
    .description("list the snapshots that runs from this machine have left")
    .argument("[run]", "only this run's")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/snapshot-ls.js")));

  const saved = ["<run>", "a run's id, or its folder; its latest snapshot is read"] as const;
  withTarget(snapshot.command("diff"))
    .description("list what a sandbox added, changed and deleted, with text diffs")
    .argument(...saved)
    .option("--all", "also list what is in the places that a harness writes")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/snapshot-diff.js")));

  withTarget(snapshot.command("cat"))
    .description("print one file of a snapshot")
    .argument(...saved)
    .argument("<path>", "as it was in the sandbox")
    .action(lazy(() => import("../actions/snapshot-cat.js")));
}

function addVerify(program: Command): void {
  program
    .command("verify")
    .description("test a run's live boundary from inside")
    .argument(...RUN)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/verify.js")));
}

function addDenied(program: Command): void {
  program
    .command("denied")
    .description("list the names that a run's gateways refused")
    .argument(...RUN)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/denied.js")));
}

/** The commands that work with one run. */
export function addLiveCommands(program: Command): void {
  for (const add of [addExec, addCopy, addSnapshot, addVerify, addDenied]) add(program);
}
