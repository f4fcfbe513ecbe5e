/** How a run and its guards, which are separate processes, know of one another: through files in the work folder. */
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Run } from "../runs/run.js";
import { holderOf, isProvablyDead } from "../system/holder.js";
import { readIfPresent, writeOnce } from "../system/home.js";

type Place = Pick<Run, "workFolder">;

/** Returns the function that signs the guard off. One that dies leaves its file behind. */
export function signOn({ workFolder }: Place): () => void {
  const file = join(workFolder, "guards", holderOf());
  writeOnce(file, holderOf());
  return () => rmSync(file, { force: true });
}

export function guardsOf({ workFolder }: Place): { alive: number; dead: number } {
  const folder = join(workFolder, "guards");
  const holders = existsSync(folder) ? readdirSync(folder).filter((name) => !name.endsWith(".partial")) : [];
  // One that signed off while it was being looked at did not die.
  const gone = holders.filter(isProvablyDead);
  return { alive: holders.length - gone.length, dead: gone.filter((name) => existsSync(join(folder, name))).length };
}

export function reportDrift({ workFolder }: Place, message: string): void {
  writeOnce(join(workFolder, "drift"), message);
}

export function driftOf({ workFolder }: Place): string | undefined {
  return readIfPresent(join(workFolder, "drift"));
}

/** An adapter makes this file as it loads, well before its guard has started. */
export function contactFile({ workFolder }: Place): string {
  return join(workFolder, "adapter-loaded");
}

export function hasContact(run: Place): boolean {
  return existsSync(contactFile(run));
}
