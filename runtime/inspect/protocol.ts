/** What a harness's adapter and `sandfleet guard` say to each other: one JSON object a line, each reply with its request's `id`. */
import { z } from "zod";
import type { SampleNote } from "../evidence/sample-note.js";

/** inspect-plugin/sandfleet_inspect/guard.py has the same number. New requests and optional fields do not change it. */
export const PROTOCOL = 1;

export const SNAPSHOT_MODES = ["all", "failed", "none"] as const;
export type SnapshotMode = (typeof SNAPSHOT_MODES)[number];

const name = z.string().regex(/^[a-z][a-z0-9-]{0,39}$/);
const texts = z.record(z.string(), z.string());
/** The services that the harness itself has stopped. */
const stopped = z.array(z.string()).optional();
const sample = z.object({ task: z.string(), id: z.string(), epoch: z.int(), uuid: z.string() });

/** What a sample's sandbox is made from. */
const configuration = {
  provider: z.string(),
  config: z.unknown(),
  metadata: texts,
  variables: texts.optional(),
  /** The only names that the sample may ever reach, as far as the profile allows them. */
  allow: z.array(z.string()).optional(),
  isPrebuilt: z.boolean().optional(),
};
const atOnce = z.int().min(1).default(1);

export const requestSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("log"), location: z.string(), isSet: z.boolean() }),
  z.object({ kind: z.literal("audit"), location: z.string() }),
  z.object({
    kind: z.literal("admit"),
    name,
    ...configuration,
    /** Absent when the configuration is for the provider's `task_init`, or for a warm sandbox. */
    sample: sample.optional(),
    /** The sandbox is started ahead, for a sample to `claim`. */
    isWarm: z.boolean().optional(),
    atOnce,
  }),
  /** Asks for a configuration's `fingerprint`, and creates nothing. */
  z.object({ kind: z.literal("match"), name, ...configuration }),
  /** Gives a warm sandbox to a sample, in place of `admit` and `adopt`. */
  z.object({ kind: z.literal("claim"), name, sample, fingerprint: z.string(), atOnce }),
  z.object({ kind: z.literal("adopt"), name, identities: texts, sendsReady: z.boolean().optional() }),
  /** The harness has prepared the sandbox, and the agent is next. Only after a reply with `awaitsReady`. */
  z.object({ kind: z.literal("ready"), name }),
  /** The provider could not start what was admitted. */
  z.object({ kind: z.literal("fail"), name, message: z.string() }),
  /** From now on only these of the admitted names, or with null all of them. */
  z.object({ kind: z.literal("switch"), name, allow: z.array(z.string()).nullable() }),
  /** A command failed in a way that may mean that the sandbox is lost. */
  z.object({ kind: z.literal("check"), name, stopped }),
  z.object({
    kind: z.literal("save"),
    name,
    hasFailed: z.boolean(),
    stopped,
    /** The harness's own time limit ended the sample. */
    isOutOfTime: z.boolean().optional(),
    /** No model or tool was called, so there is nothing to audit even if the sample reaches no log. */
    isUnused: z.boolean().optional(),
    /** A .tar.gz on this machine that the harness unpacked into the sandbox, and where. */
    tools: z.object({ archive: z.string(), folder: z.string() }).optional(),
  }),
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
  /** A sample may have a warm sandbox only if theirs are equal. */
  fingerprint?: string;
  /** The sandbox is in `setup`, and nothing of the agent's may run before the reply to `ready`. */
  awaitsReady?: boolean;
  /** To be kept beside the sample's score. That of `save` replaces that of `admit`. */
  note?: SampleNote;
  /** Why the sample must end as an error, with no score. For `claim`, why it needs another sandbox. */
  lost?: string;
  /** With `lost`: a tripwire or the disk limit stopped this sample alone, which is no reason to end the others. */
  isStopped?: boolean;
  /** The adapter must not remove the sandbox, and need not release it. The same holds when `save` has an error. */
  isKept?: boolean;
}
