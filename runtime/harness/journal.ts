/** `samples.jsonl`: what the guard did with each sample. It ties Inspect's logs to the run's sandboxes. A stored format. */
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { readIfPresent } from "../home.js";
import { redacted } from "../run-record.js";
import type { SampleIdentity } from "./protocol.js";

const JOURNAL = "samples.jsonl";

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
  | ({ kind: "guarded"; provider: string; template: string; excepted: string[] } & OfSample)
  /** `refused` exceeds the profile, `failed` is sandfleet's own failure, and `drift` is a boundary that stopped holding. */
  | ({ kind: "refused" | "failed" | "drift"; message: string } & OfSample)
  | ({ kind: "out-of-memory"; services: string[] } & OfSample);

export function addToJournal(folder: string, entry: JournalEntry): void {
  const line = JSON.stringify({ time: new Date().toISOString(), ...redacted(entry) });
  appendFileSync(join(folder, JOURNAL), `${line}\n`, { mode: 0o600 });
}

/** A line that a crash cut short is passed over, which leaves its sample unproven. */
export function readJournal(folder: string): JournalEntry[] {
  return (readIfPresent(join(folder, JOURNAL)) ?? "").split("\n").flatMap((line) => {
    try {
      return [JSON.parse(line) as JournalEntry];
    } catch {
      return [];
    }
  });
}

export function entriesOf<Kind extends JournalEntry["kind"]>(
  journal: JournalEntry[],
  kind: Kind,
): (JournalEntry & { kind: Kind })[] {
  return journal.filter((entry): entry is JournalEntry & { kind: Kind } => entry.kind === kind);
}
