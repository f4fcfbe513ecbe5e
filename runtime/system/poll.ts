/** Waiting for something that can only be asked about. Every wait has a deadline, and can have a signal. */
import { setTimeout as sleep } from "node:timers/promises";
import { InfrastructureError } from "../../core/errors.js";

const PAUSE_GROWTH = 1.3;

export interface Pace {
  /** How long to go on asking. */
  seconds: number;
  /** Ends the wait at once, by throwing its reason. */
  signal?: AbortSignal;
  /** @default 100 */
  firstPauseMs?: number;
  /** @default 5000 */
  longestPauseMs?: number;
}

/** Asks, ever less often, until there is an answer. Undefined if the deadline comes first. */
export async function poll<Result>(
  { seconds, signal, firstPauseMs = 100, longestPauseMs = 5000 }: Pace,
  ask: () => Promise<Result | undefined> | Result | undefined,
): Promise<Result | undefined> {
  const deadline = Date.now() + seconds * 1000;
  for (let pause = firstPauseMs; ; pause *= PAUSE_GROWTH) {
    signal?.throwIfAborted();
    const answer = await ask();
    if (answer !== undefined || Date.now() >= deadline) return answer;
    // The timer's own error would hide why the signal was given.
    await sleep(Math.min(pause, longestPauseMs), undefined, { signal }).catch(() => signal?.throwIfAborted());
  }
}

export interface Patience extends Pace {
  /** What is awaited, for the message. */
  what: string;
  fix?: string;
}

/** As `poll`, but reaching the deadline is an error. */
export async function eventually<Result>(
  patience: Patience,
  ask: () => Promise<Result | undefined> | Result | undefined,
): Promise<Result> {
  const answer = await poll(patience, ask);
  if (answer !== undefined) return answer;
  const { seconds, what, fix = "Try again." } = patience;
  throw new InfrastructureError({ message: `gave up after ${seconds} s of waiting for ${what}`, fix });
}
