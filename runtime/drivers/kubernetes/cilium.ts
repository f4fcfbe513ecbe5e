/** The cluster's Cilium: where it is, and whether it would enforce what a run asks of it. */
import type { V1ConfigMap, V1DaemonSet } from "@kubernetes/client-node";
import { wildcardOf } from "../../../core/domains.js";
import type { Environment } from "../../../core/environment/environment.js";
import type { CheckResult } from "../../contract/checkups.js";
import { APPS, CILIUM, type Cluster, CORE } from "./cluster.js";

export interface CiliumInstallation {
  agents: V1DaemonSet;
  namespace: string;
  config?: Record<string, string>;
}

export async function findCilium(cluster: Cluster): Promise<CiliumInstallation | undefined> {
  const [agents] = await cluster.list<V1DaemonSet>(`${APPS}/daemonsets`, { labelSelector: "k8s-app=cilium" });
  const namespace = agents?.metadata.namespace;
  if (!agents || !namespace) return undefined;
  const map = await cluster.find<V1ConfigMap>(`${CORE}/namespaces/${namespace}/configmaps/cilium-config`);
  return { agents, namespace, config: map?.data };
}

/** Whether a version such as v1.34.2 is 1.MINOR or later. */
export function isAtLeast(version: string, minor: number): boolean {
  const [, first, second] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
  return Number(first) > 1 || (Number(first) === 1 && Number(second) >= minor);
}

export const PLATFORM_UP = "Run `sandfleet platform up ENV`, or see docs/kubernetes.md.";

/** A problem that leaves the boundary open, rather than only keeping a run from working. */
export function openBoundary(message: string, fix = PLATFORM_UP): CheckResult {
  return { status: "problem", message, fix, isBoundary: true };
}

/** The agent's settings that would leave policies unenforced, with the value that does so. */
const UNSAFE_SETTINGS: Readonly<Record<string, string>> = {
  "enable-policy": "never",
  "policy-audit-mode": "true",
  "enable-l7-proxy": "false",
  "enable-cilium-network-policy": "false",
  "enable-cilium-clusterwide-network-policy": "false",
};

/** The agent reads its switches as Go does, where 1, t and True are true as well. */
function settingOf(config: Record<string, string>, key: string): string | undefined {
  const written = config[key]?.trim().toLowerCase();
  if (written === "1" || written === "t") return "true";
  return written === "0" || written === "f" ? "false" : written;
}

/** What Cilium would enforce, but in a way that keeps this environment's sandboxes from working. */
function misfit(config: Record<string, string>, version: string, environment: Environment): CheckResult | undefined {
  const { allow, profile, services, count } = environment;
  const isOn = (key: string): boolean => settingOf(config, key) === "true";
  const problem = (message: string, fix: string): CheckResult => ({ status: "problem", message, fix });
  if ((isOn("kube-proxy-replacement") || isOn("bpf-lb-sock")) && !isOn("bpf-lb-sock-hostns-only"))
    return problem("Cilium balances at the socket, so DNS fails under gVisor", "Set socketLB.hostNamespaceOnly.");

  const deep = allow.find((pattern) => wildcardOf(pattern) === "**.");
  if (deep && !isAtLeast(version, 19))
    return problem(
      `Cilium ${version} reads ${deep} as one label only`,
      "Use Cilium 1.19 or later, or list each level with `*.`.",
    );

  // The sidecar of Inspect's chart asks for a service's whole name, so only the run's own pods search.
  const searches = count > 0 && Object.keys(services).length > 1 && profile.network !== "N0";
  if (searches && settingOf(config, "tofqdns-dns-reject-response-code") !== "nameerror") {
    return problem(
      "Cilium answers REFUSED for other names, so a lookup stops before it finds another service of the sandbox",
      "Set dnsProxy.dnsRejectResponseCode to nameError in Cilium's chart.",
    );
  }
  return undefined;
}

export async function checkCilium(cluster: Cluster, environment: Environment): Promise<CheckResult> {
  const [cilium, kinds] = await Promise.all([findCilium(cluster), cluster.find(CILIUM)]);
  if (!cilium?.config || !kinds) {
    const plain = "For N0, or N2 with one service, `kubernetes.networkPolicy: plain` uses the cluster's own plugin.";
    return openBoundary(
      "the cluster has no Cilium, so nothing would enforce its network policies",
      `${PLATFORM_UP} ${plain}`,
    );
  }
  const { agents, config } = cilium;
  const version = /:(v?\d+\.\d+[^@/]*)(@|$)/.exec(agents.spec?.template.spec?.containers[0]?.image ?? "")?.[1];
  if (!version || !isAtLeast(version, 18))
    return openBoundary(`Cilium is ${version ?? "of no version that can be read"}`, "Use 1.18 or later.");
  const unsafe = Object.keys(UNSAFE_SETTINGS).find((key) => settingOf(config, key) === UNSAFE_SETTINGS[key]);
  if (unsafe) return openBoundary(`Cilium has ${unsafe}=${config[unsafe]}, so it does not enforce every policy`);
  if (!agents.status?.numberReady) return openBoundary("no Cilium agent is ready");
  const message = `Cilium ${version}, with ${agents.status.numberReady} ready agents`;
  return misfit(config, version, environment) ?? { status: "ok", message };
}
