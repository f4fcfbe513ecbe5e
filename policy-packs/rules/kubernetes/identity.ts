/** Who may ask the API server for what. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, flag, isUnset, items, record, text } from "../../values.js";
import { aggregationLabels } from "./cluster-objects.js";
import { at, isAbsent, texts } from "./objects.js";
import { roleOf } from "./scopes.js";
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING, SECRET } from "./types.js";
import { volumesOf, workloadsOf } from "./workloads.js";

export const noToken: Rule = {
  id: "kubernetes-no-token",
  axis: "iam",
  requirement: "A pod has no service account token, and runs as the namespace's default account.",
  fix: "Set `automountServiceAccountToken: false`, and remove the account and the token.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      const { resource, spec, specPath } = workload;
      const path = `${specPath}.automountServiceAccountToken`;
      // agent-sandbox's controller turns the token off for a template that does not mention it.
      const mounts = flag(field(spec, "automountServiceAccountToken")) ?? !workload.isTemplate;
      if (mounts === UNKNOWN) yield unproven(resource, path);
      else if (mounts !== false) yield exceeds(resource, path, "is given a token for the API server");
      for (const key of ["serviceAccountName", "serviceAccount"]) {
        if ((text(field(spec, key)) ?? "default") !== "default")
          yield unproven(resource, `${specPath}.${key}`, "a cloud or cluster may give this account an identity");
      }
      for (const [owner, volume] of volumesOf(workload)) {
        for (const [place, source] of items(at(volume, "projected.sources"), `${owner}.projected.sources`)) {
          const kinds = record(source);
          if (kinds === UNKNOWN) yield unproven(resource, place);
          else if (Object.keys(kinds).some((kind) => !["configMap", "downwardAPI", "secret"].includes(kind)))
            yield exceeds(resource, place, "is given a token or certificate");
        }
      }
    }
    for (const secret of graph.ofType(SECRET)) {
      const type = text(secret.props.type);
      if (type === UNKNOWN) yield unproven(secret, "type");
      else if (type?.endsWith("token")) yield exceeds(secret, "type", "is a token that never expires");
    }
  },
};

const MANAGE = ["get", "create", "patch", "delete"];
/** What Inspect's provider needs, by `group/resource`. Helm keeps its records in Secrets. */
const RUNNER_VERBS: Readonly<Record<string, readonly string[]>> = {
  "/secrets": ["get", "list", "create", "update", "delete"],
  "/configmaps": MANAGE,
  "/services": MANAGE,
  "/persistentvolumeclaims": MANAGE,
  "apps/statefulsets": MANAGE,
  "cilium.io/ciliumnetworkpolicies": MANAGE,
  "/pods": ["get", "list"],
  "/pods/exec": ["get", "create"],
  "/events": ["list"],
};

function* grantFaults(role: Resource): Generator<Observation> {
  for (const [path, rule] of items(role.props.rules, "rules")) {
    const [groups, resources, verbs] = ["apiGroups", "resources", "verbs"].map((key) => texts(field(rule, key)));
    if (!Array.isArray(groups) || !Array.isArray(resources) || !Array.isArray(verbs)) {
      yield unproven(role, path);
      continue;
    }
    if (!isUnset(field(rule, "nonResourceURLs"))) yield exceeds(role, path, "grants paths of the API server");
    for (const target of groups.flatMap((group) => resources.map((resource) => `${group}/${resource}`))) {
      const extra = verbs.filter((verb) => !RUNNER_VERBS[target]?.includes(verb));
      if (extra.length > 0) yield exceeds(role, path, `grants ${extra.join(", ")} on ${target.replace(/^\//, "")}`);
    }
  }
}

function* bindingFaults(graph: Graph, binding: Resource): Generator<Observation> {
  const kind = at(binding.props, "roleRef.kind");
  const name = text(at(binding.props, "roleRef.name"));
  if (kind === "ClusterRole" && ["cluster-admin", "admin", "edit", "view"].includes(String(name)))
    yield exceeds(binding, "roleRef", `grants the role ${String(name)}`);
  else if (!roleOf(graph, binding)) yield unproven(binding, "roleRef", "grants a role that is defined elsewhere");

  for (const [path, subject] of items(binding.props.subjects, "subjects")) {
    const [who, home] = [text(field(subject, "name")), field(subject, "namespace")];
    if (typeof who !== "string") yield unproven(binding, path);
    else if (field(subject, "kind") !== "ServiceAccount")
      yield (who.startsWith("system:") ? exceeds : unproven)(
        binding,
        path,
        "is granted to more than a runner's account",
      );
    else if (who === "default") yield exceeds(binding, path, "is granted to the account that sandboxes run as");
    else if (!isAbsent(home) && home !== at(binding.props, "metadata.namespace"))
      yield unproven(binding, path, "is granted to an account of another namespace");
  }
}

export const rbac: Rule = {
  id: "kubernetes-rbac",
  axis: "iam",
  requirement: "A role grants no more than Inspect's provider needs, in one namespace, to an account that no pod uses.",
  fix: "Remove the grant, or bind a Role with only the runner's verbs (docs/kubernetes.md).",
  appliesTo: always,

  *check(graph) {
    for (const role of graph.ofType(ROLE, CLUSTER_ROLE)) yield* grantFaults(role);
    for (const role of graph.ofType(CLUSTER_ROLE)) {
      for (const key of aggregationLabels(role))
        yield exceeds(role, `metadata.labels.${key}`, "adds its rules to a role that others hold", "Remove the label.");
    }
    for (const binding of graph.ofType(CLUSTER_ROLE_BINDING)) yield exceeds(binding, "", "grants in every namespace");
    for (const binding of graph.ofType(ROLE_BINDING)) {
      if (graph.kind === "helm-values") yield exceeds(binding, "", "a sandbox's own release grants access");
      else yield* bindingFaults(graph, binding);
    }
  },
};
