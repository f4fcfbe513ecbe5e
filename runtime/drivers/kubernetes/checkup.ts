/** The platform's controls, read from the cluster. */
import type {
  V1ConfigMap,
  V1DaemonSet,
  V1Node,
  V1RuntimeClass,
  V1SelfSubjectAccessReview,
  VersionInfo,
} from "@kubernetes/client-node";
import { quotaOf, sizeOf } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { formatBytes, parseBytes } from "../../../core/quantities.js";
import { GVISOR_HANDLERS } from "../../../policy-packs/rules/kubernetes/pod-boundary.js";
import { type CheckResult, checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import { APPS, CILIUM, type Cluster, CORE } from "./cluster.js";

const ok = (message: string): CheckResult => ({ status: "ok", message });
const PLATFORM_UP = "Run `sandfleet platform up ENV`, or see docs/kubernetes.md.";
const weak = (message: string, fix = PLATFORM_UP): CheckResult => ({
  status: "problem",
  message,
  fix,
  isBoundary: true,
});

function isAtLeast(version: string, minor: number): boolean {
  const [, first, second] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
  return Number(first) * 1000 + Number(second) >= 1000 + minor;
}

async function checkServer(cluster: Cluster): Promise<CheckResult> {
  const { gitVersion } = await cluster.send<VersionInfo>("GET", "/version");
  if (isAtLeast(gitVersion, 31)) return ok(`Kubernetes ${gitVersion}`);
  return {
    status: "problem",
    message: `Kubernetes ${gitVersion} cannot run the admission policies`,
    fix: "Use 1.31 or later.",
  };
}

const CLUSTER_WIDE = {
  namespaces: "",
  validatingadmissionpolicies: "admissionregistration.k8s.io",
  ciliumclusterwidenetworkpolicies: "cilium.io",
};

async function checkAccess(cluster: Cluster): Promise<CheckResult> {
  for (const [resource, group] of Object.entries(CLUSTER_WIDE)) {
    const spec = { resourceAttributes: { verb: "create", group, resource } };
    const review = await cluster.send<V1SelfSubjectAccessReview>(
      "POST",
      "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      { spec },
    );
    if (!review.status?.allowed)
      return {
        status: "problem",
        message: `these credentials cannot create ${resource}`,
        fix: "Use a cluster administrator's.",
      };
  }
  return ok("may create namespaces and their cluster-wide guards");
}

async function checkGvisor(cluster: Cluster, { settings }: Environment): Promise<CheckResult> {
  const runtime = await cluster.find<V1RuntimeClass>("/apis/node.k8s.io/v1/runtimeclasses/gvisor");
  if (!runtime) return weak("the cluster has no RuntimeClass gvisor");
  if (!GVISOR_HANDLERS.includes(runtime.handler))
    return weak(`the RuntimeClass gvisor has the handler ${runtime.handler}, not runsc`);
  const labels = Object.entries({ ...runtime.scheduling?.nodeSelector, ...settings.kubernetes?.nodeSelector });
  const nodes = await cluster.list<V1Node>(`${CORE}/nodes`, {
    labelSelector: labels.map((pair) => pair.join("=")).join(","),
  });
  const ready = nodes.filter(({ status }) =>
    status?.conditions?.some((one) => one.type === "Ready" && one.status === "True"),
  );
  if (ready.length > 0) return ok(`RuntimeClass gvisor (${runtime.handler}), with ${ready.length} ready nodes`);
  return {
    status: "advice",
    message: "No ready node has gVisor.",
    fix: "Unless an autoscaler adds one, check the pool and its checksum.",
  };
}

/** The agent's settings that would leave policies unenforced, with the values that do so. */
const UNSAFE_SETTINGS: Readonly<Record<string, RegExp>> = {
  "enable-policy": /^never$/,
  "policy-audit-mode": /^true$/,
  "enable-l7-proxy": /^false$/,
  "enable-cilium-network-policy": /^false$/,
  "enable-cilium-clusterwide-network-policy": /^false$/,
};

export async function findCilium(
  cluster: Cluster,
): Promise<{ agents: V1DaemonSet; namespace: string; config?: Record<string, string> } | undefined> {
  const [agents] = await cluster.list<V1DaemonSet>(`${APPS}/daemonsets`, { labelSelector: "k8s-app=cilium" });
  const namespace = agents?.metadata.namespace;
  if (!agents || !namespace) return undefined;
  const map = await cluster.find<V1ConfigMap>(`${CORE}/namespaces/${namespace}/configmaps/cilium-config`);
  return { agents, namespace, config: map?.data };
}

async function checkCilium(cluster: Cluster): Promise<CheckResult> {
  const [cilium, kinds] = await Promise.all([findCilium(cluster), cluster.find(CILIUM)]);
  if (!cilium?.config || !kinds)
    return weak("the cluster has no Cilium, so nothing would enforce its network policies");
  const { agents, config } = cilium;
  const version = /:(v?\d+\.\d+[^@]*)(@|$)/.exec(agents.spec?.template.spec?.containers[0]?.image ?? "")?.[1];
  if (!isAtLeast(version ?? "", 18))
    return weak(`Cilium is ${version ?? "of no version that can be read"}`, "Use 1.18 or later.");
  const unsafe = Object.keys(UNSAFE_SETTINGS).find((key) => UNSAFE_SETTINGS[key]?.test(config[key] ?? ""));
  if (unsafe) return weak(`Cilium has ${unsafe}=${config[unsafe]}, so it does not enforce every policy`);
  if (!agents.status?.numberReady) return weak("no Cilium agent is ready");
  const balancesAtSocket = config["kube-proxy-replacement"] === "true" || config["bpf-lb-sock"] === "true";
  if (balancesAtSocket && config["bpf-lb-sock-hostns-only"] !== "true")
    return {
      status: "problem",
      message: "Cilium balances at the socket, so DNS fails under gVisor",
      fix: "Set socketLB.hostNamespaceOnly.",
    };
  return ok(`Cilium ${version}, with ${agents.status.numberReady} ready agents`);
}

/** Whether the run's quota holds its own sandboxes and this much more. */
export function checkQuota(environment: Environment, more = { pods: 0, cpus: 0, bytes: 0 }): CheckResult {
  const { count, services } = environment;
  const [quota, own] = [quotaOf(environment), sizeOf(Object.values(services))];
  const needs = [
    ["pods", count * Object.keys(services).length + more.pods, quota.pods, String],
    ["cpus", Math.round((count * own.cpus + more.cpus) * 1000) / 1000, quota.cpus, String],
    ["memory", count * own.bytes + more.bytes, parseBytes(quota.memory) ?? 0, formatBytes],
  ] as const;
  for (const [key, need, most, show] of needs) {
    if (need > most)
      return {
        status: "problem",
        message: `the sandboxes need ${show(need)} of ${key}, and the quota is ${show(most)}`,
        fix: `Raise \`kubernetes.quota.${key}\`, or run fewer at once.`,
      };
  }
  return ok("the sandboxes fit the run's quota");
}

export function checkPlatform(cluster: Cluster, environment: Environment): Promise<Checkup[]> {
  return Promise.all([
    checked("gVisor", () => checkGvisor(cluster, environment)),
    checked("Cilium", () => checkCilium(cluster)),
  ]);
}

export async function checkCluster(cluster: Cluster, environment: Environment): Promise<Checkup[]> {
  const server = await checked("Kubernetes", () => checkServer(cluster));
  if (server.status === "problem") return [server];
  const rest = [checked("Access", () => checkAccess(cluster)), checked("Quota", () => checkQuota(environment))];
  return [server, ...(await checkPlatform(cluster, environment)), ...(await Promise.all(rest))];
}
