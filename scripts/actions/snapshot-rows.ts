import { formatBytes } from "../../core/quantities.js";
import type { SnapshotEntry } from "../../runtime/evidence/run-folder.js";

export function snapshotRows(folder: string, snapshots: SnapshotEntry[]): string[][] {
  return snapshots.map(({ sandbox, file, id, bytes }) => [
    sandbox,
    file === undefined ? `${id}` : `${folder}/${file}`,
    bytes === undefined ? "" : formatBytes(bytes),
  ]);
}
