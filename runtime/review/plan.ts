import { loadEnvironment } from "../../core/environment/load.js";
import { disk } from "../../policy-packs/sources/disk.js";
import type { Preview } from "../../policy-packs/sources/pulumi.js";

/** What an environment file would create. It is not judged, so that `check` can be shown a plan that fails. */
export async function planFile(file: string, options: { platform?: boolean } = {}): Promise<Preview> {
  const { environment } = loadEnvironment(file, disk);
  const { planEnvironment, previewOf } = await import("../../stacks/plan.js");
  return previewOf(await planEnvironment(environment, options));
}
