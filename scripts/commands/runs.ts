import type { Command } from "commander";
import { InputError } from "../../core/errors.js";
import { parseBytes } from "../../core/quantities.js";
import { formatOption } from "../output.js";
import { lazy } from "./lazy.js";

export const ENV = ["<env>", "an environment file"] as const;
export const RUN = ["<run>", "a run's id"] as const;
export const OUT = [
  "--out <dir>",
  "the run's folder, which must be new or empty (default: under SANDFLEET_HOME)",
] as const;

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
    .action(lazy(() => import("../actions/up.js")));

  program
    .command("restore")
    .description("start a new run from a sandbox's latest snapshot, and print its id")
    .argument("<run>", "a run's id, or its folder")
    .option("--sandbox <name>", "a sandbox's name or number (default: the first)")
    .option("--under <env>", "an environment file of the same profile (default: the run's own, as it was)")
    .option(...OUT)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/restore.js")));

  program
    .command("destroy")
    .description("snapshot a run, then remove everything that it owns")
    .argument(...RUN)
    .option("--discard", "take no snapshot")
    .option("--forget", "remove nothing, and only record the end of a run whose daemon or cluster is gone for good")
    .option("--max-size <size>", "allow a larger snapshot than the environment does", size)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/destroy.js")));
}

function addPlatform(program: Command): void {
  const platform = program.command("platform").description("manage the controls that outlive runs");
  platform
    .command("up")
    .description("create or update an environment's platform stack")
    .argument(...ENV)
    .addOption(formatOption())
    .action(lazy(() => import("../actions/platform-up.js")));
  platform
    .command("destroy")
    .description("remove an environment's platform stack")
    .argument(...ENV)
    .addOption(formatOption())
    .option("--assume-no-runs", "go on if some runs may not have been seen")
    .action(lazy(() => import("../actions/platform-destroy.js")));
}

function addOverviews(program: Command): void {
  program
    .command("ls")
    .description("list the runs that have not ended")
    .argument("[env...]", "also look on these environments' back ends")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/ls.js")));

  program
    .command("doctor")
    .description("check versions, daemons, capacity and credentials")
    .argument("[env]", "an environment file (default: check the local Docker daemon)")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/doctor.js")));
}

function addReap(program: Command): void {
  program
    .command("reap")
    .description("snapshot and destroy the runs that have expired or lost their process")
    .argument("[env...]", "also look on these environments' back ends")
    .option("--dry-run", "only list them")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/reap.js")));
}

/** The commands that start, end and list runs. */
export function addRunCommands(program: Command): void {
  addUpAndDestroy(program);
  addPlatform(program);
  addOverviews(program);
  addReap(program);
}
