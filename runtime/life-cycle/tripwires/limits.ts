/** Looks for limits that a running sandbox has met, and holds it to its disk limit. */
import { formatBytes } from "../../../core/quantities.js";
import { actionOn } from "../../../core/tripwires.js";
import type { Sandbox } from "../../contract/driver.js";
import { addIncident, isUnsealed } from "../../evidence/incidents.js";
import { describeLimit, type LimitHit } from "../../evidence/sample-note.js";
import type { Run } from "../../runs/run.js";
import { progress } from "../../system/progress.js";
import { markStopped } from "./stopped.js";
import { isFirstSighting, type Subject, stopMarked, trip } from "./trip.js";

export function hasWatchedLimits(run: Run, { services }: Sandbox): boolean {
  return actionOn(run.record.environment, "limit") !== undefined || services.some(({ diskBytes }) => diskBytes);
}

/** `isStopped`: the limit itself has stopped the sandbox, whatever the wire says. */
export async function reportLimit(run: Run, subject: Subject, hit: LimitHit, isStopped = false): Promise<void> {
  const { sandbox, sample } = subject;
  const { kind: limit, services } = hit;
  if (services.length === 0 || !isUnsealed(run)) return;
  const what = describeLimit(hit);
  if (isFirstSighting(run, sandbox.name, "limits", [limit, isStopped])) {
    const who = sample === undefined ? sandbox.name : `sample ${sample}`;
    const message = `${who} ${what}${isStopped ? ", and was stopped" : ""}`;
    const time = new Date().toISOString();
    addIncident(run, { time, kind: "limit", sandbox: sandbox.name, sample, limit, services, message });
    if (limit === "disk") progress.say(message);
  }
  const stopsRun = actionOn(run.record.environment, "limit") === "stop-run";
  await trip(run, subject, { on: "limit", limit, message: what }, isStopped && !stopsRun ? "stop-sample" : undefined);
}

async function checkDisk(run: Run, subject: Subject): Promise<void> {
  const { sandbox } = subject;
  for (const service of sandbox.services) {
    const { name, diskBytes } = service;
    const use = diskBytes === undefined ? undefined : await run.driver.diskUse?.({ sandbox, service });
    if (diskBytes === undefined || use === undefined) continue;
    const hit: LimitHit = { kind: "disk", services: [name] };
    if (use.bytes <= diskBytes) {
      if (use.isFull) await reportLimit(run, subject, hit);
      continue;
    }
    const why = `stopped at its disk limit: ${name} wrote ${formatBytes(use.bytes)}, and may write ${formatBytes(diskBytes)}`;
    if (!isUnsealed(run) || !markStopped(run, sandbox.name, why)) return;
    await Promise.all([stopMarked(run, sandbox), reportLimit(run, subject, hit, true)]);
    return;
  }
}

/** It asks the back end nothing unless the sandbox has a disk limit, or a wire is set on limits. */
export async function checkLimits(run: Run, subject: Subject): Promise<void> {
  if (actionOn(run.record.environment, "limit") !== undefined) {
    const { driver } = run;
    const [memory = [], processes = []] = await Promise.all([
      driver.outOfMemory?.(subject.sandbox),
      driver.outOfProcesses?.(subject.sandbox),
    ]);
    await reportLimit(run, subject, { kind: "memory", services: memory });
    await reportLimit(run, subject, { kind: "processes", services: processes });
  }
  await checkDisk(run, subject);
}
