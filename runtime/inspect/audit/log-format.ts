/** The parts of an Inspect log that the audit reads. The format is not frozen, so anything else is passed over. */
import { z } from "zod";

/** Older logs have `[type, config]`. */
const provider = z
  .union([
    z.object({ type: z.string() }).transform(({ type }) => type),
    z.tuple([z.string()], z.unknown()).transform(([type]) => type),
  ])
  .nullish();

const tool = z.object({ name: z.string(), options: z.record(z.string(), z.unknown()).nullish() });

const message = z.object({
  source: z.string().nullish(),
  content: z
    .union([z.string(), z.array(z.object({ type: z.string().optional(), tool_type: z.string().optional() }))])
    .optional(),
});

const modelEvent = z.object({
  event: z.literal("model"),
  model: z.string().default(""),
  tools: z.array(tool).optional(),
  output: z.object({ choices: z.array(z.object({ message })).optional() }).nullish(),
});
const toolEvent = z.object({
  event: z.literal("tool"),
  function: z.string(),
  error: z.object({ type: z.string().optional() }).nullish(),
});
const otherEvent = z
  .object({ event: z.string().refine((kind) => kind !== "model" && kind !== "tool") })
  .transform(({ event }) => ({ event: event === "sandbox" ? ("sandbox" as const) : ("other" as const) }));
const events = z.array(z.union([otherEvent, modelEvent, toolEvent])).nullish();

export const sampleSchema = z.object({
  id: z.union([z.string(), z.number()]).transform(String),
  epoch: z.number(),
  uuid: z.string().nullish(),
  sandbox: provider,
  messages: z.array(message).nullish(),
  model_usage: z.record(z.string(), z.unknown()).nullish(),
  events,
  error: z.object({}).nullish(),
  error_retries: z.array(z.object({ events })).nullish(),
});

export const headerSchema = z.object({
  status: z.string().default("started"),
  eval: z.object({ task: z.string(), sandbox: provider }),
  results: z.object({ completed_samples: z.number().optional() }).nullish(),
});

export type LogHeader = z.output<typeof headerSchema>;
export type LogSample = z.output<typeof sampleSchema>;
export type LogTool = z.output<typeof tool>;
