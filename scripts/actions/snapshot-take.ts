import { table } from "../../core/table.js";
import { open } from "../api/index.js";
import { type FormatOption, print } from "../output.js";
import { snapshotRows } from "./snapshot-rows.js";

export default async function (id: string, options: FormatOption): Promise<void> {
  const run = await open(id);
  const { folder } = run;
  const snapshots = await run.snapshot();
  print(options, { run: id, folder, snapshots }, () => table(snapshotRows(folder, snapshots)));
}
