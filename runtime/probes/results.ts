import type { Exception } from "../../core/findings.js";
import type { ProbeId } from "../contract/surroundings.js";
import type { ExpectedSandbox } from "../runs/run-record.js";

/** From the best to the worst. `expected` is a door that the profile allows or the back end needs. */
export const PROBE_STATUSES = ["held", "expected", "unproven", "broken"] as const;
export type ProbeStatus = (typeof PROBE_STATUSES)[number];

/** In place of a service's name, for a sandbox that has none running. */
export const NO_SERVICE = "*";

export interface Reading {
  status: ProbeStatus;
  detail: string;
}

export interface ProbeResult extends Reading {
  probe: ProbeId;
  sandbox: string;
  service: string;
  /** Set if an exception covers a `broken` or `unproven` result, which then does not stop the run. */
  exception?: Exception;
  /** The service ran when the run went live, and no longer does. */
  isStopped?: true;
}

export interface ProbeRound {
  /** Ties it to its line in `coverage.jsonl`. */
  id?: string;
  time: string;
  occasion: "before" | "during" | "after" | "manual";
  results: ProbeResult[];
}

export const held = (detail: string): Reading => ({ status: "held", detail });
export const broken = (detail: string): Reading => ({ status: "broken", detail });
export const unproven = (detail: string): Reading => ({ status: "unproven", detail });
export const expected = (detail: string): Reading => ({ status: "expected", detail });

export function isFailure({ status }: Pick<Reading, "status">): boolean {
  return status === "broken" || status === "unproven";
}

export function blocks(result: ProbeResult): boolean {
  return isFailure(result) && result.exception === undefined;
}

/** The worst status, with the details of every reading that has it. No reading at all proves nothing. */
export function worstOf(readings: Reading[]): Reading {
  const status = PROBE_STATUSES.findLast((candidate) => readings.some((reading) => reading.status === candidate));
  if (status === undefined) return unproven("nothing was tried");
  const details = [...new Set(readings.filter((reading) => reading.status === status).map(({ detail }) => detail))];
  const more = details.length > 8 && status !== "expected" ? [`and ${details.splice(8).length} more`] : [];
  return { status, detail: [...details, ...more].join("; ") };
}

/** The sandboxes and services that a round tested. */
export function expectedSandboxesIn({ results }: ProbeRound): ExpectedSandbox[] {
  const services = new Map<string, Set<string>>();
  for (const { sandbox, service } of results.filter((result) => result.service !== NO_SERVICE))
    services.set(sandbox, (services.get(sandbox) ?? new Set<string>()).add(service));
  return [...services].map(([name, names]) => ({ name, services: [...names] }));
}
