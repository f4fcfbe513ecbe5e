import { InputError } from "../../core/errors.js";
import { printableLines } from "../../core/printable.js";
import { table } from "../../core/table.js";
import { stopEveryRun, stopRun } from "../../runtime/life-cycle/stop.js";
import { interruptibly } from "../../runtime/system/interruption.js";
import { type FormatOption, print } from "../output.js";

export default async function (
  id: string | undefined,
  options: FormatOption & { all?: boolean; keep?: boolean },
): Promise<void> {
  if ((id === undefined) === !options.all)
    throw new InputError({
      message: "`stop` takes either a run or --all",
      fix: "See `sandfleet ls` for the runs' ids.",
    });
  const { stopped, warnings } = await interruptibly(async () =>
    id === undefined ? stopEveryRun(options) : { stopped: [await stopRun(id, options)], warnings: [] },
  );
  print(options, { stopped, warnings }, () => table(stopped.map(({ run, state, folder }) => [run, state, folder])));

  // A sandbox that could not be frozen no longer matters once it has been destroyed.
  const unfrozen = stopped.flatMap(({ state, failures }) => (state === "ended" ? [] : failures));
  const errors = stopped.flatMap(({ run, error }) => (error === undefined ? [] : `${run}: ${error}`));
  for (const problem of [...errors, ...warnings]) process.stderr.write(`sandfleet: ${printableLines(problem)}\n`);
  if (unfrozen.length + errors.length + warnings.length > 0) process.exitCode = 3;
}
