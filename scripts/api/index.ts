/** `sandfleet/runs`: runs from code. The command line is built on it. Each part loads what it needs when it is first called. */
import pLimit from "p-limit";
import type { Report } from "../../review/check.js";
import type { RestoreOptions } from "../../runtime/life-cycle/restore/index.js";
import { openRun } from "../../runtime/runs/find-runs.js";
import type { CheckOptions } from "./check.js";
import { RunHandle } from "./run-handle.js";

export { InfrastructureError, InputError, type Problem, RejectedError, SandfleetError } from "../../core/errors.js";
export type { Finding } from "../../core/findings.js";
export type { CommandEnd } from "../../runtime/life-cycle/exec.js";
export type { RunSummary } from "../../runtime/life-cycle/summaries.js";
export type { TargetChoice } from "../../runtime/runs/run.js";
export type { DestroyOptions, ExecOptions, ExecResult, SandboxSummary, Verification } from "./run-handle.js";
export type { CheckOptions, Report, RestoreOptions, RunHandle };

/** Judges files and folders offline. A file that is rejected or cannot be read is in the report, and is not thrown. */
export async function check(
  paths: string | readonly string[],
  options: CheckOptions = {},
): Promise<Report & { isAccepted: boolean }> {
  const { checkFiles } = await import("./check.js");
  const { exitStatusOf } = await import("../../review/check.js");
  const report = await checkFiles([paths].flat(), options);
  return { ...report, isAccepted: exitStatusOf(report) === 0 };
}

export interface UpOptions {
  /** The run's folder, for its snapshots and evidence. @default one in sandfleet's home */
  out?: string;
}

/** Pulumi's SDK keeps the program that it is planning in global state. */
const oneAtATime = pLimit(1);

/** Gates, creates and verifies a run of an environment file. If any of that fails, it leaves nothing and throws. */
export async function up(file: string, { out }: UpOptions = {}): Promise<RunHandle> {
  const lifeCycle = await import("../../runtime/life-cycle/life-cycle.js");
  return new RunHandle(await oneAtATime(() => lifeCycle.up(file, out)));
}

/** As `up`, from the latest snapshot of one sandbox of an earlier run. `run` is that run's id or its folder. */
export async function restore(run: string, options: RestoreOptions = {}): Promise<RunHandle> {
  const restoring = await import("../../runtime/life-cycle/restore/index.js");
  return new RunHandle(await oneAtATime(() => restoring.restore(run, options)));
}

/** A run that any process started, ended or not. */
export async function open(id: string): Promise<RunHandle> {
  return new RunHandle(await openRun(id));
}
