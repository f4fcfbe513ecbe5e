import { table } from "../../core/table.js";
import { listSnapshots } from "../../runtime/life-cycle/snapshot.js";
import { type FormatOption, print } from "../output.js";
import { snapshotRows } from "./snapshot-rows.js";

export default async function (id: string | undefined, options: FormatOption): Promise<void> {
  const runs = listSnapshots(id);
  const rows = runs.flatMap(({ run, folder, snapshots }) =>
    snapshotRows(folder, snapshots).map((row) => [run, ...row]),
  );
  print(options, { runs }, () => table([["RUN", "SANDBOX", "SNAPSHOT", "SIZE"], ...rows]));
}
