/** What the plugin and `sandfleet guard` say to each other: one JSON object a line, each reply with its request's `id`. */
import { z } from "zod";

/** inspect-plugin/sandfleet_inspect/guard.py has the same number. */
export const PROTOCOL = 1;

export const SNAPSHOT_MODES = ["all", "failed", "none"] as const;
export type SnapshotMode = (typeof SNAPSHOT_MODES)[number];

const name = z.string().regex(/^[a-z][a-z0-9-]{0,39}$/);
const texts = z.record(z.string(), z.string());
const sample = z.object({ task: z.string(), id: z.string(), epoch: z.int(), uuid: z.string() });

export const requestSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("log"), location: z.string(), isSet: z.boolean() }),
  z.object({ kind: z.literal("audit"), location: z.string() }),
  z.object({
    kind: z.literal("admit"),
    name,
    provider: z.string(),
    config: z.unknown(),
    metadata: texts,
    variables: texts.optional(),
    isPrebuilt: z.boolean().optional(),
    /** Absent when the configuration is for the provider's `task_init`. */
    sample: sample.optional(),
    atOnce: z.int().min(1).default(1),
  }),
  z.object({ kind: z.literal("adopt"), name, identities: texts }),
  /** The provider could not start what was admitted. */
  z.object({ kind: z.literal("fail"), name, message: z.string() }),
  z.object({ kind: z.literal("save"), name, hasFailed: z.boolean() }),
  z.object({ kind: z.literal("release"), name }),
]);

export type Request = z.output<typeof requestSchema>;
export type RequestOf<Kind extends Request["kind"]> = Extract<Request, { kind: Kind }>;
export type SampleIdentity = z.output<typeof sample>;

export interface Reply {
  error?: string;
  warnings?: string[];
  config?: unknown;
  hidden?: string[];
}
