/** The last look at a sample, so that what it did in its last second trips a wire as surely as anything earlier. */
import { causeOf } from "../../core/errors.js";
import { actionOn } from "../../core/tripwires.js";
import { collectAllBlocked } from "../evidence/blocked-collector.js";
import { collectEgress } from "../evidence/egress-collector.js";
import { incidentsOf } from "../evidence/incidents.js";
import type { LimitHit, SampleNote } from "../evidence/sample-note.js";
import { checkLimits, reportLimit } from "../life-cycle/tripwires/limits.js";
import { RefusalWire } from "../life-cycle/tripwires/refusals.js";
import type { Subject } from "../life-cycle/tripwires/trip.js";
import type { Run } from "../runs/run.js";

export function checkStoredRefusals(run: Run, subject: Subject): Promise<void> {
  return new RefusalWire(run, subject.sandbox.name).check(subject);
}

/** While the sandbox still runs. `note` has the limits that were read inside it, and gains what could not be read. */
export async function checkWires(run: Run, subject: Subject, note: SampleNote): Promise<void> {
  const { environment } = run.record;
  await collectAllBlocked(run, [subject.sandbox]);
  if (actionOn(environment, "refused") !== undefined) {
    await collectEgress(run, [subject.sandbox]);
    await checkStoredRefusals(run, subject);
  }
  await checkLimits(run, subject).catch((error: unknown) => note.unknown.push(`its limits: ${causeOf(error)}`));
  if (actionOn(environment, "limit") === undefined) return;
  for (const hit of note.limits.filter(({ kind }) => kind !== "time")) await reportLimit(run, subject, hit);
}

/** Adds the limits and the wires that any process saw the sandbox meet. */
export function withIncidents(run: Run, sandbox: string, note: SampleNote): SampleNote {
  const incidents = incidentsOf(run, sandbox);
  const seen = incidents
    .filter((incident) => incident.kind === "limit")
    .map(({ limit, services }): LimitHit => ({ kind: limit, services }));
  const limits = [...new Map([...seen, ...note.limits].map((hit) => [hit.kind, hit])).values()];
  const tripped = incidents
    .filter((incident) => incident.kind === "tripped")
    .map(({ on, action, message }) => ({ on, action, message }));
  const unwatched = incidents.filter(({ kind }) => kind === "unwatched").map(({ message }) => message);
  return { ...note, limits, unknown: [...note.unknown, ...unwatched], ...(tripped.length > 0 && { tripped }) };
}
