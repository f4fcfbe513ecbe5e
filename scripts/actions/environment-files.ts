import type { Environment } from "../../core/environment/environment.js";

/** The schema takes a while to load, and `ls`, `reap` and `doctor` are mostly given no file. */
export async function environmentsIn(files: string[]): Promise<Environment[]> {
  if (files.length === 0) return [];
  const { loadEnvironment } = await import("../../core/environment/load.js");
  const { disk } = await import("../../policy-packs/sources/disk.js");
  return files.map((file) => loadEnvironment(file, disk).environment);
}
