/** One command in a live run. */
import { InputError } from "../../core/errors.js";
import type { ExecOptions, ExecResult } from "../contract/driver.js";
import type { Run, TargetChoice } from "../runs/run.js";
import { abortable } from "../system/abortable.js";
import { stopAll } from "./finish.js";
import { lookAfterCommand, withMonitor } from "./tripwires/monitor.js";
import { requireUntripped } from "./tripwires/stopped.js";
import { execute, TimeLimit, withinTimeLimit } from "./workload.js";

export interface CommandSettings extends TargetChoice {
  /** A name or uid, with `:group` if wanted. @default the service's */
  user?: string;
  /** An absolute path. If the command cannot enter it, the status is 126. @default the service's */
  directory?: string;
  /** Added to the service's own. */
  variables?: Readonly<Record<string, string>>;
  /** The command and its children are then killed, and the status is 124. The image needs `timeout`. */
  timeoutSeconds?: number;
  /** Stops the waiting, and rejects. The command may go on. */
  signal?: AbortSignal;
}

export interface CommandEnd {
  status: number;
  /** `timeoutSeconds` ended it. */
  timedOut: boolean;
  /** The kernel killed a process for memory while it ran, whatever it then returned. */
  outOfMemory: boolean;
  sandbox: string;
  service: string;
}

export type Streams = Pick<ExecOptions, "stdin" | "stdout" | "stderr">;

const TIMED_OUT = 124;
const KILLED = 137;
const MOST_TIMEOUT_SECONDS = 7 * 24 * 3600;
/** How much longer to wait for a command that should have been killed. EC2 takes some seconds to deliver one. */
const GRACE_SECONDS = 60;

function refuse(message: string, fix: string): never {
  throw new InputError({ message, fix });
}

function requireValid(command: readonly string[], settings: CommandSettings): void {
  const { user, directory, variables = {}, timeoutSeconds } = settings;
  if (!Array.isArray(command) || !command[0])
    refuse("the command is not a list of words", 'Give the program and its arguments, such as ["sh", "-c", "…"].');
  if (
    ![...command, directory ?? "", ...Object.values(variables)].every(
      (text) => typeof text === "string" && !text.includes("\0"),
    )
  )
    refuse("a word or variable of the command is not text, or has a NUL byte", "Pass binary data as its input.");
  if (user !== undefined && !/^\w[\w.-]*(:\w[\w.-]*)?$/.test(user))
    refuse(`${JSON.stringify(user)} is not a user`, "Give a name or uid, with :group if wanted.");
  if (directory !== undefined && !directory.startsWith("/"))
    refuse(`${JSON.stringify(directory)} is not an absolute path`, "Start the directory with /.");
  const badName = Object.keys(variables).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (badName !== undefined)
    refuse(`${JSON.stringify(badName)} is not a variable's name`, "Use letters, digits and _.");
  if (timeoutSeconds !== undefined && !(timeoutSeconds > 0 && timeoutSeconds <= MOST_TIMEOUT_SECONDS))
    refuse(`${timeoutSeconds} s is not a time limit for a command`, "Give more than 0 seconds and at most 7 days.");
}

/** The settings as words before the command, which mean the same on every back end. No platform can end a command that it started. */
export function withSettings(
  command: readonly string[],
  { directory, variables = {}, timeoutSeconds }: CommandSettings,
): string[] {
  const assignments = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  const limit = timeoutSeconds === undefined ? [] : ["timeout", "-s", "KILL", `${Math.ceil(timeoutSeconds)}`];
  const enter = [
    "env",
    "--",
    ...assignments,
    "/bin/sh",
    "-c",
    'cd -- "$1" || exit 126; shift; exec "$@"',
    "sh",
    directory ?? ".",
  ];
  return [...limit, ...(directory !== undefined || assignments.length > 0 ? enter : []), ...command];
}

/** The sandbox can do away with `timeout`, so the waiting has a limit of its own. */
async function withinTimeout(
  timeoutSeconds: number | undefined,
  work: (signal: AbortSignal) => Promise<ExecResult>,
): Promise<Pick<CommandEnd, "status" | "timedOut" | "outOfMemory">> {
  const patience = new AbortController();
  const timer = timeoutSeconds && setTimeout(() => patience.abort(), (timeoutSeconds + GRACE_SECONDS) * 1000);
  const began = performance.now();
  try {
    const { status, outOfMemory = false } = await work(patience.signal);
    const timedOut = status === KILLED && performance.now() - began >= (timeoutSeconds ?? Infinity) * 1000;
    return { status: timedOut ? TIMED_OUT : status, timedOut, outOfMemory };
  } catch (error) {
    if (patience.signal.aborted) return { status: TIMED_OUT, timedOut: true, outOfMemory: false };
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** With no `streams` it has this process's. At the run's time limit the sandboxes are stopped, and kept for a snapshot. */
export async function execInRun(
  run: Run,
  command: readonly string[],
  settings: CommandSettings,
  streams?: Streams,
): Promise<CommandEnd> {
  requireValid(command, settings);
  const { user, timeoutSeconds } = settings;
  const target = await run.target(settings);
  requireUntripped(run, target.sandbox.name);
  const words = withSettings(command, settings);
  const start = (...signals: AbortSignal[]): Promise<ExecResult> => {
    const signal = AbortSignal.any([...signals, ...(settings.signal ? [settings.signal] : [])]);
    signal.throwIfAborted();
    if (!streams) return execute(run, target, words, { signal, user });
    return abortable(run.driver.exec(target, words, { ...streams, signal, user }), signal);
  };
  try {
    const end = await withinTimeLimit(run, (timeLimit) =>
      withMonitor(run, () => withinTimeout(timeoutSeconds, (patience) => start(timeLimit, patience)), target.sandbox),
    );
    await lookAfterCommand(run, [target.sandbox]);
    requireUntripped(run, target.sandbox.name);
    return { ...end, sandbox: target.sandbox.name, service: target.service.name };
  } catch (error) {
    if (error instanceof TimeLimit) await stopAll(run, await run.sandboxes());
    throw error;
  }
}
