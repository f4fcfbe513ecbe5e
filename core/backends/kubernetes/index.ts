import { resolve } from "node:path";
import { z } from "zod";
import { isIpv4Range } from "../../addresses.js";
import type { DoorForm } from "../../door.js";
import type { Environment } from "../../environment/environment.js";
import { advice, size, text } from "../../environment/fields.js";
import type { Fault } from "../../environment/validate.js";
import { parseBytes } from "../../quantities.js";
import { SERVICE_DEFAULTS, type Service } from "../../service.js";
import type { BoundaryNote } from "../index.js";
import { serviceFaults } from "./services.js";

export { serviceFaults };

export const host = "H2";

/** Cilium matches `**.` from 1.19 on, which `doctor` checks. */
export const doorForms: readonly DoorForm[] = ["deep-wildcards"];

/** What one container may write to its node's disk. */
export const DEFAULT_DISK = "20g";

/** Marks the pod of a service that is on no network with a way out, so that the probes expect no name to resolve. */
export const INNER_LABEL = "sandfleet.inner";

const matching = (form: RegExp, message: string, fix: string): z.ZodType<string, string> =>
  z.string().refine((value) => form.test(value), advice(message, fix));

/** Both are written into a node's start-up script, so neither may hold anything that a shell would read. */
export const GVISOR_URL = /^https:\/\/[\w./:%~+-]+$/;
export const SHA512 = /^[0-9a-f]{128}$/;

/** Earlier releases ignore the MTU of a route, on which Cilium's overlay relies. */
export const OLDEST_GVISOR = "20260112.0";

export function isGvisorTooOld(version: string): boolean {
  return Number.parseInt(version, 10) < Number.parseInt(OLDEST_GVISOR, 10);
}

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

const cilium = z.strictObject({
  version: matching(/^\d+\.\d+\.\d+$/, "is not exact", "Write one such as 1.18.2.").optional(),
  podRange: z
    .string()
    .refine(isIpv4Range, advice("is not an IPv4 range", "Write one such as 100.64.0.0/14."))
    .optional()
    .describe("Where pods' addresses come from. Each node takes a /24."),
  registry: matching(/^[\w.:-]+(\/[\w.-]+)*$/, "is not a registry", "Write one such as registry.example.org/cilium.")
    .optional()
    .describe("A mirror that holds Cilium's images cilium, cilium-envoy and operator-generic."),
});

const secretName = matching(
  /^[a-z0-9][a-z0-9-]*\/[a-z0-9][a-z0-9.-]*$/,
  "does not name a Secret",
  "Write NAMESPACE/NAME, such as evals/registry.",
);

export const settings = z.strictObject({
  kubeconfig: text.optional().describe("A file. Defaults to the one that kubectl would use."),
  context: text.optional(),
  nodeSelector: z.record(text, z.string()).optional().describe("Narrows the RuntimeClass's choice of nodes."),
  quota: z
    .strictObject({ pods: z.int().min(1).optional(), cpus: z.number().positive().optional(), memory: size.optional() })
    .optional()
    .describe("The most that a run may hold at once. Defaults to its own sandboxes and room for 64 pods of a harness."),
  disk: size
    .optional()
    .describe(`The most that a container may write to its node's disk. Defaults to ${DEFAULT_DISK}.`),
  evictable: z.boolean().optional().describe("true lets autoscalers and drains evict a run's pods."),
  imagePullSecrets: z
    .array(secretName)
    .optional()
    .describe("Secrets of the cluster, each as NAMESPACE/NAME, with which the run's images are pulled."),
  networkPolicy: z
    .enum(["cilium", "plain"])
    .optional()
    .describe("plain uses only Kubernetes' own NetworkPolicy, which can hold N0, and N2 with one service."),
  corednsImage: text.optional().describe("A mirror of the DNS sidecar of Inspect's chart."),
  runtimeClass: z.boolean().optional().describe("false keeps the RuntimeClass out of the platform stack."),
  cilium: z
    .union([z.literal(false), cilium])
    .optional()
    .describe("false keeps Cilium out of the platform stack."),
  eks: eks.optional(),
});

export type KubernetesSettings = z.output<typeof settings>;
export type CiliumSettings = z.output<typeof cilium>;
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

export function usesPlainPolicies({ settings }: Pick<Environment, "settings">): boolean {
  return settings.kubernetes?.networkPolicy === "plain";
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

function* plainPolicyFaults({ profile, services, settings }: Environment): Generator<Fault> {
  const path = ["kubernetes", "networkPolicy"];
  const { cilium: chart, eks: pool } = settings.kubernetes ?? {};
  if (profile.network === "N1")
    yield {
      path,
      message: "is plain, which cannot check names as N1 must",
      fix: "Use N0 or N2, or a cluster with Cilium.",
    };
  if (profile.network === "N2" && Object.keys(services).length > 1)
    yield { path, message: `is plain, ${PLAIN_DNS_LIMIT}`, fix: "Keep one service, or use a cluster with Cilium." };
  if (chart || pool)
    yield {
      path,
      message: "is plain, but `cilium` and `eks` are for a cluster with Cilium",
      fix: "Remove one or the other.",
    };
}

export const PLAIN_DNS_LIMIT = "which cannot let services look one another up and no other name";

export function* faults(environment: Environment): Generator<Fault> {
  yield* serviceFaults(environment.services);
  if (usesPlainPolicies(environment)) yield* plainPolicyFaults(environment);
  const pullSecrets = environment.settings.kubernetes?.imagePullSecrets ?? [];
  if (new Set(pullSecrets).size < pullSecrets.length)
    yield { path: ["kubernetes", "imagePullSecrets"], message: "names a Secret twice", fix: "Remove one." };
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

export function boundaryNotes(environment: Environment): BoundaryNote[] {
  const { profile, mirrors, settings } = environment;
  const enforcer = usesPlainPolicies(environment) ? "The cluster's network plugin" : "Cilium";
  const limits = [
    `${enforcer} on the node enforces the network: whoever escapes gVisor has the node's own reach.`,
    `A pod that writes more than ${settings.kubernetes?.disk ?? DEFAULT_DISK} to disk is evicted, and its files are lost.`,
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
