import { table } from "../../core/table.js";
import { snapshotNow } from "../../runtime/life-cycle/snapshot.js";
import { openLiveRun } from "../../runtime/runs/find-runs.js";
import { interruptibly } from "../../runtime/system/interruption.js";
import { type FormatOption, print } from "../output.js";
import { snapshotRows } from "./snapshot-rows.js";

export default async function (id: string, options: FormatOption): Promise<void> {
  const run = await openLiveRun(id);
  const { folder } = run.record;
  // An interruption must not leave the services paused.
  const snapshots = await interruptibly(() => snapshotNow(run));
  print(options, { run: id, folder, snapshots }, () => table(snapshotRows(folder, snapshots)));
}
