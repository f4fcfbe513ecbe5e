import { table } from "../../core/table.js";
import { verifyRun } from "../../runtime/life-cycle/verify.js";
import { blocks } from "../../runtime/probes/results.js";
import { openLiveRun } from "../../runtime/runs/find-runs.js";
import { type FormatOption, print } from "../output.js";

export default async function (id: string, options: FormatOption): Promise<void> {
  const run = await openLiveRun(id);
  const { results } = await verifyRun(run);
  const rows = results.map(({ status, probe, sandbox, service, detail, exception }) => [
    `${sandbox}/${service}`,
    probe,
    status,
    exception ? `${detail} (excepted by ${exception.owner} until ${exception.expires})` : detail,
  ]);
  const holds = !results.some(blocks);
  print(options, { run: id, holds, results }, () => table(rows));
  if (!holds) process.exitCode = 1;
}
