import { expect, test } from "vitest";
import { type JournalEntry, lastingFailures } from "../../../runtime/harness/journal.js";

function entry(kind: string, id: string, epoch = 1) {
  return { kind, sample: { task: "t", id, epoch, uuid: `${kind}-${id}` }, sandbox: id, message: "why" } as JournalEntry;
}

test("only a later sandbox for the same sample and epoch makes a failure good", () => {
  const journal = [
    ...[entry("failed", "retried"), entry("guarded", "retried")],
    ...[entry("guarded", "relapsed"), entry("failed", "relapsed")],
    ...[entry("failed", "epoch"), entry("guarded", "epoch", 2)],
    ...[entry("failed", "twice"), entry("failed", "twice")],
  ];
  expect(lastingFailures(journal).map(({ sandbox }) => sandbox)).toEqual(["relapsed", "epoch", "twice"]);
});
