import { table } from "../../core/table.js";
import { open } from "../api/index.js";
import { type FormatOption, print } from "../output.js";

export default async function (id: string, options: FormatOption): Promise<void> {
  const run = await open(id);
  const { holds, results } = await run.verify();
  const rows = results.map(({ status, probe, sandbox, service, detail, exception }) => [
    `${sandbox}/${service}`,
    probe,
    status,
    exception ? `${detail} (excepted by ${exception.owner} until ${exception.expires})` : detail,
  ]);
  print(options, { run: id, holds, results }, () => table(rows));
  if (!holds) process.exitCode = 1;
}
