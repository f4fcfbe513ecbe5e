/** A run's folder as a subject, so that `diff` can compare what two runs were allowed. */
import { join } from "node:path";
import type { Workspace } from "../core/document.js";
import type { Environment } from "../core/environment/environment.js";
import { InputError } from "../core/errors.js";

/** The environment as the run resolved it, with its lists expanded and its secrets left out. */
export function environmentOfRun(folder: string, workspace: Workspace): Environment {
  const file = join(folder, "environment.json");
  const text = workspace.read(file);
  if (text === undefined) {
    const fix = "Give the folder of a run that has ended, or a file.";
    throw new InputError({ file: folder, message: "this folder has no environment.json", fix });
  }
  try {
    const environment: Environment = JSON.parse(text);
    const { profile, allow, mirrors, tools, exceptions, services, settings } = environment;
    const isSound = [allow, mirrors, tools, exceptions].every(Array.isArray) && profile.network && services && settings;
    if (isSound) return environment;
  } catch {
    // Told below, with any other damage.
  }
  throw new InputError({
    file,
    message: "this is not a run's environment",
    fix: "Check the folder with `sandfleet evidence`.",
  });
}
