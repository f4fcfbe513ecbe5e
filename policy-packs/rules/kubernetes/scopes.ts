/** Each namespace that holds sandboxes or a runner, with the policies that bear on it. */
import { AddressSet, ALL_ADDRESSES } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, exceeds, type Observation } from "../../rule.js";
import { field, items, record } from "../../values.js";
import { append, at, findBeside, nameOf, namespaceOf, scopeKey, texts } from "./objects.js";
import { type Policy, policiesOf } from "./policies.js";
import { isKeptAsWritten, pinned, surelySelects } from "./selectors.js";
import {
  CLUSTER_POLICY,
  CLUSTER_ROLE,
  INSTANCE_LABEL,
  NAMESPACE,
  NAMESPACE_LABEL,
  NAMESPACE_LABELS,
  ROLE,
  ROLE_BINDING,
  TEMPLATE_LABEL,
} from "./types.js";
import { flawsOf } from "./validation/index.js";
import { type Workload, workloadsOf } from "./workloads.js";

export interface Scope {
  name: string;
  /** The Namespace, if the graph declares it. */
  declared?: Resource;
  /** What findings about the namespace are reported on. */
  anchor: Resource;
  /** Bindings through which someone can create pods and policies that this graph does not show. */
  runners: Resource[];
  /** One of the runners may create or delete network policies. */
  hasPolicyWriter: boolean;
  workloads: Workload[];
  /** The workloads from each of which many sandboxes are made. */
  templates: Workload[];
  /** The identity labels that every pod here has. */
  labels: Map<string, unknown>;
  /** The policies that select every pod here, and that no runner can delete. */
  guards: Policy[];
  /** By the sandbox that their selector pins, if any. */
  policies: Map<string | undefined, Policy[]>;
}

const POLICY_GROUPS = ["*", "cilium.io", "networking.k8s.io"];

function mayWritePolicies(graph: Graph, binding: Resource): boolean {
  const role = roleOf(graph, binding);
  if (!role) return true;
  return items(role.props.rules, "").some(([, rule]) => {
    const groups = texts(field(rule, "apiGroups"));
    return groups === UNKNOWN || groups.some((group) => POLICY_GROUPS.includes(group));
  });
}

/** The role that a binding grants, if the graph is sure to create it. */
export function roleOf(graph: Graph, binding: Resource): Resource | undefined {
  const name = at(binding.props, "roleRef.name");
  const type = at(binding.props, "roleRef.kind") === "Role" ? ROLE : CLUSTER_ROLE;
  const [role] = typeof name === "string" ? findBeside(graph, binding, type, name) : [];
  return role && flawsOf(graph, role).length === 0 ? role : undefined;
}

function analyse(graph: Graph): Map<string, Scope> {
  const scopes = new Map<string, Scope>();
  const open = (anchor: Resource, name: string): Scope => {
    const labels = new Map<string, unknown>([[NAMESPACE_LABEL, name]]);
    const fresh: Scope = {
      name,
      anchor,
      runners: [],
      hasPolicyWriter: false,
      workloads: [],
      templates: [],
      labels,
      guards: [],
      policies: new Map(),
    };
    const scope = scopes.get(scopeKey(anchor, name)) ?? fresh;
    scopes.set(scopeKey(anchor, name), scope);
    return scope;
  };
  for (const workload of workloadsOf(graph)) {
    const scope = open(workload.resource, String(workload.namespace));
    scope.workloads.push(workload);
    if (workload.isTemplate) scope.templates.push(workload);
  }
  for (const binding of graph.ofType(ROLE_BINDING)) {
    const scope = open(binding, String(namespaceOf(graph, binding)));
    scope.runners.push(binding);
    scope.hasPolicyWriter ||= mayWritePolicies(graph, binding);
  }
  for (const declared of graph.ofType(NAMESPACE)) {
    const scope = scopes.get(scopeKey(declared, nameOf(declared) ?? UNKNOWN));
    if (!scope) continue;
    Object.assign(scope, { declared, anchor: declared });
    if (flawsOf(graph, declared).length > 0) continue;
    for (const [key, value] of Object.entries(record(at(declared.props, "metadata.labels"))))
      scope.labels.set(NAMESPACE_LABELS + key, value);
  }
  for (const policy of policiesOf(graph)) {
    const namespace = pinned(policy.selector, NAMESPACE_LABEL);
    const reached = namespace === undefined ? [...scopes.values()] : [scopes.get(scopeKey(policy.resource, namespace))];
    for (const scope of reached) {
      if (!scope || scope.anchor.provider !== policy.resource.provider) continue;
      append(scope.policies, pinned(policy.selector, INSTANCE_LABEL), policy);
      const isLasting = !scope.hasPolicyWriter || policy.resource.type === CLUSTER_POLICY;
      if (isLasting && surelySelects(policy.selector, scope.labels)) scope.guards.push(policy);
    }
  }
  return scopes;
}

export function scopesOf(graph: Graph): Scope[] {
  return [...graph.view(analyse).values()];
}

/** The namespace whose pods a policy selects, if it is one that the graph has pods or a runner in. */
export function scopeOfPolicy(graph: Graph, { resource, selector }: Policy): Scope | undefined {
  return graph.view(analyse).get(scopeKey(resource, pinned(selector, NAMESPACE_LABEL) ?? ""));
}

export function labelsOf(scope: Scope, { resource, metadata, isTemplate }: Workload): Map<string, unknown> {
  const own = Object.entries(record(field(metadata, "labels"))).filter(([key]) => isKeptAsWritten(key));
  if (isTemplate) own.push([TEMPLATE_LABEL, String(nameOf(resource))]);
  return new Map([...own, ...scope.labels]);
}

/** The policies that are sure to select a workload's pods. */
export function policiesOn(scope: Scope, workload: Workload): Policy[] {
  const own = typeof workload.instance === "string" ? (scope.policies.get(workload.instance) ?? []) : [];
  const labels = labelsOf(scope, workload);
  return [...(scope.policies.get(undefined) ?? []), ...own].filter(({ selector }) => surelySelects(selector, labels));
}

/** What these policies deny on the way out, on every port. A denial beats any allow. */
export function deniedBy(policies: readonly Policy[]): { addresses: AddressSet; entities: Set<string> } {
  const peers = policies
    .flatMap(({ clauses }) => clauses)
    .filter(({ isDeny, direction, isTotal }) => isDeny && direction === "egress" && isTotal)
    .flatMap((clause) => clause.peers);
  const entities = new Set(peers.flatMap((peer) => (peer.kind === "entity" ? [peer.name] : [])));
  const ranges = peers.flatMap((peer) => (peer.kind === "addresses" ? [peer.addresses] : []));
  if (entities.has("all") || entities.has("world")) ranges.push(ALL_ADDRESSES);
  return { addresses: ranges.reduce((sum, range) => sum.union(range), AddressSet.of()), entities };
}

/** A missing guard rejects whatever sets the namespace up, and is advice for a file that only puts pods in it. */
export function unguarded(graph: Graph, scope: Scope, message: string, path = ""): Observation {
  const setsUp = scope.declared !== undefined || scope.runners.length > 0;
  const mustGuard = graph.kind === "pulumi" || (graph.kind === "manifest" && setsUp);
  return (mustGuard ? exceeds : advice)(scope.anchor, path, message);
}
