/** Rounds of probes, kept in the run's folder. */

import { randomUUID } from "node:crypto";
import type { Sandbox } from "../contract/driver.js";
import { withProbeSetApart } from "../evidence/blocked-collector.js";
import { ownSandboxes } from "../evidence/gather.js";
import { RunFolder } from "../evidence/run-folder.js";
import type { ProbeResult, ProbeRound } from "../probes/results.js";
import { loadProbeTargets } from "../probes/targets.js";
import { probeSandboxes, type VerifyOptions } from "../probes/verify.js";
import type { Run } from "../runs/run.js";
import { whyStopped } from "./tripwires/stopped.js";
import { tripOnDrift } from "./tripwires/trip.js";

/** A sandbox that sandfleet itself has stopped is not proven to hold, and has not drifted either. */
function withOwnStop(run: Run, result: ProbeResult): ProbeResult {
  const why = result.status === "unproven" ? whyStopped(run, result.sandbox) : undefined;
  return why === undefined ? result : { ...result, detail: `it was ${why}`, isStopped: true };
}

/** The round is noted before it begins, so that one which never ends is missed. A sealed folder is left as it is. */
export async function verifySandboxes(run: Run, sandboxes: Sandbox[], options: VerifyOptions): Promise<ProbeRound> {
  loadProbeTargets();
  const folder = new RunFolder(run.record.folder);
  const id = randomUUID();
  const isUnsealed = (): boolean => {
    run.refresh();
    return run.record.stage !== "ended" && run.record.stage !== "kept";
  };
  const begun = { kind: "round", id, occasion: options.occasion, time: new Date().toISOString() } as const;
  if (isUnsealed()) folder.addCoverage(begun);
  const probed = await probeSandboxes(run, sandboxes, { ...options, around: withProbeSetApart });
  const round = { id, ...probed, results: probed.results.map((result) => withOwnStop(run, result)) };
  if (!isUnsealed()) return round;
  folder.addProbeRound(round);
  folder.addCoverage({ ...begun, results: round.results.length });
  return round;
}

/** Verifies all of a run. A sandbox or service that is missing, or having none at all, is unproven. */
export async function verifyRun(run: Run, options: VerifyOptions = { occasion: "manual" }): Promise<ProbeRound> {
  const sandboxes = await run.sandboxes();
  const expected = ownSandboxes(run.record);
  const { name, count } = run.record.environment;
  const missing = Math.max(count, 1) - sandboxes.length;
  const required = missing > 0 && expected.length === 0 ? [`${missing} of ${name}`] : [];
  const round = await verifySandboxes(run, sandboxes, { ...options, expected, required });
  if (options.occasion !== "before")
    await tripOnDrift(
      run,
      round,
      sandboxes.map((sandbox) => ({ sandbox })),
      false,
    );
  return round;
}

/** Verifies the stack's own sandboxes, and not a harness's. */
export async function verifyOwnSandboxes(run: Run, options: VerifyOptions): Promise<ProbeRound> {
  const expected = ownSandboxes(run.record);
  const names = new Set(expected.map(({ name }) => name));
  const sandboxes = (await run.sandboxes()).filter(({ name }) => names.has(name));
  const round = await verifySandboxes(run, sandboxes, { ...options, expected });
  // A round that was cut short shows nothing. Any other failure ends a run that a process holds.
  const endsRun = run.record.ownership.holder !== undefined && run.record.outcome === undefined;
  if (!options.signal?.aborted)
    await tripOnDrift(
      run,
      round,
      sandboxes.map((sandbox) => ({ sandbox })),
      endsRun,
    );
  return round;
}
