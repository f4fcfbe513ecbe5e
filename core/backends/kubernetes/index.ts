import { resolve } from "node:path";
import { z } from "zod";
import type { Environment } from "../../environment/environment.js";
import { advice, size, text } from "../../environment/fields.js";
import type { Fault } from "../../environment/validate.js";
import { parseBytes } from "../../quantities.js";
import { networksOf, SERVICE_DEFAULTS, type Service } from "../../service.js";
import type { BoundaryNote } from "../index.js";

export const host = "H2";

/** Marks the pod of a service that is on no network with a way out, so that the probes expect no name to resolve. */
export const INNER_LABEL = "sandfleet.inner";

const matching = (form: RegExp, message: string, fix: string): z.ZodType<string, string> =>
  z.string().refine((value) => form.test(value), advice(message, fix));

/** Both are written into a node's start-up script, so neither may hold anything that a shell would read. */
export const GVISOR_URL = /^https:\/\/[\w./:%~+-]+$/;
export const SHA512 = /^[0-9a-f]{128}$/;

const gvisor = z.strictObject({
  version: matching(
    /^\d{8}\.\d+$/,
    "is not a gVisor release",
    'Write a date and a number in quotes, such as "20260803.0".',
  ),
  sha512: matching(SHA512, "is not a SHA-512", "Give the 128 hexadecimal digits of the release's gvisor.tar.bz2."),
  url: matching(GVISOR_URL, "is not a plain HTTPS address", "Write https://host/path, with no query or password.")
    .optional()
    .describe("A mirror of the release's gvisor.tar.bz2."),
});

const eks = z
  .strictObject({
    cluster: matching(
      /^[A-Za-z0-9][\w-]{0,39}$/,
      "is not a cluster's name",
      "Use up to 40 letters, digits and hyphens.",
    ),
    region: matching(/^[a-z]{2}(-[a-z]+)+-\d$/, "is not a region", "Write one such as eu-west-2."),
    subnetIds: z.array(matching(/^subnet-[0-9a-f]+$/, "is not a subnet's id", "Write subnet-…")).min(1),
    create: z
      .strictObject({
        version: matching(/^1\.(3[1-9]|[4-9]\d)$/, "is not Kubernetes 1.31 or later", 'Write one such as "1.34".'),
        securityGroupIds: z.array(text).optional().describe("Groups that let the runner reach the private endpoint."),
        coreDns: z.boolean().optional().describe("false leaves cluster DNS to you."),
      })
      .optional()
      .describe("Creates the cluster, with a private endpoint. Without it the cluster must exist."),
    gvisor,
    instanceTypes: z.array(text).min(1).optional(),
    architecture: z.enum(["x86_64", "aarch64"]).optional(),
    minNodes: z.int().min(0).optional(),
    maxNodes: z.int().min(1).optional(),
    diskGib: z.int().min(20).optional(),
    podPids: z.int().min(64).optional().describe("The most host processes and threads of one pod."),
  })
  .describe("A gVisor node pool on EKS, in the platform stack.");

export const settings = z.strictObject({
  kubeconfig: text.optional().describe("A file. Defaults to the one that kubectl would use."),
  context: text.optional(),
  nodeSelector: z.record(text, z.string()).optional().describe("Narrows the RuntimeClass's choice of nodes."),
  quota: z
    .strictObject({ pods: z.int().min(1).optional(), cpus: z.number().positive().optional(), memory: size.optional() })
    .optional()
    .describe("The most that a run may hold at once. Defaults to its own sandboxes and room for 64 pods of a harness."),
  corednsImage: text.optional().describe("A mirror of the DNS sidecar of Inspect's chart."),
  runtimeClass: z.boolean().optional().describe("false keeps the RuntimeClass out of the platform stack."),
  cilium: z
    .union([
      z.literal(false),
      z.strictObject({ version: matching(/^\d+\.\d+\.\d+$/, "is not exact", "Write one such as 1.18.2.") }),
    ])
    .optional()
    .describe("false keeps Cilium out of the platform stack."),
  eks: eks.optional(),
});

export type KubernetesSettings = z.output<typeof settings>;
export type EksSettings = z.output<typeof eks>;

/**
 * The files that hold sandfleet's own credentials, as in KUBECONFIG; undefined for kubectl's default. A harness's
 * KUBECONFIG is the runner's, so there SANDFLEET_KUBECONFIG keeps what it was before.
 */
export function kubeconfigOf(
  { settings, folder }: Environment,
  variables: Readonly<Record<string, string | undefined>>,
): string | undefined {
  const { kubeconfig } = settings.kubernetes ?? {};
  if (kubeconfig) return resolve(folder, kubeconfig);
  return variables.SANDFLEET_KUBECONFIG || variables.KUBECONFIG || undefined;
}

/** A pod of Inspect's chart, with its sidecar, at the larger of the chart's and sandfleet's default sizes. */
const HARNESS_POD = { count: 64, cpus: 1.1, bytes: 2176 * 2 ** 20 };

export function sizeOf(services: readonly Service[]): { cpus: number; bytes: number } {
  const sized = services.map((service) => ({
    cpus: Math.ceil((service.cpus ?? SERVICE_DEFAULTS.cpus) * 1000),
    bytes: parseBytes(service.memory ?? SERVICE_DEFAULTS.memory) ?? 0,
  }));
  return {
    cpus: sized.reduce((sum, { cpus }) => sum + cpus, 0) / 1000,
    bytes: sized.reduce((sum, { bytes }) => sum + bytes, 0),
  };
}

export function quotaOf({ count, services, settings }: Environment): { pods: number; cpus: number; memory: string } {
  const [own, given] = [sizeOf(Object.values(services)), settings.kubernetes?.quota];
  return {
    pods: given?.pods ?? count * Object.keys(services).length + HARNESS_POD.count,
    cpus: given?.cpus ?? Math.ceil(count * own.cpus + HARNESS_POD.count * HARNESS_POD.cpus),
    memory: given?.memory ?? String(count * own.bytes + HARNESS_POD.count * HARNESS_POD.bytes),
  };
}

const HONOURED = new Set<string>(
  `image command entrypoint environment secretVariables user workingDir cpus memory shmSize healthcheck volumes networks
  extraHosts labels readOnly tty stdinOpen restart capAdd capDrop networkMode init hostname`.split(/\s+/),
);
const FIXES: Readonly<Record<string, string>> = {
  build: "Build and push the image, and name it in `image`.",
  pids: "Remove it. The node pool limits every pod alike (`kubernetes.eks.podPids`).",
  dependsOn: "Remove it, and have the service wait for the other; pods start together.",
  aliases: "Remove it, and use the service's own name.",
};
const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/;

function isIdle(key: string, value: unknown): boolean {
  return (
    value === undefined ||
    (key === "privileged" && !value) ||
    (typeof value === "object" && Object.keys(value ?? {}).length === 0)
  );
}

/** Keys of the services that a pod cannot honour. */
export function* serviceFaults(services: Record<string, Service>): Generator<Fault> {
  const volumeOwners = new Map<string, string>();
  for (const [name, service] of Object.entries(services)) {
    const fault = (key: string, message: string, fix: string): Fault => ({
      path: ["services", name, key],
      message,
      fix,
    });
    if (!DNS_LABEL.test(name)) {
      yield {
        path: ["services", name],
        message: "is not a DNS label",
        fix: "Use up to 40 lower-case letters, digits and hyphens.",
      };
    }
    for (const [key] of Object.entries(service).filter(([one, value]) => !HONOURED.has(one) && !isIdle(one, value)))
      yield fault(key, "cannot be honoured on Kubernetes", FIXES[key] ?? "Remove it, or use another back end.");
    if (service.init)
      yield fault("init", "cannot be honoured: a pod has no init process", "Remove it, or put one in the image.");
    if ((service.hostname ?? name) !== name)
      yield fault("hostname", "is always the service's name", "Rename the service.");
    if ((service.networkMode ?? "none") !== "none")
      yield fault("networkMode", "can only be `none` on Kubernetes", "Remove it.");
    if (!/^\d+(:\d+)?$/.test(service.user ?? "0"))
      yield fault("user", "is a name, and a pod takes only numbers", "Write UID or UID:GID.");
    if (!/^(no|always|unless-stopped|on-failure)$/.test(service.restart ?? "no"))
      yield fault("restart", "cannot be honoured on Kubernetes", "Write no, always or on-failure, with no count.");
    for (const key of ["command", "entrypoint"] as const) {
      if (service[key]?.length === 0)
        yield fault(key, "is empty, which a pod reads as the image's own", "Give it a word.");
    }
    if (!networksOf(service).every((network) => DNS_LABEL.test(network)))
      yield fault(
        "networks",
        "has a name that is not a DNS label",
        "Use up to 40 lower-case letters, digits and hyphens.",
      );
    for (const [key, value] of Object.entries(service.labels ?? {})) {
      if (
        !/^(?!sandfleet\.)[a-z\d]([\w.-]{0,61}[a-z\d])?$/i.test(key) ||
        !/^([a-z\d]([\w.-]{0,61}[a-z\d])?)?$/i.test(value)
      )
        yield fault(
          "labels",
          `has "${key}", which is reserved or not a valid label`,
          "Use short, plain keys and values.",
        );
    }
    for (const { type, source, options } of service.volumes ?? []) {
      if (type === "volume" && source !== undefined && (volumeOwners.get(source) ?? name) !== name)
        yield fault("volumes", `shares "${source}" with another service, which pods cannot do`, "Give each its own.");
      if (type === "volume" && source !== undefined) volumeOwners.set(source, name);
      if (type === "bind")
        yield fault("volumes", "mounts a path of the host", "Put the files in the image, or use `sandfleet cp`.");
      if (!/^(size=\d+[kmg]?)?$/i.test(options ?? ""))
        yield fault("volumes", "has a tmpfs option other than a size", "Remove it.");
    }
  }
}

export function* faults(environment: Environment): Generator<Fault> {
  yield* serviceFaults(environment.services);
  const { minNodes = 0, maxNodes = Infinity, create, subnetIds = [] } = environment.settings.kubernetes?.eks ?? {};
  const at = (key: string): string[] => ["kubernetes", "eks", key];
  if (minNodes > maxNodes) yield { path: at("minNodes"), message: "is above `maxNodes`", fix: "Lower it." };
  if (create && environment.settings.kubernetes?.cilium === false)
    yield {
      path: ["kubernetes", "cilium"],
      message: "is false, but a new cluster has no other network",
      fix: "Remove it.",
    };
  if (create && subnetIds.length < 2)
    yield { path: at("subnetIds"), message: "has one subnet, and a cluster needs two zones", fix: "Add another." };
}

export function boundaryNotes({ profile, mirrors }: Environment): BoundaryNote[] {
  const limits = [
    "Cilium on the node enforces the network: whoever escapes gVisor has the node's own reach.",
    "A snapshot holds only the declared paths, and they are lost if the container ends first.",
    "Processes are limited for each pod by the node, not by `pids`.",
    ...(profile.network === "N1" ? ["Inside TLS only the server name is checked, not the Host of the request."] : []),
    ...(mirrors.length > 0 ? ["A mirror's range is open to any allowed name that resolves into it."] : []),
  ];
  return [
    { topic: "identity", text: "No service account token and no cloud identity." },
    { topic: "door", text: "Cluster DNS, for the names of the run's own services." },
    ...limits.map((limit) => ({ topic: "limit" as const, text: limit })),
  ];
}
