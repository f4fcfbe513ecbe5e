/** What holds a namespace's pods, whoever creates them and in whatever order. */
import { UNKNOWN } from "../../graph.js";
import { advice, byDefault, exceeds, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, record, text } from "../../values.js";
import { isBuiltInNamespace, OWN_NAMESPACE } from "./cluster-objects.js";
import { at, comesAfter, isAbsent, namespaceOf, statedNamespace } from "./objects.js";
import { deniedTo, egressOf, forbiddenAddresses } from "./reach.js";
import { deniedBy, scopeOfPolicy, scopesOf, unguarded } from "./scopes.js";
import { NAMESPACE, QUOTA } from "./types.js";
import { accepted } from "./validation/index.js";
import { workloadsOf } from "./workloads.js";

const NODES = ["host", "remote-node", "kube-apiserver"];

export const defaultDeny: Rule = {
  id: "kubernetes-default-deny",
  axis: "network",
  requirement:
    "A namespace has a default deny that exists before its pods and outlasts them. Where a runner's policy or an allowed name could lead there, it also denies the nodes, the API server and private ranges.",
  fix: "Add a CiliumClusterwideNetworkPolicy for the namespace with those denials and no allows, or use sandfleet's RunNamespace.",
  appliesTo: whenIsolated,

  *check(graph, ceiling) {
    const forbidden = forbiddenAddresses(ceiling);
    for (const scope of scopesOf(graph)) {
      const closing = (["egress", "ingress"] as const).map((direction) =>
        scope.guards.filter(({ isolates }) => isolates.includes(direction)).map(({ resource }) => resource),
      );
      if (closing.some((guards) => guards.length === 0)) {
        yield unguarded(
          graph,
          scope,
          "the namespace has no lasting default deny, so a pod is open until its policy exists",
        );
        continue;
      }
      const users =
        graph.kind === "pulumi" ? [...scope.runners, ...scope.workloads.map(({ resource }) => resource)] : [];
      for (const user of users.filter((one) => !closing.every((guards) => comesAfter(graph, one, guards))))
        yield exceeds(user, "", "may exist before or after the default deny", "Add the policy to its `dependsOn`.");
      if (!scope.hasPolicyWriter) continue;
      const { addresses, entities } = deniedBy(scope.guards);
      const open = [
        ...NODES.filter((entity) => !entities.has(entity) && !entities.has("all")),
        ...forbidden.minus(addresses).toCidrs(),
      ];
      if (open.length > 0) yield unguarded(graph, scope, `the default deny leaves out ${open.slice(0, 4).join(", ")}`);
    }

    const named = egressOf(graph).filter(({ peer }) => peer.kind === "name");
    const message =
      "an allowed name may resolve to the metadata service or a private range, and nothing here denies those";
    for (const [policy, { path }] of new Map(named.map(({ policy, peer }) => [policy, peer]))) {
      if (deniedTo(graph, policy).contains(forbidden)) continue;
      const isSetUp = graph.kind === "manifest" && scopeOfPolicy(graph, policy)?.declared;
      yield (graph.kind === "pulumi" || isSetUp ? exceeds : advice)(policy.resource, path, message);
    }
  },
};

const ENFORCE = "pod-security.kubernetes.io/enforce";

export const podSecurity: Rule = {
  id: "kubernetes-pod-security",
  axis: "host",
  requirement: "Sandboxes have a namespace of their own, which enforces Pod Security's baseline or restricted level.",
  fix: `Label the namespace \`${ENFORCE}: baseline\`.`,
  appliesTo: whenIsolated,

  *check(graph) {
    const scopes = scopesOf(graph);
    for (const namespace of graph.ofType(NAMESPACE)) {
      const labels = at(namespace.props, "metadata.labels");
      const [path, level] = [`metadata.labels.${ENFORCE}`, text(field(labels, ENFORCE))];
      const hasRunner = scopes.some(({ declared, runners }) => declared === namespace && runners.length > 0);
      if (level === UNKNOWN) yield unproven(namespace, path);
      else if (level === undefined && !hasRunner)
        yield byDefault(graph, namespace, path, "enforces no Pod Security level");
      else if (level !== "baseline" && level !== "restricted") yield exceeds(namespace, path, "admits privileged pods");
      if ((text(field(labels, `${ENFORCE}-version`)) ?? "latest") !== "latest")
        yield unproven(namespace, `${path}-version`, "enforces an older Pod Security standard", "Remove the label.");
    }
    for (const scope of scopes) {
      const isBuiltIn = [...scope.runners, ...scope.workloads.map(({ resource }) => resource)].some((resource) =>
        isBuiltInNamespace(statedNamespace(graph, resource)),
      );
      if (isBuiltIn) {
        const message = `is in ${scope.name}, a namespace of the cluster's own`;
        yield {
          ...exceeds(scope.anchor, "metadata.namespace", message, OWN_NAMESPACE),
          undermines: scope.name !== "default",
        };
      } else if (!scope.declared && scope.runners.length > 0)
        yield unproven(scope.anchor, "metadata.namespace", "lets a runner into a namespace that is defined elsewhere");
    }
  },
};

export const resourceLimits: Rule = {
  id: "kubernetes-resource-limits",
  axis: "limits",
  requirement:
    "A container has a CPU and a memory limit, and a namespace with a runner has a quota on both and on pods.",
  fix: "Set `resources.limits.cpu` and `resources.limits.memory`, and add a ResourceQuota.",
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, containers } of workloadsOf(graph)) {
      for (const [owner, container] of containers) {
        for (const [key, what] of Object.entries({ cpu: "CPU", memory: "memory" })) {
          const [path, limit] = [`${owner}.resources.limits.${key}`, at(container, `resources.limits.${key}`)];
          if (limit === UNKNOWN) yield unproven(resource, path);
          else if (!(Number.parseFloat(String(limit)) > 0))
            yield byDefault(graph, resource, path, `has no ${what} limit`);
        }
      }
    }
    for (const scope of scopesOf(graph).filter(({ runners }) => runners.length > 0)) {
      const quotas = accepted(graph, QUOTA)
        .filter((quota) => quota.provider === scope.anchor.provider && namespaceOf(graph, quota) === scope.name)
        .flatMap(({ props }) => Object.entries(record(at(props, "spec.hard"))));
      const bounded = quotas.filter(([, amount]) => !isAbsent(amount) && amount !== UNKNOWN).map(([key]) => key);
      const missing = ["pods", "limits.cpu", "limits.memory"].filter((key) => !bounded.includes(key));
      if (missing.length > 0) yield unguarded(graph, scope, `the namespace has no quota on ${missing.join(", ")}`);
    }
  },
};
