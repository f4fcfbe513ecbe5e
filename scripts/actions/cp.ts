import { InputError } from "../../core/errors.js";
import { isRunId } from "../../core/ownership.js";
import { copyIn, copyOut } from "../../runtime/life-cycle/copy.js";
import { copySaved } from "../../runtime/life-cycle/saved/read-files.js";
import { openSaved } from "../../runtime/life-cycle/saved/saved-service.js";
import { openLiveRun, openRun } from "../../runtime/runs/find-runs.js";
import type { TargetChoice } from "../../runtime/runs/run.js";
import { progress } from "../../runtime/system/progress.js";

/** `RUN:/path`, or undefined for a path of this machine. */
function remotePath(text: string): { id: string; path: string } | undefined {
  const [id = "", path] = text.split(/:(.*)/s);
  if (path === undefined || !isRunId(id)) return undefined;
  if (path.startsWith("/")) return { id, path };
  throw new InputError({
    message: `"${path}" is not an absolute path`,
    fix: `Write ${id}:/path, or ./${text} for a file here.`,
  });
}

export default async function (source: string, destination: string, choice: TargetChoice): Promise<void> {
  const from = remotePath(source);
  const to = remotePath(destination);
  const remote = from ?? to;
  if (!remote || (from && to))
    throw new InputError({ message: "exactly one of the two paths must be in a run", fix: "Write it as RUN:/path." });
  if (to) {
    const run = await openLiveRun(to.id);
    return copyIn(run, await run.target(choice), source, to.path);
  }
  const run = await openRun(remote.id);
  const leftOut =
    run.record.stage === "ended"
      ? await copySaved(openSaved(run.id, choice), remote.path, destination)
      : await copyOut(run, await run.target(choice), remote.path, destination);
  for (const { name, why } of leftOut) progress.say(`left out ${JSON.stringify(name)}: ${why}`);
  if (leftOut.length > 0) process.exitCode = 1;
}
