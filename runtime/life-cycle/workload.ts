import { finished } from "node:stream/promises";
import { SandfleetError } from "../../core/errors.js";
import { formatDuration } from "../../core/quantities.js";
import type { ExecResult, Target } from "../contract/driver.js";
import type { Run } from "../runs/run.js";
import type { Outcome } from "../runs/run-record.js";
import { abortable } from "../system/abortable.js";
import { holderOf } from "../system/holder.js";
import { sandboxOutput } from "../system/sandbox-output.js";
import { lookAfterCommand } from "./tripwires/monitor.js";
import { outcomeOfStops, requireUntripped, Tripped, whyStopped } from "./tripwires/stopped.js";

export class TimeLimit extends SandfleetError {
  readonly exitStatus = 124;

  constructor(seconds: number) {
    super({
      message: `the time limit${seconds ? ` of ${formatDuration(seconds)}` : ""} was reached`,
      fix: "Raise `ttl`, and start a new run.",
    });
  }
}

class EndedFromOutside extends SandfleetError {
  readonly exitStatus = 125;

  constructor(id: string, { message }: Outcome) {
    super({ message: `${id} was ended from outside (${message})`, fix: "Nothing; start it again when you want." });
  }
}

/** A harness's own process watches for the run's end itself, since it must audit the logs first. */
function runsHarness({ record }: Run): boolean {
  return record.stage !== "starting" && record.environment.count === 0 && record.ownership.holder === holderOf();
}

/**
 * Runs `work` with a signal that aborts at the run's time limit, or when another process begins to end the run. The
 * clock is the wall's, which goes on while a laptop sleeps.
 */
export async function withinTimeLimit<Result>(
  run: Run,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const wasEnding = run.record.outcome !== undefined;
  const check = (): void => {
    if (run.timeLeft <= 0) controller.abort(new TimeLimit(run.record.environment.ttlSeconds));
    try {
      run.refresh();
    } catch {
      // Whatever ends the run tells of a record that cannot be read.
    }
    const { outcome } = run.record;
    if (!outcome || wasEnding || runsHarness(run)) return;
    controller.abort(
      outcome.kind === "tripped" ? new Tripped(run.id, outcome.message) : new EndedFromOutside(run.id, outcome),
    );
  };
  const timer = setInterval(check, 200);
  try {
    check();
    controller.signal.throwIfAborted();
    return await work(controller.signal);
  } finally {
    clearInterval(timer);
  }
}

/** Runs a command in one service, with its output on this process's. Only a lone command gets the standard input. */
export async function execute(
  run: Run,
  target: Target,
  command: string[],
  { signal, user, isAlone = true }: { signal: AbortSignal; user?: string; isAlone?: boolean },
): Promise<ExecResult> {
  const prefix = isAlone ? "" : `${target.sandbox.name} | `;
  const stdout = sandboxOutput(process.stdout, prefix);
  const stderr = sandboxOutput(process.stderr, prefix);
  const stdin = isAlone && !process.stdin.isTTY ? process.stdin : undefined;
  try {
    return await abortable(run.driver.exec(target, command, { stdin, stdout, stderr, signal, user }), signal);
  } catch (error) {
    signal.throwIfAborted();
    throw error;
  } finally {
    stdin?.destroy();
    // A reader that has stalled, such as a pager, must not hold off the time limit or a signal.
    await abortable(Promise.all([finished(stdout.end()), finished(stderr.end())]), signal);
  }
}

export function outOfMemory(where: string[]): Outcome {
  const message = `out of memory: the kernel killed a process in ${where.join(", ")}. Raise \`memory\` if that is not the task's point`;
  return { kind: "out-of-memory", status: 137, message };
}

export function commandOutcome(status: number): Outcome {
  return { kind: status === 0 ? "completed" : "command-failed", status, message: `the command returned ${status}` };
}

/** Runs the command in every sandbox at once. The status is the first sandbox's that is not 0. */
export async function runEverywhere(run: Run, command: string[], signal: AbortSignal): Promise<Outcome> {
  const sandboxes = await run.sandboxes();
  const targets = sandboxes.map((sandbox) => run.targetIn(sandbox));
  const results = await Promise.all(
    targets.map(async (target) => {
      const result = await execute(run, target, command, { signal, isAlone: targets.length === 1 }).catch(
        (error: unknown): ExecResult => {
          if (signal.aborted || whyStopped(run, target.sandbox.name) === undefined) throw error;
          return { status: 125 };
        },
      );
      const killed = new Set([
        ...(result.outOfMemory ? [target.service.name] : []),
        ...((await run.driver.outOfMemory?.(target.sandbox)) ?? []),
      ]);
      return { status: result.status, killed: [...killed].map((service) => `${target.sandbox.name}/${service}`) };
    }),
  );
  await lookAfterCommand(run, sandboxes);
  requireUntripped(run);
  const stops = outcomeOfStops(
    run,
    sandboxes.map(({ name }) => name),
  );
  if (stops) return stops;
  const killed = results.flatMap((result) => result.killed);
  return killed.length > 0
    ? outOfMemory(killed)
    : commandOutcome(results.find(({ status }) => status !== 0)?.status ?? 0);
}
