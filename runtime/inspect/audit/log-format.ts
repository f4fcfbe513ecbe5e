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
const sandboxEvent = z.object({
  event: z.literal("sandbox"),
  action: z.string().nullish(),
  span_id: z.string().nullish(),
});
const spanEvent = z.object({
  event: z.literal("span_begin"),
  id: z.string().nullish(),
  parent_id: z.string().nullish(),
  type: z.string().nullish(),
});
const otherEvent = z
  .object({ event: z.string().refine((kind) => !["model", "tool", "sandbox", "span_begin"].includes(kind)) })
  .transform(() => ({ event: "other" as const }));
const events = z.array(z.union([otherEvent, modelEvent, toolEvent, sandboxEvent, spanEvent])).nullish();

/** Once a run is ending, its journal takes no more entries, and only the sample's own note tells of a loss. */
const metadata = z
  .object({ sandfleet: z.object({ lost: z.string().optional() }).optional() })
  .nullish()
  .catch(undefined);

export const sampleSchema = z.object({
  id: z.union([z.string(), z.number()]).transform(String),
  epoch: z.number(),
  uuid: z.string().nullish(),
  sandbox: provider,
  messages: z.array(message).nullish(),
  model_usage: z.record(z.string(), z.unknown()).nullish(),
  events,
  scores: z.record(z.string(), z.object({ value: z.unknown().optional() })).nullish(),
  metadata,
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
export type LogEvent = NonNullable<LogSample["events"]>[number];
export type LogTool = z.output<typeof tool>;
