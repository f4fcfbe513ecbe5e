import { InputError } from "../../core/errors.js";
import { isRunId } from "../../core/ownership.js";
import { progress } from "../../runtime/system/progress.js";
import { open, type TargetChoice } from "../api/index.js";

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
  const run = await open(remote.id);
  if (to) return run.copyIn(source, to.path, choice);
  const leftOut = await run.copyOut(remote.path, destination, choice);
  for (const { name, why } of leftOut) progress.say(`left out ${JSON.stringify(name)}: ${why}`);
  if (leftOut.length > 0) process.exitCode = 1;
}
