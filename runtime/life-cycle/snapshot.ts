import { createWriteStream, existsSync, openSync, renameSync, rmSync } from "node:fs";
import { join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pLimit from "p-limit";
import { causeOf, InfrastructureError, InputError, type SandfleetError } from "../../core/errors.js";
import { formatBytes } from "../../core/quantities.js";
import type { Sandbox, SnapshotSink } from "../contract/driver.js";
import { RunFolder, type SnapshotEntry } from "../evidence/run-folder.js";
import type { Run } from "../runs/run.js";
import { readRecords } from "../runs/run-record.js";
import { privateFolder } from "../system/home.js";
import { progress } from "../system/progress.js";

export interface SnapshotOptions {
  /** The folder under `snapshots/`. */
  label: string;
  /** The sandbox is about to be destroyed, so it may be stopped. */
  last: boolean;
  /** Overrides the environment's size limit. */
  maxBytes?: number;
}

/** A name from a back end as one harmless path component. */
export function fileName(name: string): string {
  return name.replace(/[^\w.-]/g, "_").replace(/^\./, "_");
}

/** Saves one sandbox whole or not at all, and lists it in the run's folder. */
export async function snapshotSandbox(run: Run, sandbox: Sandbox, options: SnapshotOptions): Promise<SnapshotEntry[]> {
  const { label, last, maxBytes = run.record.environment.snapshot.maxBytes } = options;
  const absolute = (path: string): string => join(run.record.folder, path);
  const wanted = posix.join("snapshots", label, fileName(sandbox.name));
  // An earlier snapshot is never replaced: what it was taken from may be gone by now.
  let folder = wanted;
  for (let copy = 2; existsSync(absolute(folder)); copy++) folder = `${wanted}.${copy}`;
  const draft = absolute(`${folder}.partial`);
  const entries: SnapshotEntry[] = [];
  const common = { label, sandbox: sandbox.name, taken: new Date().toISOString() };
  let total = 0;

  const sink: SnapshotSink = {
    label: `${run.id}-${label}`,
    reference: (service, id) => void entries.push({ ...common, service, id }),
    async write(name: string, tar: Readable) {
      let bytes = 0;
      async function* measure(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
        for await (const chunk of chunks) {
          bytes += chunk.length;
          total += chunk.length;
          if (total > maxBytes)
            throw new Error(
              `it is over the limit of ${formatBytes(maxBytes)} (\`snapshot.maxSize\`, or \`destroy --max-size\`)`,
            );
          yield chunk;
        }
      }
      const file = join(privateFolder(draft), fileName(name));
      await pipeline(tar, measure, createWriteStream(file, { fd: openSync(file, "w", 0o600), flush: true }));
      entries.push({ ...common, file: posix.join(folder, fileName(name)), bytes });
    },
  };

  try {
    rmSync(draft, { recursive: true, force: true });
    await run.driver.snapshot(sandbox, sink, { last });
    if (existsSync(draft)) renameSync(draft, absolute(folder));
    new RunFolder(run.record.folder).addSnapshots(entries);
    return entries;
  } catch (error) {
    if (existsSync(draft)) rmSync(draft, { recursive: true, force: true });
    throw new InfrastructureError({
      message: `the snapshot of ${sandbox.name} failed: ${causeOf(error)}`,
      fix: "Remove the cause and try again.",
    });
  }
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
