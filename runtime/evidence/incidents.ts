/** `incidents.jsonl`: limits that were met, wires that tripped, and what could not be watched. A stored format. */
import { join } from "node:path";
import type { Trigger, TripwireAction } from "../../core/tripwires.js";
import type { Run } from "../runs/run.js";
import { redacted } from "../runs/run-record.js";
import { appendLines, readLines } from "../system/json-lines.js";
import type { LimitHit } from "./sample-note.js";

export const INCIDENTS_FILE = "incidents.jsonl";

interface Common {
  time: string;
  message: string;
  sandbox?: string;
  /** The sample's id in its task. */
  sample?: string;
}

export interface Trip extends Common {
  kind: "tripped";
  on: Trigger;
  /** What was done. */
  action: TripwireAction;
  /** For `refused`: the name or address, where it is known, and the verdict. */
  name?: string;
  reason?: string;
  /** For `limit`. */
  limit?: LimitHit["kind"];
}

export type Incident =
  | Trip
  | (Common & { kind: "limit"; limit: LimitHit["kind"]; services: string[] })
  /** `unwatched`: something could not be read, so a wire or a limit may have missed it. */
  | (Common & { kind: "notify-failed" | "stop-failed" | "unwatched" });

function fileOfSandbox({ workFolder }: Run, sandbox: string): string {
  return join(workFolder, "incidents", `${encodeURIComponent(sandbox)}.jsonl`);
}

/** A run's folder is sealed at any moment once it has left these stages. */
export function isUnsealed(run: Run): boolean {
  run.refresh();
  return run.record.stage === "starting" || run.record.stage === "live";
}

export function addIncident(run: Run, incident: Incident): void {
  const line = redacted(incident);
  appendLines(join(run.record.folder, INCIDENTS_FILE), [line]);
  if (incident.sandbox !== undefined) appendLines(fileOfSandbox(run, incident.sandbox), [line]);
}

/** Those of one sandbox of a live run, with no need to read the others'. */
export function incidentsOf(run: Run, sandbox: string): Incident[] {
  return readLines(fileOfSandbox(run, sandbox));
}
