/** The sandboxes that went live, and that at the run's end are neither there nor saved. */
import { join } from "node:path";
import type { Sandbox } from "../contract/driver.js";
import { ownSandboxes } from "../evidence/gather.js";
import { JOURNAL_FILE, RunFolder } from "../evidence/run-folder.js";
import type { RunRecord } from "../runs/run-record.js";
import { readLines } from "../system/json-lines.js";

function foundOrSaved(record: RunRecord, found: Sandbox[], labels: string[]): Set<string> {
  const saved = new RunFolder(record.folder).snapshots().filter(({ label }) => labels.includes(label));
  return new Set([...found.map(({ name }) => name), ...saved.map(({ sandbox }) => sandbox)]);
}

/** Those that the run's stack made. */
export function vanishedSandboxes(record: RunRecord, found: Sandbox[]): string[] {
  const accounted = foundOrSaved(record, found, ["final"]);
  const names = ownSandboxes(record).map(({ name }) => name);
  if (names.length > 0) return names.filter((name) => !accounted.has(name));
  // Someone else's record tells how many sandboxes there should be, and not their names.
  const { name, count } = record.environment;
  const missing = record.isForeign ? count - accounted.size : 0;
  return missing > 0 ? [`${missing} of ${name}`] : [];
}

/** Those of a harness's samples that were still at work. */
export function vanishedSamples(record: RunRecord, found: Sandbox[]): string[] {
  // A record with no places is the first release's, whose journal does not say when a sample ended.
  if (record.places === undefined) return [];
  const accounted = foundOrSaved(record, found, ["final", "samples"]);
  const atWork = new Set<string>();
  for (const { kind, sandbox } of readLines<{ kind: string; sandbox: string }>(join(record.folder, JOURNAL_FILE))) {
    if (kind === "guarded") atWork.add(sandbox);
    if (kind === "ended") atWork.delete(sandbox);
  }
  return [...atWork].filter((name) => !accounted.has(name));
}
