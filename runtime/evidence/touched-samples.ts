/** The samples whose scores sandfleet may have moved, for the audit's text and the report. */
import { formatChange } from "../../core/task-changes.js";
import type { Audit, SampleAudit } from "./audit-result.js";
import { eventsOf } from "./sample-note.js";

export interface TouchedSample {
  /** @example "task/7#2" for the second epoch */
  name: string;
  score: string;
  /** What happened at the boundary while it ran. */
  events: string[];
  /** How its sandbox differs from the task as written. */
  changes: string[];
}

export function sampleName({ id, epoch }: Pick<SampleAudit, "id" | "epoch">): string {
  return epoch === 1 ? id : `${id}#${epoch}`;
}

function scoreText({ scores = {}, hasError }: SampleAudit): string {
  const values = Object.entries(scores)
    .filter(([, value]) => value !== null)
    .map(([scorer, value]) => `${scorer}=${typeof value === "string" ? value : JSON.stringify(value)}`);
  return [...(hasError ? ["error"] : []), ...values].join(" ") || "none";
}

/** Those to which something happened come first. */
export function touchedSamples({ logs }: Pick<Audit, "logs">): TouchedSample[] {
  const all = logs.flatMap(({ task = "", samples }) =>
    samples.map((sample) => {
      const wasRefused = sample.findings.some(({ check }) => check === "refused");
      return {
        name: `${task}/${sampleName(sample)}`,
        score: scoreText(sample),
        events: [...(wasRefused ? ["was refused its sandbox"] : []), ...(sample.note ? eventsOf(sample.note) : [])],
        changes: sample.note?.changes.map(formatChange) ?? [],
      };
    }),
  );
  return [
    ...all.filter(({ events }) => events.length > 0),
    ...all.filter(({ events, changes }) => events.length === 0 && changes.length > 0),
  ];
}
