import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { holderOf, isProvablyDead } from "./holder.js";
import { readIfPresent, writeOnce } from "./home.js";

/** Runs `work` while no other process of this machine holds the lock. A dead process's lock is taken over. */
export async function withLock<Result>(
  file: string,
  work: () => Promise<Result>,
  onWait?: () => void,
): Promise<Result> {
  for (let tries = 0; !writeOnce(file, holderOf()); tries++) {
    const holder = readIfPresent(file);
    if (holder !== undefined && isProvablyDead(holder)) {
      // Under a lock of its own, or a second taker could remove the lock that the first has just taken.
      await withLock(`${file}.takeover`, async () => readIfPresent(file) === holder && rmSync(file));
      continue;
    }
    if (tries === 0) onWait?.();
    await sleep(100);
  }
  try {
    return await work();
  } finally {
    rmSync(file, { force: true });
  }
}
