/** Which sandboxes a tripwire or a limit has stopped, and why. Processes tell one another through the work folder. */

import { join } from "node:path";
import { SandfleetError } from "../../../core/errors.js";
import type { Run } from "../../runs/run.js";
import type { Outcome } from "../../runs/run-record.js";
import { readIfPresent, writeOnce } from "../../system/home.js";

const SETTLED = "";

function fileOf({ workFolder }: Run, sandbox: string): string {
  return join(workFolder, "stopped", encodeURIComponent(sandbox));
}

/** False if the sandbox was stopped before, or if its sample has ended. */
export function markStopped(run: Run, sandbox: string, why: string): boolean {
  return writeOnce(fileOf(run, sandbox), why);
}

export function whyStopped(run: Run, sandbox: string): string | undefined {
  return readIfPresent(fileOf(run, sandbox)) || undefined;
}

/** From now on nothing can take the sample's score away. Returns why it was stopped, if that came first. */
export function settle(run: Run, sandbox: string): string | undefined {
  writeOnce(fileOf(run, sandbox), SETTLED);
  return whyStopped(run, sandbox);
}

export function isStoppedOrSettled(run: Run, sandbox: string): boolean {
  return readIfPresent(fileOf(run, sandbox)) !== undefined;
}

export const tripped = (message: string): Outcome => ({ kind: "tripped", status: 125, message });

/** The outcome of a command in these sandboxes, if any of them was stopped under it. */
export function outcomeOfStops(run: Run, sandboxes: string[]): Outcome | undefined {
  const [first, ...others] = sandboxes.filter((name) => whyStopped(run, name) !== undefined);
  if (first === undefined) return undefined;
  const more = others.length > 0 ? ` (and ${others.length} more)` : "";
  return tripped(`${first} was ${whyStopped(run, first)}${more}`);
}

export class Tripped extends SandfleetError {
  readonly exitStatus = 125;

  constructor(
    subject: string,
    readonly why: string,
  ) {
    super({ message: `${subject} was ${why}`, fix: "See what it did with `sandfleet watch`, or in the run's report." });
  }
}

/** Throws if a tripwire has stopped the run, or if this sandbox was stopped. */
export function requireUntripped(run: Run, sandbox?: string): void {
  run.refresh();
  const { outcome } = run.record;
  if (outcome?.kind === "tripped") throw new Tripped(run.id, outcome.message);
  const why = sandbox && whyStopped(run, sandbox);
  if (sandbox && why) throw new Tripped(sandbox, why);
}
