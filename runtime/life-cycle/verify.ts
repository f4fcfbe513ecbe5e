/** Rounds of probes, kept in the run's folder. */
import type { Sandbox } from "../contract/driver.js";
import { RunFolder } from "../evidence/run-folder.js";
import type { ProbeRound } from "../probes/results.js";
import { probeSandboxes, type VerifyOptions } from "../probes/verify.js";
import type { Run } from "../runs/run.js";

export async function verifySandboxes(run: Run, sandboxes: Sandbox[], options: VerifyOptions): Promise<ProbeRound> {
  const round = await probeSandboxes(run, sandboxes, options);
  new RunFolder(run.record.folder).addProbeRound(round);
  return round;
}

/** Verifies all of a run. A sandbox that is missing, or having none at all, is unproven. */
export async function verifyRun(run: Run, options: VerifyOptions = { occasion: "manual" }): Promise<ProbeRound> {
  const sandboxes = await run.driver.sandboxes();
  const { name, count } = run.record.environment;
  const missing = Math.max(count, 1) - sandboxes.length;
  return verifySandboxes(run, sandboxes, {
    ...options,
    required: missing > 0 ? [`${missing} of ${name}`] : [],
  });
}
