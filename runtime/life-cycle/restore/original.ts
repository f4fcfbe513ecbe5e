/** What a saved sandbox was made of. The boundary never comes from the run's folder, which anyone may have written. */
import { join } from "node:path";
import { z } from "zod";
import type { Environment, LoadedEnvironment } from "../../../core/environment/environment.js";
import { loadEnvironment, sandboxSchema } from "../../../core/environment/load.js";
import { InputError } from "../../../core/errors.js";
import { isRunId } from "../../../core/ownership.js";
import { formatProfile } from "../../../core/profile.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { field } from "../../../policy-packs/values.js";
import type { SandboxDesign } from "../../contract/harness.js";
import { DESIGN_VERSION, DESIGNS_FILE, storedDesign } from "../../evidence/designs.js";
import { MANIFEST } from "../../evidence/manifest.js";
import { readRecord } from "../../runs/run-record.js";
import { readJsonIfSound } from "../../system/home.js";
import type { SavedSandbox } from "../saved/find-saved.js";

const designSchema = sandboxSchema.extend({
  version: z.literal(DESIGN_VERSION),
  sandbox: z.string(),
  isTasksOwn: z.boolean().optional(),
  copiedFiles: z.record(z.string(), z.array(z.string())).optional(),
});

function requireProfile(loaded: LoadedEnvironment, profile: unknown): LoadedEnvironment {
  const own = formatProfile(loaded.environment.profile);
  if (own === profile) return loaded;
  throw new InputError({
    ...loaded.locate(["profile"]),
    message: `this is ${own}, and the snapshot was taken under ${profile ?? "a profile that its folder does not name"}`,
    fix: "Give an environment of the same profile.",
  });
}

export function originalEnvironment({ run, folder, record }: SavedSandbox, under?: string): LoadedEnvironment {
  const manifest = readJsonIfSound(join(folder, MANIFEST));
  const profile = record ? formatProfile(record.environment.profile) : field(manifest, "profile");
  if (under !== undefined) return requireProfile(loadEnvironment(under, disk), profile);

  const id = `${field(manifest, "run")}`;
  const own = record ?? (isRunId(id) ? readRecord(id) : undefined);
  if (own && !own.isForeign && own.file !== undefined) {
    const { environment, file, hash = "" } = own;
    return requireProfile({ environment, file, hash, locate: () => ({ file }) }, profile);
  }
  throw new InputError({
    message: `${run} was not started from this machine, so its environment is not known`,
    fix: "Name its environment file with --under.",
  });
}

/** A sample's own services where the run stored them, or else the environment's. */
export function designOf({ folder, sandbox }: SavedSandbox, environment: Environment): SandboxDesign {
  const stored = storedDesign(folder, sandbox);
  if (!stored) return environment;
  const { data } = designSchema.safeParse(stored);
  if (data) return { ...data, networks: data.networks ?? {} };
  throw new InputError({
    file: join(folder, DESIGNS_FILE),
    message: `the line for ${sandbox} is damaged, or of a later release`,
    fix: "Check the folder with `sandfleet evidence`, or upgrade sandfleet.",
  });
}

export function requireSameServices({ sandbox }: SavedSandbox, saved: string[], { services }: SandboxDesign): void {
  const [have, need] = [saved, Object.keys(services)].map((names) => names.toSorted().join(", ") || "no service");
  if (have === need) return;
  throw new InputError({
    message: `the snapshot of ${sandbox} has ${have}, and its environment has ${need}`,
    fix: "Name an environment file that has the same services with --under.",
  });
}
