import { existsSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { causeOf, InfrastructureError, InputError, type SandfleetError } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import { RunFolder, type SnapshotEntry } from "../evidence/run-folder.js";
import type { Run } from "../runs/run.js";
import { readRecords } from "../runs/run-record.js";
import { progress } from "../system/progress.js";
import { overTheLimit, type SnapshotOptions, SnapshotWriter } from "./snapshot-writer.js";

const MOST_NAMED = 3;
const LONGEST_NAMED_PATH = 120;

/** The first few things that are missing, each with its cause. */
function describeOmissions({ omissions: { notSaved, unlisted }, maxBytes, folder }: SnapshotWriter): string {
  const causes = {
    "too-large": `it would take the snapshot ${overTheLimit(maxBytes)}`,
    "too-deep": "its path is longer than the 4,095 bytes that can be unpacked",
    unreadable: "the service's user cannot read it",
  };
  const named = notSaved.slice(0, MOST_NAMED).map(({ service, part, path, reason, detail }) => {
    const shortPath = path && path.length > LONGEST_NAMED_PATH ? `${path.slice(0, LONGEST_NAMED_PATH)}…` : path;
    const what = shortPath === undefined ? part : JSON.stringify(shortPath);
    return `${service}'s ${what} (${reason === "failed" ? detail : causes[reason]})`;
  });
  const more = notSaved.length + unlisted - named.length;
  return `${named.join(", ")}${more > 0 ? ` and ${more} more` : ""}. The rest is saved in ${folder}`;
}

/**
 * Saves all that it can of one sandbox, and lists it in the run's folder. Throws if anything is missing. When a last
 * snapshot is tried again, only what is missing is copied.
 */
export async function snapshotSandbox(run: Run, sandbox: Sandbox, options: SnapshotOptions): Promise<SnapshotEntry[]> {
  const writer = new SnapshotWriter(run, sandbox, options);
  try {
    await run.driver.snapshot(sandbox, writer, { last: options.last });
    writer.finish();
  } catch (error) {
    throw new InfrastructureError({
      message: `the snapshot of ${sandbox.name} failed: ${causeOf(error)}`,
      fix: "Remove the cause and try again.",
    });
  }
  if (writer.omissions.notSaved.length === 0) return writer.entries;
  throw new InfrastructureError({
    message: `the snapshot of ${sandbox.name} lacks ${describeOmissions(writer)}`,
    fix: "See not-saved.json there. Remove the cause and try again, or fetch single files with `sandfleet cp`.",
  });
}

/** Tries every sandbox even if one fails, then throws the failures together. */
export async function snapshotAll(
  run: Run,
  sandboxes: Sandbox[],
  options: SnapshotOptions,
  count?: (done: number, of: number) => void,
): Promise<SnapshotEntry[]> {
  const limit = pLimit(4);
  let done = 0;
  const results = await Promise.allSettled(
    sandboxes.map((sandbox) =>
      limit(() => snapshotSandbox(run, sandbox, options).finally(() => count?.(++done, sandboxes.length))),
    ),
  );
  const failures = results.flatMap((result) =>
    result.status === "rejected" ? (result.reason as SandfleetError).problems : [],
  );
  if (failures.length > 0) throw new InfrastructureError(failures);
  return results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
}

/** Snapshots a live run under the time's name, and leaves it running. */
export async function snapshotNow(run: Run): Promise<SnapshotEntry[]> {
  const label = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  const sandboxes = await run.driver.sandboxes();
  return progress.step("Taking a snapshot", (count) => snapshotAll(run, sandboxes, { label, last: false }, count));
}

/** The snapshots that still exist, of one recorded run or of all. */
export function listSnapshots(id?: string): { run: string; folder: string; snapshots: SnapshotEntry[] }[] {
  const records = readRecords([]).filter(({ ownership }) => id === undefined || ownership.run === id);
  if (id !== undefined && records.length === 0) {
    throw new InputError({
      message: `this machine has no record of "${id}"`,
      fix: "Leave the id out to list every snapshot.",
    });
  }
  return records
    .sort((a, b) => a.created.localeCompare(b.created))
    .map(({ ownership: { run }, folder }) => {
      const snapshots = new RunFolder(folder)
        .snapshots()
        .filter(({ file }) => file === undefined || existsSync(join(folder, file)));
      return { run, folder, snapshots };
    })
    .filter(({ snapshots }) => snapshots.length > 0);
}
