import type { SnapshotMode } from "../../runtime/inspect/protocol.js";
import { harnessVariables, shellExports } from "../../runtime/inspect/variables.js";
import { openLiveRun } from "../../runtime/runs/find-runs.js";
import { type FormatOption, print } from "../output.js";

export default async function (id: string, options: FormatOption & { snapshot?: SnapshotMode }): Promise<void> {
  const variables = await harnessVariables(await openLiveRun(id), options.snapshot ?? "all");
  print(options, variables, () => shellExports(variables));
}
