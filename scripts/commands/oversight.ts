import { type Command, Option } from "commander";
import { formatOption } from "../output.js";
import { lazy } from "./lazy.js";

/** The commands of whoever oversees a run. */
export function addOversightCommands(program: Command): void {
  program
    .command("watch")
    .description("show samples, refusals, limits and rounds of probes as they happen")
    .argument("[run]", "a run's id (default: every run of this machine, until Ctrl-C)")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/watch.js")));

  program
    .command("stop")
    .description("cut off and freeze a run at once, then snapshot and destroy it")
    .argument("[run]", "a run's id")
    .option("--all", "every run that `ls` lists, whoever owns it")
    .option("--keep", "leave it frozen, until `destroy` or its time limit")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/stop.js")));

  program
    .command("evidence")
    .description("check a run's folder against its manifest; sign it, or check its signature")
    .argument("<dir>", "a run's folder")
    .option("--expect <sha256>", "the manifest's digest, as the run printed it")
    .addOption(new Option("--sign <key>", "sign the folder with this SSH key").conflicts("signers"))
    .option("--signers <file>", "require a signature by someone in this allowed_signers file")
    .addOption(formatOption())
    .action(lazy(() => import("../actions/evidence.js")));
}
