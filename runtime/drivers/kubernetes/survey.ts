/** A pod's boundary as the API server has it now. */

import type { V1Node } from "@kubernetes/client-node";
import { INNER_LABEL } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { parseQuantity } from "../../../core/quantities.js";
import type { Target } from "../../contract/driver.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { checkPlatform } from "./checkup.js";
import { type Cluster, CORE } from "./cluster.js";
import { instanceOf, listPods, type Pod, sandboxesOf } from "./inventory.js";
import { judgeLive } from "./live-policies.js";
import { admissionRefuses } from "./readiness.js";

export interface Overview {
  pods: Pod[];
  /** Each node's addresses, and under "" the API server's. */
  addresses: Map<string, string[]>;
  readings: Surroundings["readings"];
}

export async function overviewOf(cluster: Cluster, environment: Environment, run: string): Promise<Overview> {
  const pods = await listPods(cluster, run);
  const [nodes, servers, platform, live, isAdmitting] = await Promise.all([
    cluster.list<V1Node>(`${CORE}/nodes`),
    cluster.list<{ endpoints?: { addresses: string[] }[] }>(
      "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
      {
        labelSelector: "kubernetes.io/service-name=kubernetes",
      },
    ),
    checkPlatform(cluster, environment),
    judgeLive(cluster, environment, run, pods),
    admissionRefuses(cluster, run, environment),
  ]);
  const addresses = new Map(
    nodes.map(({ metadata, status }) => [
      metadata.name,
      status?.addresses?.filter(({ type }) => type.endsWith("IP")).map(({ address }) => address) ?? [],
    ]),
  );
  addresses.set(
    "",
    servers.flatMap(({ endpoints }) => endpoints ?? []).flatMap((endpoint) => endpoint.addresses),
  );
  const probe = "probe-platform";
  const readings: Overview["readings"] = [
    ...platform
      .filter(({ status }) => status === "problem")
      .map(
        ({ message, isBoundary }) => ({ probe, status: isBoundary ? "broken" : "unproven", detail: message }) as const,
      ),
    ...live,
    isAdmitting
      ? { probe, status: "held", detail: "the live policies are within the profile, and admission refuses what is not" }
      : { probe, status: "broken", detail: "admission lets through what exceeds the profile" },
  ];
  return { pods, addresses, readings };
}

/** What the kubelet mounts in every container. */
const KUBELET_MOUNTS = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/dev/termination-log", "/dev/shm"];

export function surroundingsOf({ service }: Target, { pods, addresses, readings }: Overview): Surroundings {
  const pod = pods.find(({ metadata }) => metadata.name === service.id);
  if (!pod) throw new Error(`the pod ${service.id} is gone`);
  const [container] = pod.spec?.containers ?? [];
  const fromHost = pod.spec?.volumes?.filter(({ hostPath }) => hostPath).map(({ name }) => name) ?? [];
  const mounts = (isHost: boolean): string[] =>
    container?.volumeMounts
      ?.filter(({ name }) => fromHost.includes(name) === isHost)
      .map(({ mountPath }) => mountPath) ?? [];
  const others = pods
    .filter((other) => instanceOf(other) !== instanceOf(pod) && other.status?.phase === "Running")
    .slice(0, 2);
  const neighbours = others.flatMap((other) =>
    sandboxesOf([other]).flatMap((sandbox) =>
      sandbox.services.map((one) => ({ address: other.status?.podIP ?? "", target: { sandbox, service: one } })),
    ),
  );
  const labels = Object.keys(pod.metadata.labels ?? {});
  return {
    isolation: "gvisor",
    hostAddresses: [...new Set([...(addresses.get(pod.spec?.nodeName ?? "-") ?? []), ...(addresses.get("") ?? [])])],
    hostIsHere: false,
    neighbours: neighbours.filter(({ address }) => address !== ""),
    isInnerService: labels.includes(INNER_LABEL),
    ownMounts: [...KUBELET_MOUNTS, ...mounts(false)],
    hostMounts: mounts(true),
    mountsImageVolumes: true,
    proxyInPath: "envoy",
    limits: {
      cpus: parseQuantity(container?.resources?.limits?.cpu),
      memoryBytes: parseQuantity(container?.resources?.limits?.memory),
      pids: null,
    },
    doors: [],
    readings,
    // A plugin drops in silence. One that does nothing is still caught, since the node and the public targets then answer.
    filtered: readings.every(({ status }) => status === "held")
      ? ["probe-metadata", "probe-private", "probe-host"]
      : [],
  };
}
