/** Allows add up, so the union of the policies is within a ceiling only if each of their allows is. */
import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import type { Ceiling } from "../../../core/ceiling.js";
import type { Graph } from "../../graph.js";
import {
  advice,
  exceeds,
  type Observation,
  type Rule,
  unproven,
  whenIsolated,
  whenNetworkLimited,
} from "../../rule.js";
import { dnsFaults, isListed, isOnlyDns, portFaults } from "./names.js";
import { append, scopeKey } from "./objects.js";
import { type Clause, type Peer, type Policy, policiesOf } from "./policies.js";
import { deniedBy, labelsOf, policiesOn, type Scope, scopeOfPolicy, scopesOf } from "./scopes.js";
import { maySelect, pinned, type Selector } from "./selectors.js";
import { CLUSTER_POLICY, INSTANCE_LABEL, NAMESPACE_LABEL, RELEASE_NAME } from "./types.js";
import { meetsAdmission } from "./validation/neighbours.js";
import { type Workload, workloadsOf } from "./workloads.js";

interface Allow {
  policy: Policy;
  clause: Clause;
  peer: Peer;
}

function selected(scope: Scope, selector: Policy["selector"]): Workload[] {
  return scope.workloads.filter((workload) => maySelect(selector, labelsOf(scope, workload)));
}

function analyse(graph: Graph): Allow[] {
  return policiesOf(graph).flatMap((policy) =>
    policy.clauses
      .filter(({ isDeny }) => !isDeny)
      .flatMap((clause) => clause.peers.map((peer) => ({ policy, clause, peer }))),
  );
}

const allowsOf = (graph: Graph): Allow[] => graph.view(analyse);
export const egressOf = (graph: Graph): Allow[] =>
  allowsOf(graph).filter(({ clause }) => clause.direction === "egress");
const isWorld = (peer: Peer): boolean => peer.kind === "entity" && peer.name.startsWith("world");

function isResolver(peer: Peer): boolean {
  if (peer.kind !== "pods" || pinned(peer.selector, NAMESPACE_LABEL) !== "kube-system") return false;
  return ["kube-dns", "node-local-dns"].includes(pinned(peer.selector, "k8s-app") ?? "");
}

export const egress: Rule = {
  id: "kubernetes-egress",
  axis: "network",
  requirement:
    "At N2 no policy allows anything outside the cluster. At N1 policies allow only listed names, on ports 443 and 80 with the server name and Host checked.",
  fix: "Remove the allow. At N1, list the names with `toFQDNs`, `serverNames` and HTTP `host` rules (in Helm values, `allowDomains`).",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    for (const { policy, clause, peer } of egressOf(graph)) {
      const report = (way: string): Observation => exceeds(policy.resource, peer.path, `pod → ${way}`);
      if (peer.kind === "anything") yield report("an allow with no destination → internet");
      else if (peer.kind === "entity" && (isWorld(peer) || peer.name === "all"))
        yield report(`"${peer.name}" → internet`);
      else if (peer.kind === "addresses" && !peer.addresses.isEmpty)
        yield report(`${peer.addresses.toCidrs().slice(0, 3).join(", ")}, by address and not by name`);
      else if (peer.kind === "name" && !isListed(ceiling, peer.name))
        yield report(`${peer.name}, which is not allowed`);
      else if (peer.kind === "name") {
        for (const [path, message] of portFaults(clause, peer.name, ceiling))
          yield exceeds(policy.resource, path, message);
      }
    }
  },
};

export const dns: Rule = {
  id: "kubernetes-dns",
  axis: "network",
  requirement: "At N1 and N2 the cluster's resolver is asked only for the namespace's own names and the listed ones.",
  fix: "Give the allow Cilium DNS rules with only those names. A plain NetworkPolicy cannot filter names.",
  appliesTo: whenNetworkLimited,

  *check(graph, ceiling) {
    const resolvers = egressOf(graph).filter(({ peer }) => isResolver(peer));
    for (const [clause, { resource, selector }] of new Map(resolvers.map(({ clause, policy }) => [clause, policy]))) {
      if (clause.toPorts.length === 0) yield exceeds(resource, clause.path, "pod → cluster DNS (no name filter)");
      for (const [path, message] of dnsFaults(clause, pinned(selector, NAMESPACE_LABEL), ceiling))
        yield exceeds(resource, path, message);
    }
  },
};

/** The private addresses that the ceiling does not open for a mirror. */
export function forbiddenAddresses({ profile, mirrors }: Ceiling): AddressSet {
  return NON_PUBLIC.minus(AddressSet.of(...(profile.network === "N1" ? mirrors.map(({ range }) => range) : [])));
}

/** The addresses that every pod which a policy selects is denied. */
export function deniedTo(graph: Graph, policy: Policy): AddressSet {
  const scope = scopeOfPolicy(graph, policy);
  const denied = deniedBy([policy, ...(scope?.guards ?? [])]).addresses;
  if (!scope || scope.runners.length > 0 || denied.contains(NON_PUBLIC)) return denied;
  const each = selected(scope, policy.selector).map((workload) => deniedBy(policiesOn(scope, workload)).addresses);
  return each.length > 0 ? denied.union(each.reduce((common, one) => common.intersect(one))) : denied;
}

const PUBLIC_IPV4 = ALL_IPV4.minus(NON_PUBLIC);

export const publicOnly: Rule = {
  id: "kubernetes-public-only",
  axis: "network",
  requirement: "No policy lets a pod reach the nodes, the API server, a metadata service or a private range.",
  fix: "Remove the allow, or deny the private ranges with `egressDeny` in a cluster-wide policy.",
  appliesTo: whenIsolated,

  *check(graph, ceiling) {
    for (const { policy, peer } of egressOf(graph)) {
      const { resource } = policy;
      if (peer.kind === "anything") yield exceeds(resource, peer.path, "pod → an allow with no destination → nodes");
      else if (peer.kind === "entity" && !isWorld(peer) && peer.name !== "none")
        yield exceeds(resource, peer.path, `pod → "${peer.name}" → the cluster's own machines or pods`);
      else if (isWorld(peer) || peer.kind === "addresses") {
        const allowed = peer.kind === "addresses" ? peer.addresses : NON_PUBLIC;
        // An allow of the whole internet leans on a denial. One that picks out a private range is meant to reach it.
        const isWhole = isWorld(peer) || allowed.contains(PUBLIC_IPV4) || allowed.has("::/0");
        const reached = allowed.intersect(forbiddenAddresses(ceiling));
        const open = isWhole ? reached.minus(deniedTo(graph, policy)) : reached;
        if (open.isEmpty) continue;
        const what = open.has("169.254.169.254") ? "the metadata service" : open.toCidrs().slice(0, 3).join(", ");
        const isForTheCluster = isWhole && graph.kind === "helm-values";
        yield (isForTheCluster ? advice : exceeds)(resource, peer.path, `pod → ${what}, unless the cluster denies it`);
      }
    }
  },
};

/** Pods with no instance label count as one sandbox, where the graph shows all that could be among them. */
function isOwnSandbox(graph: Graph, policy: Policy, peers: Selector): boolean {
  const namespace = pinned(policy.selector, NAMESPACE_LABEL);
  const instance = pinned(policy.selector, INSTANCE_LABEL);
  if (namespace === undefined || pinned(peers, NAMESPACE_LABEL) !== namespace) return false;
  const scope = scopeOfPolicy(graph, policy);
  // Every sandbox that is made from one template has the same labels.
  if (scope?.templates.some((template) => maySelect(peers, labelsOf(scope, template)))) return false;
  if (instance !== undefined) return pinned(peers, INSTANCE_LABEL) === instance;
  if (!scope || scope.runners.length > 0 || graph.kind === "helm-values") return false;
  const isBounded = peers.some(({ key, operator }) => key !== NAMESPACE_LABEL && operator === "In");
  const others = selected(scope, peers);
  if (others.length === 0 || !(isBounded || scope.declared)) return false;
  const all = [...others, ...selected(scope, policy.selector)];
  return all.every((one) => one.instance === others[0]?.instance && one.resource.parent === others[0]?.resource.parent);
}

function* sharedLabels(graph: Graph): Generator<Observation> {
  const groups = new Map<string, Workload[]>();
  for (const workload of workloadsOf(graph)) {
    const { resource, namespace, instance, metadataPath } = workload;
    if (typeof instance === "string") append(groups, `${scopeKey(resource, namespace)} ${instance}`, workload);
    else if (instance !== undefined) yield unproven(resource, `${metadataPath}.labels`);
    if (graph.kind === "helm-values" && instance !== undefined && instance !== RELEASE_NAME)
      yield exceeds(
        resource,
        `${metadataPath}.labels`,
        "has an instance label that every sample's release would share",
      );
  }
  for (const [first, ...rest] of groups.values()) {
    for (const { resource, metadataPath } of rest.filter((other) => other.resource.parent !== first?.resource.parent))
      yield exceeds(resource, `${metadataPath}.labels`, "has the instance label of another component's sandbox");
  }
}

export const sandboxIsolation: Rule = {
  id: "kubernetes-sandbox-isolation",
  axis: "network",
  requirement:
    "A pod talks to no pod outside its sandbox but the cluster's resolver, and nothing outside may connect to it.",
  fix: `Select pods and their peers by the same \`${INSTANCE_LABEL}\` label, in one namespace.`,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { policy, clause, peer } of allowsOf(graph)) {
      const isOutward = clause.direction === "egress";
      if (peer.kind === "pods") {
        if (isOwnSandbox(graph, policy, peer.selector) || (isOutward && isResolver(peer) && isOnlyDns(clause)))
          continue;
        yield exceeds(policy.resource, peer.path, isOutward ? "pod → pods outside its sandbox" : "other pods → pod");
      } else if (!isOutward && peer.kind !== "unknown") yield exceeds(policy.resource, peer.path, "outside → pod");
    }
    yield* sharedLabels(graph);
  },
};

export const validPolicy: Rule = {
  id: "kubernetes-valid-policy",
  axis: "network",
  requirement: "Every network policy can be read, and is one that both the API server and Cilium's agent would take.",
  fix: "Correct the field. `kubectl apply --dry-run=server` shows what the API server says, but not what the agent does.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, flaws } of policiesOf(graph)) {
      for (const [path, message] of flaws)
        yield unproven(resource, path, `${message}, so the policy may not be enforced`);
    }
  },
};

export const podsSelected: Rule = {
  id: "kubernetes-pod-selected",
  axis: "network",
  requirement: "A policy selects every pod in both directions, since a pod that none selects may reach anything.",
  fix: "Add a policy that selects every pod of the namespace and allows nothing (in Helm values, keep `networkPolicy.enabled`).",
  appliesTo: whenIsolated,

  *check(graph) {
    const fix = policiesOf(graph).some(({ resource }) => meetsAdmission(graph, resource))
      ? "An admission policy of this file may refuse its network policies. Add a default deny of a kind that it does not match."
      : undefined;
    for (const scope of scopesOf(graph)) {
      for (const workload of scope.workloads) {
        const closed = policiesOn(scope, workload).flatMap(({ isolates }) => isolates);
        if (!closed.includes("egress")) yield exceeds(workload.resource, "", "pod → no egress policy → internet", fix);
        if (!closed.includes("ingress")) yield exceeds(workload.resource, "", "any pod → no ingress policy → pod", fix);
      }
    }
    if (graph.kind !== "helm-values") return;
    for (const policy of graph.ofType(CLUSTER_POLICY))
      yield exceeds(policy, "", "a sandbox's release sets policy for the cluster");
  },
};
