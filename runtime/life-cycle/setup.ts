/** The time before the agent's first action: a wider door and a command, and then the door narrows for good. */
import { join } from "node:path";
import { finished } from "node:stream/promises";
import pLimit from "p-limit";
import { doorDuringSetup } from "../../core/door.js";
import { InfrastructureError } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import { summarizeDenials } from "../evidence/egress.js";
import { type EgressEvent, eventsOf, gapEvent, withFloodsCounted } from "../evidence/egress-events.js";
import type { Run } from "../runs/run.js";
import { appendLines, readLines } from "../system/json-lines.js";
import { progress } from "../system/progress.js";
import { sandboxOutput } from "../system/sandbox-output.js";

const SANDBOXES_AT_ONCE = 16;
const MOST_NAMED = 10;

/** A line of `setup.jsonl`, a stored format. The requests stand between a sandbox's `opened` and `closed`. */
export type SetupEntry =
  | { kind: "opened" | "closed"; time: string; sandbox: string }
  | { kind: "command"; time: string; sandbox: string; status: number }
  | EgressEvent;

const fileOf = ({ record }: Run): string => join(record.folder, "setup.jsonl");
const now = (): string => new Date().toISOString();

function widens({ record: { environment } }: Run): boolean {
  return environment.setup !== undefined && (environment.setup.allow.length > 0 || environment.logsNames === true);
}

/** What sandboxes asked of setup's door. */
export function setupRequests(run: Run): EgressEvent[] {
  return readLines<SetupEntry>(fileOf(run)).filter((entry) => "verdict" in entry);
}

/** Narrows the door, which cuts the open connections. It may be called again, and after `beginSetup` has failed. */
export async function endSetup(run: Run, sandbox: Sandbox): Promise<EgressEvent[]> {
  const { environment } = run.record;
  if (!environment.setup || !run.driver.setupDoor || !widens(run)) return [];
  const { requests, gaps } = await run.driver.setupDoor.close(sandbox);
  const during = { ...environment, allow: [...doorDuringSetup(environment, environment.setup).allow] };
  const events = [
    ...gaps.map((reason) => gapEvent(sandbox.name, reason)),
    ...withFloodsCounted(eventsOf(requests, sandbox.name, during), {}),
  ];
  appendLines(fileOf(run), [...events, { kind: "closed", time: now(), sandbox: sandbox.name }] satisfies SetupEntry[]);
  return events;
}

async function runCommand(run: Run, sandbox: Sandbox, command: string[], signal?: AbortSignal): Promise<number> {
  // Standard output is for the workload, or for the run's id.
  const output = sandboxOutput(process.stderr, `${sandbox.name} setup | `);
  try {
    const { status } = await run.driver.exec(run.targetIn(sandbox), command, {
      stdout: output,
      stderr: output,
      signal,
    });
    appendLines(fileOf(run), [{ kind: "command", time: now(), sandbox: sandbox.name, status } satisfies SetupEntry]);
    return status;
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    await finished(output.end());
  }
}

function commandFailure(sandbox: Sandbox, status: number, events: EgressEvent[]): InfrastructureError {
  const missing = summarizeDenials(events).allow.slice(0, MOST_NAMED);
  return new InfrastructureError({
    message: `the setup command returned ${status} in ${sandbox.name}`,
    fix:
      missing.length > 0
        ? `It was refused ${missing.join(", ")}. Add what it needs to \`setup.allow\`.`
        : "Correct `setup.command`; its output is above, and its requests are in the run's setup.jsonl.",
  });
}

/** Widens the door and runs the command. If this throws, the door is narrow again, or the sandbox must be ended. */
export async function beginSetup(run: Run, sandbox: Sandbox, signal?: AbortSignal): Promise<void> {
  const { environment } = run.record;
  const { setup } = environment;
  if (!setup) return;
  let status = 0;
  try {
    if (widens(run)) {
      if (!run.driver.setupDoor) throw new Error(`the ${environment.backend} driver cannot widen a door for setup`);
      appendLines(fileOf(run), [{ kind: "opened", time: now(), sandbox: sandbox.name } satisfies SetupEntry]);
      await run.driver.setupDoor.open(sandbox, doorDuringSetup(environment, setup));
    }
    if (setup.command) status = await runCommand(run, sandbox, setup.command, signal);
  } catch (error) {
    // The first failure is the one to tell. What is left of the door goes with the run.
    await endSetup(run, sandbox).catch(() => {});
    throw error;
  }
  if (status !== 0) throw commandFailure(sandbox, status, await endSetup(run, sandbox));
}

/** The whole of setup, for the sandboxes of the stack. */
export async function runSetup(run: Run, signal: AbortSignal): Promise<void> {
  if (!run.record.environment.setup) return;
  progress.say("Running setup");
  const failures: unknown[] = [];
  // After a failure no more are begun, and those under way finish before the run is ended.
  await pLimit(SANDBOXES_AT_ONCE).map(await run.sandboxes(), async (sandbox) => {
    if (failures.length > 0) return;
    await beginSetup(run, sandbox, signal)
      .then(() => endSetup(run, sandbox))
      .catch((error: unknown) => failures.push(error));
  });
  if (failures.length > 0) throw failures[0];
}
