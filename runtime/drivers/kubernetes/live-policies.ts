/** The policies and guards that bear on a run, as the API server has them now, judged by the rules. */
import { usesPlainPolicies } from "../../../core/backends/kubernetes/index.js";
import { ceilingOf } from "../../../core/ceiling.js";
import type { Environment } from "../../../core/environment/environment.js";
import { rejects } from "../../../core/findings.js";
import { Graph, type Resource } from "../../../policy-packs/graph.js";
import { judge } from "../../../policy-packs/judge.js";
import { podAdmission } from "../../../policy-packs/rules/kubernetes/admission.js";
import { rbac } from "../../../policy-packs/rules/kubernetes/identity.js";
import { ruleSet } from "../../../policy-packs/rules/kubernetes/index.js";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import { policiesOf } from "../../../policy-packs/rules/kubernetes/policies.js";
import { labelsOf, scopesOf } from "../../../policy-packs/rules/kubernetes/scopes.js";
import { maySelect, readSelector } from "../../../policy-packs/rules/kubernetes/selectors.js";
import { CILIUM_POLICY, CLUSTER_POLICY, NAMESPACE } from "../../../policy-packs/rules/kubernetes/types.js";
import { graphOfManifests } from "../../../policy-packs/sources/kubernetes/index.js";
import { field, items, record } from "../../../policy-packs/values.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { poll } from "../../system/poll.js";
import { liveReadings } from "../shared/live-readings.js";
import { ADMISSION, CILIUM, type Cluster, CORE, NETWORKING, RBAC } from "./cluster.js";
import { ofRun, type Pod } from "./inventory.js";

type Readings = Surroundings["readings"];

const LIVE_RULES = [...ruleSet.rules.filter(({ axis }) => axis === "network"), podAdmission, rbac];
/** How long Cilium's operator may take to validate a new policy. */
const VALIDATION_SECONDS = 20;

/** Other people's cluster-wide policies count wherever they may select one of the run's pods. */
function withoutUnrelated(graph: Graph): Graph {
  const labels = scopesOf(graph).flatMap((scope) => [
    scope.labels,
    ...scope.workloads.map((pod) => labelsOf(scope, pod)),
  ]);
  const related = policiesOf(graph).filter(
    ({ resource, selector }) => resource.type === CLUSTER_POLICY && labels.some((own) => maySelect(selector, own)),
  );
  const resources = graph.resources.filter(
    (one) =>
      one.type !== CLUSTER_POLICY ||
      (!field(one.props.spec, "nodeSelector") && related.some(({ resource }) => resource === one)),
  );
  return new Graph(resources, graph.kind);
}

async function liveGraph(cluster: Cluster, run: string, pods: Pod[]): Promise<Graph> {
  const inside = (root: string, kind: string): Promise<object[]> => cluster.list(`${root}/namespaces/${run}/${kind}`);
  const lists = await Promise.all([
    cluster.list(`${CORE}/namespaces`, ofRun(run)),
    cluster.list(`${ADMISSION}/validatingadmissionpolicies`, ofRun(run)),
    cluster.list(`${ADMISSION}/validatingadmissionpolicybindings`, ofRun(run)),
    cluster.list(`${CILIUM}/ciliumclusterwidenetworkpolicies`),
    inside(CILIUM, "ciliumnetworkpolicies"),
    inside(NETWORKING, "networkpolicies"),
    inside(CORE, "services"),
    inside(RBAC, "roles"),
    inside(RBAC, "rolebindings"),
  ]);
  // Network plugins annotate a pod once it runs. Admission judged what it was created with.
  const bare = pods.map((pod) => ({ ...pod, metadata: { ...pod.metadata, annotations: {} } }));
  const documents = [...lists.flat(), ...bare].map((value) => ({ value, locate: () => ({ file: run }) }));
  return withoutUnrelated(graphOfManifests(documents));
}

/** The rules reject a policy whose `Valid` condition is false. These have none yet. */
function unvalidated(graph: Graph): Resource[] {
  const hasCondition = ({ props }: Resource): boolean =>
    items(at(props, "status.conditions"), "").some(([, condition]) => field(condition, "type") === "Valid");
  return graph.ofType(CILIUM_POLICY, CLUSTER_POLICY).filter((policy) => !hasCondition(policy));
}

/** Kinds whose administrator's tier is applied before any policy of the run. */
const ADMIN_KINDS = [
  "/apis/policy.networking.k8s.io/v1alpha2/clusternetworkpolicies",
  "/apis/policy.networking.k8s.io/v1alpha1/adminnetworkpolicies",
];

/** A rule of that tier that accepts traffic overrides the run's default deny. */
export function outranking(policies: object[], namespaceLabels: unknown): Readings {
  const labels = new Map(Object.entries(record(namespaceLabels)));
  return policies.flatMap((policy): Readings => {
    const namespaces = at(policy, "spec.subject.namespaces") ?? at(policy, "spec.subject.pods.namespaceSelector");
    const selector = readSelector(namespaces);
    // A namespace's labels are all known, unlike a pod's.
    const isSubject =
      !Array.isArray(selector) ||
      selector.every(({ key, operator, values }) => {
        const isMatch = labels.has(key) && (values.length === 0 || values.includes(labels.get(key)));
        return isMatch === (operator === "In" || operator === "Exists");
      });
    const rules = ["ingress", "egress"].flatMap((direction) => items(at(policy, `spec.${direction}`), ""));
    const accepts = rules.some(([, rule]) => field(rule, "action") !== "Deny" && field(rule, "action") !== "Pass");
    if (!isSubject || !accepts || at(policy, "spec.tier") === "Baseline") return [];
    const name = `${String(field(policy, "kind"))} ${String(at(policy, "metadata.name"))}`;
    return [
      {
        probe: "probe-platform",
        status: "unproven",
        detail: `the ${name} accepts traffic before the run's policies are asked`,
      },
    ];
  });
}

export async function judgeLive(
  cluster: Cluster,
  environment: Environment,
  run: string,
  pods: Pod[],
): Promise<Readings> {
  let graph = await liveGraph(cluster, run, pods);
  // Policies that appear during the wait are those of other samples, which have a round of their own.
  const awaited = new Set(usesPlainPolicies(environment) ? [] : unvalidated(graph).map(({ name }) => name));
  const stillAwaited = (): Resource[] => unvalidated(graph).filter(({ name }) => awaited.has(name));
  if (awaited.size > 0) {
    await poll({ seconds: VALIDATION_SECONDS, longestPauseMs: 2000 }, async () => {
      graph = await liveGraph(cluster, run, pods);
      return stillAwaited().length === 0 || undefined;
    });
  }
  const adminPolicies = await Promise.all(ADMIN_KINDS.map((kind) => cluster.list(kind)));
  return [
    ...liveReadings(judge(graph, ceilingOf(environment), { rules: LIVE_RULES }).filter(rejects)),
    ...stillAwaited().map(({ name }): Readings[number] => ({
      probe: "probe-platform",
      status: "unproven",
      detail: `Cilium's operator has not given the policy ${name} its Valid condition`,
    })),
    ...outranking(adminPolicies.flat(), at(graph.ofType(NAMESPACE)[0]?.props, "metadata.labels")),
  ];
}
