/** `samples.jsonl`: what the guard did with each sample. It ties Inspect's logs to the run's sandboxes. A stored format. */

import { join } from "node:path";
import type { Problem } from "../../core/errors.js";
import type { Change } from "../../core/task-changes.js";
import { JOURNAL_FILE } from "../evidence/run-folder.js";
import type { SampleNote } from "../evidence/sample-note.js";
import { redacted } from "../runs/run-record.js";
import { appendLines, readLines } from "../system/json-lines.js";
import type { SampleIdentity } from "./protocol.js";

interface OfSample {
  sample: SampleIdentity;
  sandbox: string;
}

export type JournalEntry =
  /** An Inspect process loaded the plugin. */
  | { kind: "plugin" }
  /** A log, or with `isSet` the folder of an evaluation set. */
  | { kind: "log"; location: string; isSet: boolean }
  /** The sample got a verified sandbox. `excepted` has the rules and probes that only an exception let pass. */
  | ({ kind: "guarded"; provider: string; template: string; excepted: string[]; changes?: Change[] } & OfSample)
  /** `refused` exceeds the profile, and `failed` is a sandbox that could not be made. The first release has no `problems`. */
  | ({ kind: "refused" | "failed"; message: string; problems?: Problem[] } & OfSample)
  /** At the sample's end a probe got through, or proved nothing, or the sandbox had been taken from it: with `isStopped`, by a tripwire or its disk limit. */
  | ({ kind: "drift" | "untested" | "lost"; message: string; isStopped?: boolean } & OfSample)
  /** From then on the gateway let only these names through. */
  | ({ kind: "switched"; allow: string[] } & OfSample)
  /** With `isUnused`, no model or tool was called. */
  | ({ kind: "ended"; note: SampleNote; isUnused?: boolean } & OfSample)
  /** Only the first release wrote this. It is now among the note's `limits`. */
  | ({ kind: "out-of-memory"; services: string[] } & OfSample);

export function addToJournal(folder: string, entry: JournalEntry): void {
  appendLines(join(folder, JOURNAL_FILE), [{ time: new Date().toISOString(), ...redacted(entry) }]);
}

/** A line that a crash cut short is passed over, which leaves its sample unproven. */
export function readJournal(folder: string): JournalEntry[] {
  return readLines(join(folder, JOURNAL_FILE));
}

export function entriesOf<Kind extends JournalEntry["kind"]>(
  journal: JournalEntry[],
  kind: Kind,
): (JournalEntry & { kind: Kind })[] {
  return journal.filter((entry): entry is JournalEntry & { kind: Kind } => entry.kind === kind);
}

/** The failures that no later attempt at the same sample made good. Evaluations share ids, so only `uuid` tells. */
export function lastingFailures(
  journal: JournalEntry[],
  kind: "failed" | "lost" = "failed",
): (JournalEntry & { kind: "failed" | "lost" })[] {
  const latest = new Map<string, JournalEntry>();
  for (const entry of journal) {
    if (entry.kind === "failed" || entry.kind === "lost" || entry.kind === "guarded")
      latest.set(entry.sample.uuid, entry);
  }
  return entriesOf([...latest.values()], kind);
}
