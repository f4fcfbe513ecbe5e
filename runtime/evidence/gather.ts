/** Reads, from a run's record and folder, what its verdict is a function of. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expectedSandboxesIn, type ProbeRound } from "../probes/results.js";
import type { ExpectedSandbox, RunRecord } from "../runs/run-record.js";
import { readLines } from "../system/json-lines.js";
import { AUDIT_FILE } from "./audit-result.js";
import { type EgressEvent, gapEvent } from "./egress-events.js";
import type { Expected } from "./missing.js";
import { JOURNAL_FILE, RunFolder } from "./run-folder.js";

/** The stack's own sandboxes as they went live. The first release did not record them, but its first round shows them. */
export function ownSandboxes(record: RunRecord): ExpectedSandbox[] {
  if (record.sandboxes || record.environment.count === 0) return record.sandboxes ?? [];
  const first: ProbeRound | undefined = new RunFolder(record.folder).probeRounds()[0];
  return first?.occasion === "before" ? expectedSandboxesIn(first) : [];
}

export function expectedOf(record: RunRecord): Expected {
  const { profile, count } = record.environment;
  const journal = readLines<Expected["samples"][number] & { kind: string }>(join(record.folder, JOURNAL_FILE));
  const rounds = new RunFolder(record.folder).coverage().filter((entry) => entry.kind === "round");
  return {
    profile,
    count,
    sandboxes: ownSandboxes(record),
    samples: journal.filter(({ kind }) => kind === "guarded"),
    rounds: [...new Map(rounds.map((round) => [round.id, round])).values()],
    wasAudited: journal.some(({ kind }) => kind === "log") || existsSync(join(record.folder, AUDIT_FILE)),
    vanished: record.vanished,
  };
}

/** The sandboxes whose log was read to its end, has no gap, and still has every line that was stored. */
export function wholeLogsIn(folder: RunFolder, events: EgressEvent[]): string[] {
  const lines = new Map<string, number>();
  const withGaps = new Set<string>();
  for (const { sandbox, kind } of events) {
    lines.set(sandbox, (lines.get(sandbox) ?? 0) + 1);
    if (kind === "gap") withGaps.add(sandbox);
  }
  const closings = folder.coverage().filter((entry) => entry.kind === "egress-log");
  return [...new Map(closings.map(({ sandbox, lines: stored }) => [sandbox, stored]))]
    .filter(([sandbox, stored]) => !withGaps.has(sandbox) && (lines.get(sandbox) ?? 0) >= stored)
    .map(([sandbox]) => sandbox);
}

/** The stored log, with a gap for each sandbox that is not among the `live` and whose log was never read to its end. */
export function egressWithGaps(record: RunRecord, live: string[] = []): EgressEvent[] {
  const folder = new RunFolder(record.folder);
  const events = folder.egress();
  if (record.environment.profile.network !== "N1") return events;
  // The first release kept no account of how far a log was read.
  const isUnaccounted = !existsSync(join(folder.path, "coverage.jsonl"));
  if (isUnaccounted && existsSync(join(folder.path, "egress.jsonl"))) return events;

  const { sandboxes, samples } = expectedOf(record);
  const explained = events.filter(({ kind }) => kind === "gap").map(({ sandbox }) => sandbox);
  const accounted = new Set([...live, ...wholeLogsIn(folder, events), ...explained]);
  const names = [...sandboxes.map(({ name }) => name), ...samples.map(({ sandbox }) => sandbox)];
  if (isUnaccounted && names.length === 0 && live.length === 0) names.push(record.ownership.run);
  const failures = folder.coverage().filter((entry) => entry.kind === "egress-unread");
  const reasons = new Map(failures.map(({ sandbox, reason }) => [sandbox, reason]));
  const gaps = [...new Set([...names, ...reasons.keys()])].filter((name) => !accounted.has(name));
  return [
    ...events,
    ...gaps.map((name) => gapEvent(name, reasons.get(name) ?? "it was removed before its log was saved whole")),
  ];
}
