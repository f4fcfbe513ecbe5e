/** A pod's boundary as the API server has it now. */

import type { V1Node } from "@kubernetes/client-node";
import { INNER_LABEL } from "../../../core/backends/kubernetes/index.js";
import { ceilingOf } from "../../../core/ceiling.js";
import type { Environment } from "../../../core/environment/environment.js";
import { rejects } from "../../../core/findings.js";
import { parseQuantity } from "../../../core/quantities.js";
import { Graph } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { podAdmission } from "../../../policy-packs/rules/kubernetes/admission.js";
import { rbac } from "../../../policy-packs/rules/kubernetes/identity.js";
import { ruleSet } from "../../../policy-packs/rules/kubernetes/index.js";
import { policiesOf } from "../../../policy-packs/rules/kubernetes/policies.js";
import { labelsOf, scopesOf } from "../../../policy-packs/rules/kubernetes/scopes.js";
import { maySelect } from "../../../policy-packs/rules/kubernetes/selectors.js";
import { CLUSTER_POLICY } from "../../../policy-packs/rules/kubernetes/types.js";
import { graphOfManifests } from "../../../policy-packs/sources/kubernetes/index.js";
import { field } from "../../../policy-packs/values.js";
import type { Target } from "../../contract/driver.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { liveReadings } from "../shared/live-readings.js";
import { checkPlatform } from "./checkup.js";
import { ADMISSION, CILIUM, type Cluster, CORE, RBAC } from "./cluster.js";
import { instanceOf, listPods, ofRun, type Pod, sandboxesOf } from "./inventory.js";
import { admissionRefuses } from "./readiness.js";

export interface Overview {
  pods: Pod[];
  /** Each node's addresses, and under "" the API server's. */
  addresses: Map<string, string[]>;
  readings: Surroundings["readings"];
}

const LIVE_RULES = [...ruleSet.rules.filter(({ axis }) => axis === "network"), podAdmission, rbac];

/** Other people's cluster-wide policies count wherever they may select one of the run's pods. */
function withoutUnrelated(graph: Graph): Graph {
  const labels = scopesOf(graph).flatMap((scope) => [
    scope.labels,
    ...scope.workloads.map((pod) => labelsOf(scope, pod)),
  ]);
  const related = policiesOf(graph).filter(({ selector }) => labels.some((own) => maySelect(selector, own)));
  const resources = graph.resources.filter(
    (one) =>
      one.type !== CLUSTER_POLICY ||
      (!field(one.props.spec, "nodeSelector") && related.some(({ resource }) => resource === one)),
  );
  return new Graph(resources, graph.kind);
}

async function judgeLive(
  cluster: Cluster,
  environment: Environment,
  run: string,
  pods: Pod[],
): Promise<Surroundings["readings"]> {
  const inside = (root: string, kind: string): Promise<object[]> => cluster.list(`${root}/namespaces/${run}/${kind}`);
  const lists = await Promise.all([
    cluster.list(`${CORE}/namespaces`, ofRun(run)),
    cluster.list(`${ADMISSION}/validatingadmissionpolicies`, ofRun(run)),
    cluster.list(`${ADMISSION}/validatingadmissionpolicybindings`, ofRun(run)),
    cluster.list(`${CILIUM}/ciliumclusterwidenetworkpolicies`),
    inside(CILIUM, "ciliumnetworkpolicies"),
    inside("/apis/networking.k8s.io/v1", "networkpolicies"),
    inside(CORE, "services"),
    inside(RBAC, "roles"),
    inside(RBAC, "rolebindings"),
  ]);
  // Network plugins annotate a pod once it runs. Admission judged what it was created with.
  const bare = pods.map((pod) => ({ ...pod, metadata: { ...pod.metadata, annotations: {} } }));
  const graph = graphOfManifests([...lists.flat(), ...bare].map((value) => ({ value, locate: () => ({ file: run }) })));
  return liveReadings(judge(withoutUnrelated(graph), ceilingOf(environment), { rules: LIVE_RULES }).filter(rejects));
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
    admissionRefuses(cluster, run),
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
    limits: {
      cpus: parseQuantity(container?.resources?.limits?.cpu),
      memoryBytes: parseQuantity(container?.resources?.limits?.memory),
      pids: null,
    },
    doors: [],
    readings,
    // Cilium drops in silence. The public targets keep their control, so a Cilium that does nothing is still caught.
    filtered: readings.every(({ status }) => status === "held")
      ? ["probe-metadata", "probe-private", "probe-host"]
      : [],
  };
}
