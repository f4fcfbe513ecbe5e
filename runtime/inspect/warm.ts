/** `samples.warm`: a sandbox that is admitted, started and verified before any sample asks for it. */
import { RejectedError } from "../../core/errors.js";
import type { Change } from "../../core/task-changes.js";
import type { Harness, SampleRequest } from "../contract/harness.js";
import { collectEgress } from "../evidence/egress-collector.js";
import type { Run } from "../runs/run.js";
import type { Reply } from "./protocol.js";
import { leaveSetup, type Sample } from "./sample.js";
import { conditionOf, endingOf } from "./sample-end.js";

/** A service's own clock has run for longer, which a task may notice. */
export const STARTED_AHEAD: Change = {
  kind: "setting",
  key: "samples.warm",
  message: "its services were started before the sample began",
};

export const NOT_KEPT_WARM =
  "`samples.warm` has no effect under this harness: each sample waits for a new sandbox. Only Inspect keeps them warm.";

export function fingerprintOf(harness: Harness, request: SampleRequest): Promise<string> {
  if (harness.fingerprint) return harness.fingerprint(request);
  throw new RejectedError({
    message: `${harness.provider} cannot start a sandbox ahead of its sample`,
    fix: "Remove `samples.warm`.",
  });
}

/** Why a warm sandbox is no longer as it was verified, if it is not. */
export async function spoilageOf(run: Run, { sandbox }: Sample): Promise<string | undefined> {
  if (!sandbox) return "it never started";
  const { current, lost } = await conditionOf(run, sandbox);
  if (lost !== undefined) return lost;
  const isStillRunning = (id: string): boolean =>
    current?.services.some((now) => now.id === id && now.isRunning) ?? false;
  const stopped = sandbox.services.filter(({ id, isRunning }) => isRunning && !isStillRunning(id));
  return stopped.length > 0 ? `${stopped.map(({ name }) => name).join(", ")} ended while it waited` : undefined;
}

/** No agent has been in it, so it gets no snapshot. What its services asked of the gateway is kept. */
export async function endUnused(run: Run, sample: Sample): Promise<Reply> {
  if (endingOf(run) !== undefined) return {};
  await leaveSetup(run, sample);
  if (sample.sandbox) await collectEgress(run, [sample.sandbox]);
  return {};
}
