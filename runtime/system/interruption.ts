import { constants } from "node:os";
import { SandfleetError } from "../../core/errors.js";
import { progress } from "./progress.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** The reason of the abort signal when the user or the system asks sandfleet to stop. */
export class Interrupted extends SandfleetError {
  readonly exitStatus: number;

  constructor(readonly signal: (typeof SIGNALS)[number]) {
    super({ message: `interrupted by ${signal}`, fix: "Nothing; start it again when you want." });
    this.exitStatus = 128 + constants.signals[signal];
  }
}

/** Runs `work` with signals turned into an abort, so that it can still snapshot and destroy. */
export async function interruptibly<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const controller = new AbortController();
  const handle = (signal: (typeof SIGNALS)[number]): void => {
    const again = `Still cleaning up. To abandon that, kill -9 ${process.pid}; \`sandfleet reap\` finishes it later.`;
    progress.say(controller.signal.aborted ? again : `${signal}: stopping, after a snapshot and a destroy.`);
    controller.abort(new Interrupted(signal));
  };
  for (const signal of SIGNALS) process.on(signal, handle);
  try {
    return await work(controller.signal);
  } finally {
    for (const signal of SIGNALS) process.off(signal, handle);
  }
}
