/** For logs whose reads overlap: tells the entries that an earlier read returned from those that it did not. */
import type { EgressLog, EgressRequest } from "../../contract/egress.js";

/** How many entries a read had under each key. */
export type Tally = Record<string, number>;

export function tally<Entry>(entries: Entry[], keyOf: (entry: Entry) => string): Tally {
  const counts = new Map<string, number>();
  for (const key of entries.map(keyOf)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return Object.fromEntries(counts);
}

/** Entries with the same key must keep their order from one read to the next. */
export function unseen<Entry>(entries: Entry[], keyOf: (entry: Entry) => string, seen: Tally): Entry[] {
  const toSkip = new Map(Object.entries(seen));
  return entries.filter((entry) => {
    const key = keyOf(entry);
    const left = toSkip.get(key) ?? 0;
    if (left > 0) toSkip.set(key, left - 1);
    return left === 0;
  });
}

/** One read of a source that can only give all that it has, and in which an entry may arrive late. */
export function sinceCursor(all: EgressRequest[], cursor: string | undefined, gaps: string[] = []): EgressLog {
  const keyOf = ({ kind, time }: EgressRequest): string => `${kind} ${time}`;
  const seen: Tally = cursor === undefined ? {} : JSON.parse(cursor);
  return { requests: unseen(all, keyOf, seen), gaps, cursor: JSON.stringify(tally(all, keyOf)) };
}
