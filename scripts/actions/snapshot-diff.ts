import { printable } from "../../core/printable.js";
import { formatBytes } from "../../core/quantities.js";
import { table } from "../../core/table.js";
import { changesIn, type FileChange, type SnapshotChanges } from "../../runtime/life-cycle/saved/changes.js";
import { openSaved } from "../../runtime/life-cycle/saved/find-saved.js";
import type { TargetChoice } from "../../runtime/runs/run.js";
import { progress } from "../../runtime/system/progress.js";
import { type FormatOption, print } from "../output.js";

/** A name may hold a line break, with which it could pass for another row. */
function rowOf({ change, path, type, size, target }: FileChange): string[] {
  const name = printable(type === "directory" ? `${path}/` : path);
  return [change, target ? `${name} -> ${printable(target)}` : name, size === undefined ? "" : formatBytes(size)];
}

function textOf(
  { sandbox, service, snapshot, changes, harness, notSaved }: SnapshotChanges,
  showsAll: boolean,
): string {
  const harnessText = showsAll
    ? `In the harness's places:\n${table(harness.map(rowOf))}`
    : `${harness.length} more are in the harness's places, where an agent can write too; --all lists them.`;
  const blocks = [
    `${sandbox}/${service}, from ${snapshot}`,
    changes.length > 0 ? table(changes.map(rowOf)) : "Nothing was added, changed or deleted.",
    ...(harness.length > 0 ? [harnessText] : []),
    ...(notSaved.length > 0 ? [`Not saved: ${notSaved.map(printable).join(", ")}`] : []),
    ...changes.flatMap(({ diff }) => diff?.trimEnd() ?? []),
  ];
  return blocks.join("\n\n");
}

export default async function (run: string, options: FormatOption & TargetChoice & { all?: boolean }): Promise<void> {
  const changes = await changesIn(openSaved(run, options));
  for (const warning of changes.warnings) progress.say(`warning: ${warning}`);
  print(options, changes, () => textOf(changes, options.all === true));
}
