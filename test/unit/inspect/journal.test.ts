import { expect, test } from "vitest";
import { type JournalEntry, lastingFailures } from "../../../runtime/inspect/journal.js";

function entry(kind: string, id: string, epoch = 1, model = "m") {
  return {
    kind,
    sample: { task: "t", id, epoch, uuid: `${model}-${id}-${epoch}` },
    sandbox: id,
    message: "why",
  } as JournalEntry;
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

test("another evaluation's sandbox for a sample of the same id does not", () => {
  expect(lastingFailures([entry("failed", "a"), entry("guarded", "a", 1, "other")])).toHaveLength(1);
});
