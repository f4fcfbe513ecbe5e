/** Objects that configure the cluster itself, and guards that the cluster would not take. */
import type { Graph, Resource, Unknown } from "../../graph.js";
import { always, exceeds, type Rule, unproven, whenIsolated } from "../../rule.js";
import { record } from "../../values.js";
import { at, nameOf, statedNamespace } from "./objects.js";
import * as types from "./types.js";
import { flawsOf, GUARD_TYPES } from "./validation/index.js";

export const OWN_NAMESPACE = "Use a namespace and names of the stack's own.";

/** Those of Kubernetes and its distributions, and by convention those of add-ons. */
const BUILT_IN_NAMESPACE = /^(default|kube-.*|cilium(-secrets)?|gke-managed-.*|gmp-public|tigera-operator|.*-system)$/;

export function isBuiltInNamespace(name: string | undefined | Unknown): boolean {
  return typeof name === "string" && BUILT_IN_NAMESPACE.test(name);
}

const BUILT_IN_ROLE = /^(cluster-admin|admin|edit|view|cilium(-.*)?|aws-node|(system|eks|gce|gke|kubeadm):.*)$/;

/** Names that the cluster or one of its add-ons acts on, in whichever namespace they are. */
const BUILT_IN_NAMES: Readonly<Record<string, RegExp>> = {
  [types.NAMESPACE]: BUILT_IN_NAMESPACE,
  [types.CLUSTER_ROLE]: BUILT_IN_ROLE,
  [types.CONFIG_MAP]: /^(cilium-config|cilium-envoy-config|kube-root-ca\.crt)$/,
  // A class's handler cannot be changed, so the cluster would keep its own.
  [types.RUNTIME_CLASS]: /^(runc|crun|nvidia.*)$/,
};

function builtInPlace(graph: Graph, resource: Resource): [path: string, message: string] | undefined {
  const name = nameOf(resource);
  if (typeof name === "string" && BUILT_IN_NAMES[resource.type]?.test(name))
    return ["metadata.name", `takes over ${name}, which is the cluster's own`];
  // The rule for Pod Security reports pods and runners that are in such a namespace.
  if (resource.type in types.POD_TEMPLATES || resource.type === types.ROLE_BINDING) return undefined;
  const namespace = statedNamespace(graph, resource);
  if (!isBuiltInNamespace(namespace)) return undefined;
  return ["metadata.namespace", `is in ${String(namespace)}, a namespace of the cluster's own`];
}

export const clusterObjects: Rule = {
  id: "kubernetes-cluster-objects",
  axis: "host",
  requirement:
    "No object is in a built-in namespace, `default` included, or has a name that the cluster or its add-ons act on.",
  fix: OWN_NAMESPACE,
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const resource of graph.resources.filter(({ type }) => type.startsWith("kubernetes:"))) {
      const place = builtInPlace(graph, resource);
      if (!place) continue;
      const isOnlyShared = statedNamespace(graph, resource) === "default" && resource.type !== types.SERVICE;
      yield { ...exceeds(resource, ...place), undermines: place[0] === "metadata.name" || !isOnlyShared };
    }
  },
};

/** The keys of a ClusterRole's labels by which another role may take in its rules. */
export function aggregationLabels(role: Resource): string[] {
  return Object.keys(record(at(role.props, "metadata.labels"))).filter((key) =>
    /aggregat|^rbac\.|^kubernetes\.io\/bootstrapping$/i.test(key),
  );
}

const POLICY_TYPES = [types.NETWORK_POLICY, types.CILIUM_POLICY, types.CLUSTER_POLICY, ...types.SANDBOX_TEMPLATES];

export const validGuard: Rule = {
  id: "kubernetes-valid-guard",
  axis: "host",
  requirement:
    "The API server would take every namespace, quota, role, claim, RuntimeClass and admission policy as it is written.",
  fix: "Correct the field. `kubectl apply --dry-run=server` shows what the API server says.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const resource of graph.ofType(...GUARD_TYPES.filter((type) => !POLICY_TYPES.includes(type)))) {
      for (const [path, message] of flawsOf(graph, resource))
        yield unproven(resource, path, `${message}, so the object may be refused while the rest is created`);
    }
  },
};
