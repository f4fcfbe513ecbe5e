import { z } from "zod";
import { MIB, parseBytes } from "../quantities.js";
import { MountType, Readiness, type Service } from "../service.js";
import { absolutePath, advice, duration, partName, port, scalarText, size, text } from "./fields.js";

const words = z.array(scalarText, { error: "must be a list, such as [sleep, infinity]" });
const textMap = z.record(text, scalarText);

const build = z.union([
  text.transform((context) => ({ context })),
  z.strictObject({ context: text, dockerfile: text.optional(), args: textMap.optional(), target: text.optional() }),
]);

const healthcheck = z
  .strictObject({
    test: z
      .union([text.transform((script) => ["CMD-SHELL", script]), words])
      .refine(
        ([kind]) => ["CMD", "CMD-SHELL", "NONE"].includes(kind ?? ""),
        advice("does not say how to run the check", "Start the list with CMD or CMD-SHELL, or write one string."),
      ),
    interval: duration,
    timeout: duration,
    startPeriod: duration,
    startInterval: duration,
    retries: z.int().min(0),
  })
  .partial();

const longMount = z.strictObject({
  type: z.enum(MountType).default("volume"),
  source: text.optional(),
  target: absolutePath,
  readOnly: z.boolean().optional(),
  options: text.optional(),
});

const shortMount = z
  .string()
  .refine(
    (mount) => /^([^:]+:)?\/[^:]*(:r[ow])?$/.test(mount),
    advice("is not a mount", "Write /path, volume:/path or volume:/path:ro."),
  )
  .transform((mount): z.input<typeof longMount> => {
    const parts = mount.replace(/:r[ow]$/, "").split(":");
    const [target = "", source] = parts.reverse();
    const type = /^[./~]/.test(source ?? "") ? "bind" : "volume";
    return { type, source, target, readOnly: mount.endsWith(":ro") || undefined };
  })
  .pipe(longMount);

const mount = z
  .union([shortMount, longMount])
  .refine(
    ({ type, source }) => type !== "volume" || source === undefined || partName.safeParse(source).success,
    advice("has no usable volume name", "Use letters, digits, dots, hyphens and underscores."),
  )
  .refine(
    ({ type, source, options }) => (type === "tmpfs" ? source === undefined : options === undefined),
    advice("mixes the keys of two kinds of mount", "A tmpfs has `options` and no `source`; others have no `options`."),
  )
  .refine(({ type, source }) => type !== "bind" || source !== undefined, advice("has no source", "Add `source`."));

const dependsOn = z.union([
  z.array(partName).transform((names) => Object.fromEntries(names.map((name) => [name, Readiness.Started]))),
  z.record(partName, z.enum(Readiness)),
]);

export const cpuLimit = z.number().min(0.01).max(1024);
export const memoryLimit = size.refine(
  (value) => (parseBytes(value) ?? Infinity) >= 6 * MIB,
  advice("is less than 6 MiB", "A bare number is bytes; add a unit, such as 512m."),
);
export const diskLimit = size.refine(
  (value) => (parseBytes(value) ?? Infinity) >= 8 * MIB,
  advice("is less than 8 MiB", "A bare number is bytes; add a unit, such as 2g."),
);
export const processLimit = z.int().min(1);

export const serviceSchema: z.ZodType<Service> = z
  .strictObject({
    image: text.refine((image) => !/\s/.test(image), advice("is not an image name", "Remove the white space.")),
    build,
    platform: text,
    command: words,
    entrypoint: words,
    environment: z.record(z.string().regex(/^[^=\0\s]+$/), scalarText),
    secretVariables: z.array(text),
    user: scalarText,
    groupAdd: words,
    workingDir: absolutePath,
    hostname: text,
    cpus: cpuLimit,
    cpuset: scalarText.refine(
      (list) => /^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(list),
      advice("is not a list of CPUs", "Write numbers and ranges, such as 0-3 or 0,2."),
    ),
    memory: memoryLimit,
    memorySwap: memoryLimit,
    pids: processLimit,
    disk: diskLimit,
    shmSize: size,
    ulimits: z.record(text, z.strictObject({ soft: z.int(), hard: z.int() })),
    healthcheck,
    dependsOn,
    volumes: z.array(mount),
    networks: z.array(partName),
    aliases: z.array(partName),
    extraHosts: textMap,
    labels: z.record(text, scalarText),
    readOnly: z.boolean(),
    init: z.boolean(),
    tty: z.boolean(),
    stdinOpen: z.boolean(),
    restart: z.enum(["no", "always", "on-failure", "unless-stopped"]),
    stopSignal: text,
    harden: z.boolean(),
    capAdd: z.array(text),
    capDrop: z.array(text),
    sysctls: textMap,
    securityOpt: z.array(text),
    privileged: z.boolean(),
    networkMode: text,
    pid: text,
    ipc: text,
    dns: z.array(text),
    ports: z.array(
      z.strictObject({
        target: port,
        published: port.optional(),
        hostIp: text.optional(),
        protocol: z.enum(["tcp", "udp"]).optional(),
      }),
    ),
    devices: z.array(text),
    gpus: z.array(
      z.strictObject({ driver: text, count: z.int().min(1), deviceIds: words, capabilities: words }).partial(),
    ),
  })
  .partial();
