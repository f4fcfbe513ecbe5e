import type { Command } from "commander";
import { InputError } from "../../core/errors.js";
import { isRunId } from "../../core/ownership.js";
import { formatBytes } from "../../core/quantities.js";
import { table } from "../../core/table.js";
import type { SnapshotEntry } from "../../runtime/evidence/run-folder.js";
import type { Run, TargetChoice } from "../../runtime/runs/run.js";
import { type FormatOption, formatOption, print } from "../output.js";
import { RUN } from "./runs.js";

async function liveRun(id: string): Promise<Run> {
  return (await import("../../runtime/runs/find-runs.js")).openLiveRun(id);
}

function withTarget(command: Command): Command {
  return command
    .option("--sandbox <name>", "a sandbox's name or number (default: the first)")
    .option("--service <name>", "a service (default: the environment's default service)");
}

function addExec(program: Command): void {
  withTarget(program.command("exec"))
    .description("run a command in a sandbox")
    .argument(...RUN)
    .argument("<command...>", "after --")
    .action(async (id: string, command: string[], choice: TargetChoice) => {
      const { execInRun } = await import("../../runtime/life-cycle/exec.js");
      process.exitCode = await execInRun(await liveRun(id), choice, command);
    });
}

/** `RUN:/path`, or undefined for a path of this machine. */
function remotePath(text: string): { id: string; path: string } | undefined {
  const [id = "", path] = text.split(/:(.*)/s);
  if (path === undefined || !isRunId(id)) return undefined;
  if (path.startsWith("/")) return { id, path };
  throw new InputError({
    message: `"${path}" is not an absolute path`,
    fix: `Write ${id}:/path, or ./${text} for a file here.`,
  });
}

function addCopy(program: Command): void {
  withTarget(program.command("cp"))
    .description("copy a file or folder into or out of a sandbox")
    .argument("<source>", "a path here, or RUN:/path")
    .argument("<destination>", "RUN:/path, or a path here")
    .action(async (source: string, destination: string, choice: TargetChoice) => {
      const [from, to] = [remotePath(source), remotePath(destination)];
      const remote = from ?? to;
      if (!remote || (from && to)) {
        throw new InputError({
          message: "exactly one of the two paths must be in a run",
          fix: "Write it as RUN:/path.",
        });
      }
      const [{ copyIn, copyOut }, { progress }] = await Promise.all([
        import("../../runtime/life-cycle/copy.js"),
        import("../../runtime/system/progress.js"),
      ]);
      const run = await liveRun(remote.id);
      const target = await run.target(choice);
      if (to) return copyIn(run, target, source, to.path);
      const leftOut = await copyOut(run, target, remote.path, destination);
      for (const { name, why } of leftOut) progress.say(`left out ${JSON.stringify(name)}: ${why}`);
      if (leftOut.length > 0) process.exitCode = 1;
    });
}

function snapshotRows(folder: string, snapshots: SnapshotEntry[]): string[][] {
  return snapshots.map(({ sandbox, file, id, bytes }) => [
    sandbox,
    file === undefined ? `${id}` : `${folder}/${file}`,
    bytes === undefined ? "" : formatBytes(bytes),
  ]);
}

function addSnapshot(program: Command): void {
  const snapshot = program.command("snapshot").description("snapshot a live run into its folder, or list snapshots");
  snapshot
    .command("take", { isDefault: true })
    .description("snapshot a live run; `take` may be left out")
    .argument(...RUN)
    .addOption(formatOption())
    .action(async (id: string, options: FormatOption) => {
      const [{ snapshotNow }, { interruptibly }] = await Promise.all([
        import("../../runtime/life-cycle/snapshot.js"),
        import("../../runtime/system/interruption.js"),
      ]);
      const run = await liveRun(id);
      const { folder } = run.record;
      // An interruption must not leave the services paused.
      const snapshots = await interruptibly(() => snapshotNow(run));
      print(options, { run: id, folder, snapshots }, () => table(snapshotRows(folder, snapshots)));
    });

  snapshot
    .command("ls")
    .description("list the snapshots that runs from this machine have left")
    .argument("[run]", "only this run's")
    .addOption(formatOption())
    .action(async (id: string | undefined, options: FormatOption) => {
      const runs = (await import("../../runtime/life-cycle/snapshot.js")).listSnapshots(id);
      const rows = runs.flatMap(({ run, folder, snapshots }) =>
        snapshotRows(folder, snapshots).map((row) => [run, ...row]),
      );
      print(options, { runs }, () => table([["RUN", "SANDBOX", "SNAPSHOT", "SIZE"], ...rows]));
    });
}

function addVerify(program: Command): void {
  program
    .command("verify")
    .description("test a run's live boundary from inside")
    .argument(...RUN)
    .addOption(formatOption())
    .action(async (id: string, options: FormatOption) => {
      const [{ verifyRun }, { blocks }, run] = await Promise.all([
        import("../../runtime/life-cycle/verify.js"),
        import("../../runtime/probes/results.js"),
        liveRun(id),
      ]);
      const { results } = await verifyRun(run);
      const rows = results.map(({ status, probe, sandbox, service, detail, exception }) => [
        `${sandbox}/${service}`,
        probe,
        status,
        exception ? `${detail} (excepted by ${exception.owner} until ${exception.expires})` : detail,
      ]);
      const holds = !results.some(blocks);
      print(options, { run: id, holds, results }, () => table(rows));
      if (!holds) process.exitCode = 1;
    });
}

function addDenied(program: Command): void {
  program
    .command("denied")
    .description("list the names that a run's gateways refused")
    .argument(...RUN)
    .addOption(formatOption())
    .action(async (id: string, options: FormatOption) => {
      const [{ openRun }, { currentEgress, denialText, summarizeDenials }] = await Promise.all([
        import("../../runtime/runs/find-runs.js"),
        import("../../runtime/evidence/egress.js"),
      ]);
      const run = await openRun(id);
      const { network } = run.record.environment.profile;
      const summary = summarizeDenials(await currentEgress(run));
      const text = (): string =>
        network === "N1" ? denialText(summary) : `${id} is ${network}; only N1 has a list of names, and a log.`;
      print(options, { run: id, network, ...summary }, text);
    });
}

function addEvidence(program: Command): void {
  program
    .command("evidence")
    .description("check a run's folder against its manifest")
    .argument("<dir>", "a run's folder")
    .option("--expect <sha256>", "the manifest's digest, as the run printed it")
    .addOption(formatOption())
    .action(async (folder: string, options: FormatOption & { expect?: string }) => {
      const check = await (await import("../../runtime/evidence/manifest.js")).checkEvidence(folder, options.expect);
      const intact = `${check.run}: all ${check.files} files match the manifest (sha256 ${check.digest})`;
      print(options, check, () =>
        check.intact ? intact : table(check.differences.map(({ change, file }) => [change, file])),
      );
      if (!check.intact) process.exitCode = 1;
    });
}

/** The commands that work with one run. Each loads its code only when it runs. */
export function addLiveCommands(program: Command): void {
  for (const add of [addExec, addCopy, addSnapshot, addVerify, addDenied, addEvidence]) add(program);
}
