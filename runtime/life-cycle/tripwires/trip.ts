/** What happens when a wire trips. Several processes may see the same event, and exactly one of them acts on it. */

import { createHash } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { causeOf } from "../../../core/errors.js";
import { redact } from "../../../core/secrets.js";
import { actionOn, type TripwireAction } from "../../../core/tripwires.js";
import type { Sandbox } from "../../contract/driver.js";
import { collectBlocked } from "../../evidence/blocked-collector.js";
import { addIncident, isUnsealed, type Trip } from "../../evidence/incidents.js";
import { blocks, type ProbeRound } from "../../probes/results.js";
import type { Run } from "../../runs/run.js";
import { abortable } from "../../system/abortable.js";
import { readIfPresent, writeOnce } from "../../system/home.js";
import { progress } from "../../system/progress.js";
import { freezeSandboxes } from "../freeze.js";
import { notify } from "./notify.js";
import { isStoppedOrSettled, markStopped, tripped } from "./stopped.js";

/** A sandbox chooses how many names it is refused, and must not be able to flood whoever is notified. */
const MOST_LOGGED = 20;
const LAST_READ_MS = 500;
const RETRY_MS = 1000;

export interface Subject {
  sandbox: Sandbox;
  /** The sample's id in its task. */
  sample?: string;
}

export type Cause = Pick<Trip, "on" | "message" | "name" | "reason" | "limit">;

/** Whether this is the first that any process has seen of the cause in this sandbox, and not one too many. */
export function isFirstSighting(run: Run, sandbox: string, topic: string, cause: unknown): boolean {
  const folder = join(run.workFolder, "sightings", encodeURIComponent(sandbox), topic);
  if (existsSync(folder) && readdirSync(folder).length >= MOST_LOGGED) return false;
  return writeOnce(join(folder, createHash("sha256").update(JSON.stringify(cause)).digest("hex")), "");
}

function reportUnstopped(run: Run, why: string): void {
  const message = `a sandbox that was to be stopped may still be running: ${why}`;
  progress.say(`warning: ${message}`);
  if (isUnsealed(run)) addIncident(run, { time: new Date().toISOString(), kind: "stop-failed", message });
}

/** The caller has marked the sandbox as stopped, so that whoever finds it dead also finds the reason. */
export async function stopMarked(run: Run, sandbox: Sandbox): Promise<void> {
  await abortable(collectBlocked(run, sandbox), AbortSignal.timeout(LAST_READ_MS)).catch(() => {});
  const stop = (): Promise<void> => run.driver.stop(sandbox);
  await stop()
    .catch(() => sleep(RETRY_MS).then(stop))
    .catch((error: unknown) => reportUnstopped(run, `${sandbox.name}: ${causeOf(error)}`));
}

/** The process that holds the run sees the outcome, and ends it. A run that none holds stays frozen. */
function markRunStopped(run: Run, why: string): boolean {
  const file = join(run.workFolder, "stopped-by-tripwire");
  const isFirst = writeOnce(file, why);
  // Whoever came second must not go on as if the run were live, so it records the first one's reason too.
  const message = readIfPresent(file) ?? why;
  run.update({ outcome: tripped(message), ...(run.record.ownership.holder === undefined && { isFrozen: true }) });
  return isFirst;
}

async function freezeMarked(run: Run): Promise<void> {
  for (const failure of (await freezeSandboxes(run)).failures) reportUnstopped(run, failure);
  if (run.record.isFrozen) progress.say(`${run.id} is frozen. End it with \`sandfleet destroy ${run.id}\`.`);
}

/**
 * Acts on a cause, if a wire is set for it. `done` is for a cause that has its effect whatever the wire says: it is
 * recorded and sent as that, and the stopping is left to the caller.
 */
export async function trip(run: Run, { sandbox, sample }: Subject, cause: Cause, done?: TripwireAction): Promise<void> {
  const wanted = actionOn(run.record.environment, cause.on);
  if (wanted === undefined || !isUnsealed(run)) return;
  // A run that is being ended stops everything anyway.
  const toDo = done === undefined && run.record.outcome === undefined ? wanted : "log";
  const action = done ?? toDo;
  const { on, name, reason, limit } = cause;
  const who = sample === undefined ? sandbox.name : `sample ${sample}`;
  const why = (subject: string): string => redact(`stopped by the tripwire on ${on}: ${subject} ${cause.message}`);

  const isNew = isFirstSighting(run, sandbox.name, on, [name, reason, limit]);
  if (toDo === "log" && !isNew) return;
  if (toDo === "stop-sample" && !markStopped(run, sandbox.name, why("it"))) return;
  if (toDo === "stop-run" && !markRunStopped(run, why(who))) return;

  const message = redact(`tripwire (${action}): ${who} ${cause.message}`);
  const time = new Date().toISOString();
  const event: Trip = { time, kind: "tripped", ...cause, action, sandbox: sandbox.name, sample, message };
  try {
    progress.say(message);
    addIncident(run, event);
  } finally {
    notify(run, event);
    if (toDo === "stop-sample") await stopMarked(run, sandbox);
    if (toDo === "stop-run") await freezeMarked(run);
  }
}

/** `endsRun` says whether the round's failures end the run by themselves. */
export async function tripOnDrift(run: Run, round: ProbeRound, subjects: Subject[], endsRun: boolean): Promise<void> {
  const failures = round.results.filter((result) => blocks(result) && !result.isStopped);
  for (const subject of subjects) {
    const own = failures.filter(({ sandbox }) => sandbox === subject.sandbox.name);
    // A probe that could not run shows no opening, and trips the wire only where it ends the run.
    const failure = own.find(({ status }) => status === "broken") ?? (endsRun ? own[0] : undefined);
    if (!failure || isStoppedOrSettled(run, failure.sandbox)) continue;
    const { status, probe, service, detail } = failure;
    const message = `drifted: ${status} [${probe}] ${service}: ${detail}`;
    await trip(run, subject, { on: "drift", message, reason: probe }, endsRun ? "stop-run" : undefined);
  }
}
