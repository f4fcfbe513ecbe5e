import { rmSync, statSync, utimesSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { holderOf, isAliveHere, isProvablyDead } from "./holder.js";
import { readIfPresent, writeOnce } from "./home.js";

const RENEWAL_MS = 5000;
const LAPSE_MS = 5 * 60_000;

/** A process in another container cannot be looked at, so its lock lapses when it is no longer renewed. */
function isAbandoned(file: string, holder: string): boolean {
  const renewed = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
  return isProvablyDead(holder) || (!isAliveHere(holder) && Date.now() - renewed > LAPSE_MS);
}

function renew(file: string): void {
  try {
    utimesSync(file, new Date(), new Date());
  } catch {
    // The work itself will meet whatever is wrong with the folder.
  }
}

/** Runs `work` while no other process with this `SANDFLEET_HOME` holds the lock. An abandoned lock is taken over. */
export async function withLock<Result>(
  file: string,
  work: () => Promise<Result>,
  onWait?: () => void,
): Promise<Result> {
  for (let tries = 0; !writeOnce(file, holderOf()); tries++) {
    const holder = readIfPresent(file);
    if (holder !== undefined && isAbandoned(file, holder)) {
      // Under a lock of its own, or a second taker could remove the lock that the first has just taken.
      await withLock(`${file}.takeover`, async () => readIfPresent(file) === holder && rmSync(file));
      continue;
    }
    if (tries === 0) onWait?.();
    await sleep(100);
  }
  const timer = setInterval(renew, RENEWAL_MS, file);
  try {
    return await work();
  } finally {
    clearInterval(timer);
    rmSync(file, { force: true });
  }
}
