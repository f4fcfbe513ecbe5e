/** Gives each tripped event to the environment's `notify` command. Nothing that stops a sandbox waits for it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import pLimit from "p-limit";
import type { Environment, LoadedEnvironment } from "../../../core/environment/environment.js";
import { causeOf, InputError } from "../../../core/errors.js";
import { redact } from "../../../core/secrets.js";
import { addIncident, type Incident, isUnsealed, type Trip } from "../../evidence/incidents.js";
import type { Run } from "../../runs/run.js";
import { redacted } from "../../runs/run-record.js";
import { Collector } from "../../system/collector.js";
import { findProgram } from "../../system/programs.js";
import { progress } from "../../system/progress.js";

const EVENT_VERSION = 1;
/** From the trip on, so that a queue of commands that hang is over as soon as one would be. */
const NOTIFY_SECONDS = 10;
const inTurn = pLimit(16);

/** By run: the commands under way. Each resolves to its failure, if that came too late for the run's folder. */
const deliveries = new Map<string, Set<Promise<Incident | undefined>>>();

function programOf({ notify: [program = ""] = [], folder }: Environment): string {
  return program.includes("/") ? resolve(folder, program) : program;
}

/** Before anything is created, since the first trip is too late to learn this. */
export function requireNotifiable({ environment, locate }: LoadedEnvironment): void {
  if (!environment.notify || findProgram(programOf(environment))) return;
  throw new InputError({
    ...locate(["notify"]),
    message: `${environment.notify[0]} is not a program that can be run`,
    fix: "Correct the path, which starts at this file, and make the program executable.",
  });
}

async function runProgram(environment: Environment, input: string, deadline: AbortSignal): Promise<void> {
  const tooLate = new Error(`it did not finish in ${NOTIFY_SECONDS} s`);
  if (deadline.aborted) throw tooLate;
  // In a group of its own, so that its children can be ended with it, and Ctrl-C does not lose the message.
  const child = spawn(programOf(environment), environment.notify?.slice(1) ?? [], {
    cwd: environment.folder,
    stdio: ["pipe", "ignore", "pipe"],
    detached: true,
  });
  const stderr = new Collector(300);
  child.stderr.pipe(stderr);
  // A program need not read its input.
  child.stdin.on("error", () => {}).end(input);
  try {
    const [status, signal] = await once(child, "exit", { signal: deadline });
    if (status === 0) return;
    await once(child.stderr, "close", { signal: AbortSignal.timeout(100) }).catch(() => {});
    throw new Error([`it ended with ${status ?? signal}`, stderr.text.trim()].filter(Boolean).join(": "));
  } catch (error) {
    if (!deadline.aborted || child.pid === undefined) throw error;
    process.kill(-child.pid, "SIGKILL");
    throw tooLate;
  } finally {
    child.stderr.destroy();
  }
}

async function deliver(run: Run, trip: Trip): Promise<Incident | undefined> {
  const { environment, isForeign } = run.record;
  const deadline = AbortSignal.timeout(NOTIFY_SECONDS * 1000);
  const input = `${JSON.stringify({ version: EVENT_VERSION, run: run.id, ...redacted(trip) })}\n`;
  try {
    if (isForeign) throw new Error("a command from someone else's record is not run on this machine");
    await inTurn(() => runProgram(environment, input, deadline));
    return undefined;
  } catch (error) {
    const message = redact(`notify failed: ${causeOf(error)}`);
    const failure: Incident = { time: new Date().toISOString(), kind: "notify-failed", message };
    const isInTime = isUnsealed(run);
    if (isInTime) addIncident(run, failure);
    progress.say(`warning: ${message}`);
    return isInTime ? undefined : failure;
  }
}

export function notify(run: Run, trip: Trip): void {
  if (!run.record.environment.notify) return;
  const pending = deliveries.get(run.id) ?? new Set();
  deliveries.set(run.id, pending);
  const delivery: Promise<Incident | undefined> = deliver(run, trip)
    .catch(() => undefined)
    .then((late) => {
      if (!late) pending.delete(delivery);
      return late;
    });
  pending.add(delivery);
}

/** Waits for this process's commands, and returns the failures that whoever seals the folder must still add to it. */
export async function notificationsDone(run: Run): Promise<Incident[]> {
  const pending = [...(deliveries.get(run.id) ?? [])];
  deliveries.delete(run.id);
  return (await Promise.all(pending)).filter((failure) => failure !== undefined);
}
