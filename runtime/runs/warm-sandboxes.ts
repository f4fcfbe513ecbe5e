/**
 * Which of a run's sandboxes were started ahead and given to no sample, for whichever process ends the run. Each has a file
 * in the work folder. If that is lost, the sandbox is saved like any other.
 */
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileName } from "../system/file-name.js";
import { writeWhole } from "../system/home.js";
import type { Run } from "./run.js";

type Place = Pick<Run, "workFolder">;

const fileOf = ({ workFolder }: Place, sandbox: string): string => join(workFolder, "warm", fileName(sandbox));

export function markWarm(run: Place, sandbox: string): void {
  writeWhole(fileOf(run, sandbox), "");
}

export function unmarkWarm(run: Place, sandbox: string): void {
  rmSync(fileOf(run, sandbox), { force: true });
}

export function isWarm(run: Place, sandbox: string): boolean {
  return existsSync(fileOf(run, sandbox));
}
