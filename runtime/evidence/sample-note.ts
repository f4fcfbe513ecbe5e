/**
 * What sandfleet did to one sample, kept beside its score: in the harness's log under the key `sandfleet`, in the journal
 * and in the audit. A stored format.
 */

import type { Change } from "../../core/task-changes.js";
import type { Trigger, TripwireAction } from "../../core/tripwires.js";

export interface LimitHit {
  /** `time` is the run's `ttl`, or the harness's own limit for the sample. */
  kind: "memory" | "processes" | "disk" | "time";
  services: string[];
}

export interface SampleNote {
  run: string;
  profile: string;
  /** The name that snapshots, probes and the egress log use. Absent if the sample got none. */
  sandbox?: string;
  /** How the sandbox differs from the task as written. */
  changes: Change[];
  /** What the boundary refused, most frequent first. */
  refused: { name: string; reason: string; count: number }[];
  limits: LimitHit[];
  /** The wires that it tripped. Absent if there were none. */
  tripped?: { on: Trigger; action: TripwireAction; message: string }[];
  /** Credential files that the sandbox held at its end, such as a key that the agent made. */
  credentials: { service: string; path: string; kind: string }[];
  /** Services that ended by themselves before the sample did. */
  stopped: string[];
  /** The snapshot's folder, or the ids under which the back end keeps it. */
  snapshot?: string;
  /** Why the sandbox was taken from the sample, which therefore has no score. */
  lost?: string;
  /** Why any of the lists above may lack something. */
  unknown: string[];
}

export function emptyNote(run: string, profile: string): SampleNote {
  return { run, profile, changes: [], refused: [], limits: [], credentials: [], stopped: [], unknown: [] };
}

const MOST_NAMES = 5;

/** The first few names, and how many more there are. */
export function someOf(names: string[]): string {
  const more = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

const LIMIT_NAMES = { memory: "memory", processes: "process", disk: "disk", time: "time" };

export function describeLimit({ kind, services }: LimitHit): string {
  return `hit the ${LIMIT_NAMES[kind]} limit${services.length > 0 ? ` in ${services.join(", ")}` : ""}`;
}

/** What happened at the boundary while the sample ran, in words. It is empty if nothing did. */
export function eventsOf({ lost, refused, limits, credentials, stopped }: SampleNote): string[] {
  const unnamed = (reason: string): string => (reason === "no-route" ? "a bare address" : "a connection with no name");
  const names = [...new Set(refused.map(({ name, reason }) => name || unnamed(reason)))];
  return [
    ...(lost === undefined ? [] : [`lost its sandbox: ${lost}`]),
    ...(names.length > 0 ? [`was refused ${someOf(names)}`] : []),
    ...limits.map(describeLimit),
    ...(credentials.length > 0 ? [`ended with a credential in ${someOf(credentials.map(({ path }) => path))}`] : []),
    ...(stopped.length > 0 ? [`ended with ${stopped.join(", ")} stopped`] : []),
  ];
}
