import { join } from "node:path";
import { ceilingOf } from "../../../core/ceiling.js";
import type { Environment } from "../../../core/environment/environment.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { rejects } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import { judge } from "../../../policy-packs/judge.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { planEnvironment } from "../../../stacks/plan.js";

export type Level = "N0" | "N1" | "N2";
export const UNSEEN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export function example(level: Level) {
  const file = join(import.meta.dirname, `../../../stacks/examples/proxmox-${level.toLowerCase()}.yaml`);
  return loadEnvironment(file, disk).environment;
}

export function plan(level: Level, changes: Partial<Environment> = {}, platform = true) {
  return planEnvironment({ ...example(level), ...changes }, { platform });
}

/** As `check PLAN --profile P --allow …` judges: with no settings. */
export function rejections(states: ResourceState[], level: Level, more = {}) {
  const allow = level === "N1" ? example("N1").allow : [];
  const ceiling = ceilingOf({ profile: parseProfile(`T0.H3.${level}`), allow, ...more });
  return judge(graphOfStates(states), ceiling).filter(rejects);
}
