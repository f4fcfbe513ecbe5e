/** The harness's command, on this machine. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { constants as os } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { InputError } from "../../core/errors.js";
import { findProgram } from "../system/programs.js";
import { progress } from "../system/progress.js";
import { requireHarborAdapter } from "./harbor.js";
import { installAdvice } from "./variables.js";

/** How long Inspect gets to write its log and to save its samples. The run's end snapshots whatever it leaves. */
const GRACE_SECONDS = 120;

const FINDS_PLUGIN = "import importlib.util; print(importlib.util.find_spec('sandfleet_inspect') is not None)";

export function isKnownHarness([program = ""]: string[]): boolean {
  return ["inspect", "harbor"].includes(basename(program));
}

/** What can be known before anything is created. In any other command, Inspect itself stops if it lacks the plugin. */
export async function requireRunnable([program = ""]: string[]): Promise<void> {
  const file = findProgram(program);
  if (file === undefined) {
    const fix = "Activate the Python environment that has the harness, or give the program's path.";
    throw new InputError({ message: `there is no program "${program}" on this machine`, fix });
  }
  if (basename(file) === "harbor") return requireHarborAdapter(file);
  if (basename(file) !== "inspect") return;
  const python = /^#!(\/\S*python[\d.]*)\n/.exec(readFileSync(file, "utf8"))?.[1];
  const answer = python && (await promisify(execFile)(python, ["-c", FINDS_PLUGIN]).catch(() => undefined));
  if (answer && answer.stdout.trim() === "False")
    throw new InputError({ message: `${file} does not have the sandfleet plugin`, fix: installAdvice(python) });
}

export interface CommandOptions {
  variables: Record<string, string>;
  signal: AbortSignal;
  /** Whether something that the command started is still at work, though the command itself has ended. */
  isBusy(): boolean;
  /** Keeps standard output free for what sandfleet itself prints. */
  printsToStderr?: boolean;
}

/**
 * Runs the command and returns its status. It has a session of its own, so Ctrl-C reaches it only from here, once.
 * Every reason to stop becomes SIGINT, the only signal after which Inspect cleans up.
 */
export async function runCommand([program = "", ...args]: string[], options: CommandOptions): Promise<number> {
  const { variables, signal, isBusy, printsToStderr } = options;
  signal.throwIfAborted();
  const output = printsToStderr ? process.stderr : "inherit";
  const child = spawn(program, args, {
    detached: true,
    stdio: ["inherit", output, "inherit"],
    env: { ...process.env, ...variables },
  });
  const send = (name: NodeJS.Signals): void => {
    try {
      if (child.pid !== undefined) process.kill(-child.pid, name);
    } catch {
      // The whole group has ended.
    }
  };
  let deadline: NodeJS.Timeout | undefined;
  let isKilled = false;
  const interrupt = (): void => {
    send("SIGINT");
    deadline = setTimeout(() => {
      progress.say(`${program} has not stopped after ${GRACE_SECONDS} s, and is killed.`);
      isKilled = true;
      send("SIGKILL");
    }, GRACE_SECONDS * 1000);
  };
  const resize = (): void => send("SIGWINCH");
  signal.addEventListener("abort", interrupt, { once: true });
  process.on("SIGWINCH", resize);
  try {
    const [status, killedBy] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
    while (!isKilled && isBusy()) await sleep(50);
    return status ?? 128 + os.signals[killedBy];
  } finally {
    clearTimeout(deadline);
    signal.removeEventListener("abort", interrupt);
    process.off("SIGWINCH", resize);
  }
}
