/** The platform's controls, read from the cluster. */
import type {
  V1DaemonSet,
  V1Node,
  V1RuntimeClass,
  V1SelfSubjectAccessReview,
  VersionInfo,
} from "@kubernetes/client-node";
import { quotaOf, sizeOf, usesPlainPolicies } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { formatBytes, parseBytes, parseQuantity } from "../../../core/quantities.js";
import { GVISOR_HANDLERS } from "../../../policy-packs/rules/kubernetes/pod-boundary.js";
import { type CheckResult, checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import { checkCilium, isAtLeast, openBoundary } from "./cilium.js";
import { APPS, type Cluster, CORE } from "./cluster.js";
import { readPullSecret } from "./pull-secrets.js";

const ok = (message: string): CheckResult => ({ status: "ok", message });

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

async function checkAccess(cluster: Cluster, environment: Environment): Promise<CheckResult> {
  for (const [resource, group] of Object.entries(CLUSTER_WIDE)) {
    if (group === "cilium.io" && usesPlainPolicies(environment)) continue;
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

async function checkGvisor(cluster: Cluster, { settings, count, services }: Environment): Promise<CheckResult> {
  const runtime = await cluster.find<V1RuntimeClass>("/apis/node.k8s.io/v1/runtimeclasses/gvisor");
  if (!runtime) return openBoundary("the cluster has no RuntimeClass gvisor");
  if (!GVISOR_HANDLERS.includes(runtime.handler))
    return openBoundary(`the RuntimeClass gvisor has the handler ${runtime.handler}, not runsc`);
  const labels = Object.entries({ ...runtime.scheduling?.nodeSelector, ...settings.kubernetes?.nodeSelector });
  const nodes = await cluster.list<V1Node>(`${CORE}/nodes`, {
    labelSelector: labels.map((pair) => pair.join("=")).join(","),
  });
  const ready = nodes.filter(({ status }) =>
    status?.conditions?.some((one) => one.type === "Ready" && one.status === "True"),
  );
  const memory = ready.reduce((sum, { status }) => sum + (parseQuantity(status?.allocatable?.memory) ?? 0), 0);
  const needed = count * sizeOf(Object.values(services)).bytes;
  if (ready.length > 0 && needed > memory) {
    return {
      status: "advice",
      message: `The sandboxes reserve ${formatBytes(needed)} of memory, and the ready gVisor nodes have ${formatBytes(memory)}.`,
      fix: "Unless an autoscaler adds nodes, raise the pool's size or lower `count`.",
    };
  }
  if (ready.length > 0) return ok(`RuntimeClass gvisor (${runtime.handler}), with ${ready.length} ready nodes`);
  return {
    status: "advice",
    message: "No ready node has gVisor.",
    fix: "Unless an autoscaler adds one, check the pool and its checksum.",
  };
}

/** A policy selects the resolver as a pod, and a pod on the node's network has the node's identity. */
async function checkResolver(cluster: Cluster, { profile, services }: Environment): Promise<CheckResult> {
  if (profile.network === "N2" && Object.keys(services).length <= 1) return ok("the sandboxes look up no name");
  const caches = await cluster.list<V1DaemonSet>(`${APPS}/namespaces/kube-system/daemonsets`, {
    labelSelector: "k8s-app=node-local-dns",
  });
  if (!caches.some(({ spec }) => spec?.template.spec?.hostNetwork)) return ok("no resolver is on a node's own network");
  return {
    status: "problem",
    message: "NodeLocal DNSCache is on the nodes' own network, which sandboxes may not reach, so no name would resolve",
    fix: "Run it without hostNetwork, as with Cilium's local redirect policy, or turn it off.",
  };
}

async function checkPullSecrets(cluster: Cluster, sources: string[]): Promise<CheckResult> {
  for (const source of sources) await readPullSecret(cluster, source);
  return ok(sources.join(", "));
}

const PLAIN_POLICIES: CheckResult = {
  status: "advice",
  message: "Whether the cluster's plugin enforces plain network policies cannot be read.",
  fix: "The probes decide, before the first command.",
};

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
    usesPlainPolicies(environment)
      ? checked("Network policy", () => PLAIN_POLICIES)
      : checked("Cilium", () => checkCilium(cluster, environment)),
  ]);
}

export async function checkCluster(cluster: Cluster, environment: Environment): Promise<Checkup[]> {
  const server = await checked("Kubernetes", () => checkServer(cluster));
  if (server.status === "problem") return [server];
  const pullSecrets = environment.settings.kubernetes?.imagePullSecrets ?? [];
  const rest = [
    checked("Access", () => checkAccess(cluster, environment)),
    checked("DNS", () => checkResolver(cluster, environment)),
    checked("Quota", () => checkQuota(environment)),
    ...(pullSecrets.length > 0 ? [checked("Pull secrets", () => checkPullSecrets(cluster, pullSecrets))] : []),
  ];
  return [server, ...(await checkPlatform(cluster, environment)), ...(await Promise.all(rest))];
}
