import { z } from "zod";
import { BACKEND_NAMES, backendSettings } from "../backends/index.js";
import { TRIGGERS, TRIPWIRE_ACTIONS } from "../tripwires.js";
import { allowSchema, setupSchema } from "./allow-schema.js";
import * as field from "./fields.js";
import { cpuLimit, diskLimit, memoryLimit, processLimit, serviceSchema } from "./service-schema.js";

export const ENVIRONMENT_VERSION = 1;
export const MOST_ALLOWED_NAMES = 1000;
const MOST_WARM_SANDBOXES = 256;

export const servicesSchema = z.record(field.partName, serviceSchema);
export const networksSchema = z.record(
  field.partName,
  z
    .strictObject({ internal: z.boolean().optional() })
    .nullable()
    .transform((network) => network ?? {}),
);

const samplesSchema = z.strictObject({
  network: z
    .enum(["refuse", "profile"])
    .optional()
    .describe("A network that is more open than the profile is refused (the default), or gets the profile's."),
  harden: z
    .boolean()
    .optional()
    .describe("Minimal capabilities and no-new-privileges in place of Docker's defaults. T1 is always hardened."),
  limits: z
    .strictObject({ cpus: cpuLimit, memory: memoryLimit, pids: processLimit, disk: diskLimit })
    .partial()
    .optional()
    .describe("For a service that sets none."),
  capAdd: z.array(field.text).optional().describe("Capabilities for every service. The rules judge them."),
  warm: z
    .int()
    .min(0)
    .max(MOST_WARM_SANDBOXES)
    .optional()
    .describe("Sandboxes kept ready for Inspect's samples on Docker, each used once."),
  scanImages: z
    .boolean()
    .optional()
    .describe("With false, a task's own images are not scanned for credentials. The environment's always are."),
});

/** The environment file. What one key means for another is checked in `consistency.ts`. */
export const environmentSchema = z.strictObject({
  $schema: z.string().optional(),
  version: z
    .int()
    .refine(
      (version) => version === ENVIRONMENT_VERSION,
      field.advice("is not a format that this release reads", "Write `version: 1`, or upgrade sandfleet."),
    )
    .describe("The file's format: 1."),
  name: z
    .string()
    .refine(
      (name) => /^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$/.test(name),
      field.advice("is not a usable name", "Use up to 40 lower-case letters, digits and hyphens, a letter first."),
    )
    .describe("The start of every run id and resource name."),
  profile: field.profile.describe("The ceiling, such as T0.H1.N2."),
  backend: z.enum(BACKEND_NAMES).optional().describe("Follows from the H level; H3 must name ec2 or proxmox."),
  allow: allowSchema.describe(
    "N1: the domains that may be reached, what may be asked of them, and files that list more.",
  ),
  trust: z.array(field.text).default([]).describe("PEM files of more authorities, for the gateway's own connections."),
  setup: setupSchema.optional().describe("A wider list and a command, before the agent's first action."),
  mirrors: z.array(field.mirror).max(50).default([]).describe("N1: internal package mirrors."),
  tools: z.array(field.text).default([]).describe("T1: the tools that the model may be offered."),
  ttl: field.positiveDuration.default("4h").describe("The time limit of a run."),
  count: z.int().min(0).max(1000).default(1).describe("Sandboxes to create; 0 when a harness makes them."),
  services: servicesSchema.optional().describe("The containers or VMs of one sandbox."),
  networks: networksSchema.optional().describe("The networks within one sandbox."),
  compose: field.text.optional().describe("A compose file to take the services from."),
  defaultService: field.partName.optional().describe("Where commands run: `default`, or else the first service."),
  samples: samplesSchema.optional().describe("How a harness's own sandbox configurations are treated."),
  exceptions: z.array(field.exception).default([]).describe("The only way past a rule or a probe."),
  tripwires: z
    .array(z.strictObject({ on: z.enum(TRIGGERS), action: z.enum(TRIPWIRE_ACTIONS) }))
    .max(20)
    .optional()
    .describe("What to do when a sandbox is refused, meets a limit, or drifts."),
  notify: z
    .array(field.text, { error: "must be a list, such as [./page-me]" })
    .min(1)
    .optional()
    .describe("A program and its arguments. It gets each tripped event as JSON on its input."),
  verify: z
    .strictObject({ every: field.positiveDuration.default("5m") })
    .prefault({})
    .describe("How often a run tests its boundary while the workload runs."),
  snapshot: z
    .strictObject({
      paths: z
        .array(field.absolutePath)
        .default([])
        .describe("What to keep, where a back end cannot tell what changed."),
      maxSize: field.size.default("10g").describe("The most that one sandbox's snapshot may take on this machine."),
      retain: field.positiveDuration.optional().describe("After this long `reap` deletes the snapshot's files."),
    })
    .prefault({}),
  ...backendSettings.shape,
});

export type EnvironmentFile = z.output<typeof environmentSchema>;

/** The JSON Schema that editors use. */
export function environmentJsonSchema(): object {
  return { title: "sandfleet environment", ...z.toJSONSchema(environmentSchema, { io: "input" }) };
}
