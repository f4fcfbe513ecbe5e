import { statSync, writeFileSync } from "node:fs";
import type { Workspace } from "../core/document.js";
import { loadEnvironment } from "../core/environment/load.js";
import { InputError, messageOf } from "../core/errors.js";
import { disk } from "../policy-packs/sources/disk.js";
import type { Preview } from "../policy-packs/sources/pulumi.js";

/** The same for every path that leads to one file. */
function identityOf(file: string): string | undefined {
  try {
    const { dev, ino } = statSync(file, { bigint: true });
    return `${dev} ${ino}`;
  } catch {
    return undefined;
  }
}

/** The disk, for a command that will write `out`: it refuses to take that file as an input. */
function diskThatProtects(out: string): Workspace {
  const identity = identityOf(out);
  return {
    ...disk,
    read(file) {
      if (identity === undefined || identityOf(file) !== identity) return disk.read(file);
      throw new InputError({
        file,
        message: "--out would overwrite this input",
        fix: "Write the plan to another file.",
      });
    },
  };
}

/**
 * What an environment file would create, also written to `out` if that is given. It is not judged, so that `check` can be
 * shown a plan that fails.
 */
export async function planFile(
  file: string,
  { platform, out }: { platform?: boolean; out?: string } = {},
): Promise<Preview> {
  const { environment } = loadEnvironment(file, out === undefined ? disk : diskThatProtects(out));
  const { planEnvironment, previewOf } = await import("../stacks/plan.js");
  const preview = previewOf(await planEnvironment(environment, { platform }));
  try {
    if (out !== undefined) writeFileSync(out, `${JSON.stringify(preview, null, 2)}\n`);
  } catch (error) {
    throw new InputError({ file: out, message: messageOf(error), fix: "Choose a file that can be written." });
  }
  return preview;
}
