/** A Harbor trial's `result.json`, in the form of a log with one sample, and one more for each separate verifier. */
import { z } from "zod";
import type { LogHeader, LogSample } from "./log-format.js";

export const HARBOR_RESULT = "result.json";
/** A job has a `result.json` too, but only a trial has this beside it. */
export const HARBOR_TRIAL_LOG = "trial.log";

const note = z.object({ sandbox: z.string().optional(), lost: z.string().optional() });

export const harborResultSchema = z
  .object({
    task_name: z.string(),
    trial_name: z.string(),
    trial_uri: z.string(),
    config: z.object({
      environment: z.object({ type: z.string().nullish(), import_path: z.string().nullish() }).optional(),
    }),
    agent_setup: z.object({}).nullish(),
    verifier_result: z.object({ rewards: z.record(z.string(), z.unknown()).nullish() }).nullish(),
    exception_info: z.object({}).nullish(),
    finished_at: z.string().nullish(),
    sandfleet: note.extend({ verifiers: z.array(note).default([]) }).optional(),
  })
  .transform((result): { header: LogHeader; samples: LogSample[] } => {
    const { type, import_path: importPath } = result.config.environment ?? {};
    const rewards = Object.entries(result.verifier_result?.rewards ?? {});
    const hasRun = Boolean(result.agent_setup ?? result.verifier_result) || !result.exception_info;
    const trial: LogSample = {
      id: result.trial_name,
      epoch: 1,
      uuid: result.trial_uri,
      // Harbor has no list of tools: every agent gets a shell.
      events: [hasRun ? { event: "tool", function: "bash" } : { event: "other" }],
      scores: Object.fromEntries(rewards.map(([name, value]) => [name, { value }])),
      metadata: { sandfleet: result.sandfleet },
      error: result.exception_info,
    };
    const verifiers = (result.sandfleet?.verifiers ?? []).flatMap((verifier): LogSample[] => {
      const about = { id: `${trial.id} (verifier)`, uuid: `${trial.uuid}#${verifier.sandbox}` };
      return verifier.sandbox === undefined ? [] : [{ ...trial, ...about, metadata: { sandfleet: verifier } }];
    });
    return {
      header: {
        status: result.finished_at ? "success" : "started",
        eval: { task: result.task_name, sandbox: importPath ?? type ?? "docker" },
      },
      samples: [trial, ...verifiers],
    };
  });
