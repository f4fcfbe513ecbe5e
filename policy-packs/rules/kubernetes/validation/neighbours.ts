/** Objects of a file that can make the API server refuse another of its objects. */
import { type Graph, type Resource, UNKNOWN } from "../../../graph.js";
import { field, items, record } from "../../../values.js";
import { at, findBeside, namespaceOf, statedNamespace, texts } from "../objects.js";
import * as types from "../types.js";
import type { Flaw } from "./checks.js";

const POLICY_RESOURCES: Readonly<Record<string, string>> = {
  [types.NETWORK_POLICY]: "networkpolicies",
  [types.CILIUM_POLICY]: "ciliumnetworkpolicies",
  [types.CLUSTER_POLICY]: "ciliumclusterwidenetworkpolicies",
};

export function positionsIn(graph: Graph): Map<Resource, number> {
  return new Map(graph.resources.map((resource, index) => [resource, index]));
}

/** kubectl applies a file from top to bottom. */
function precedesItsNamespace(graph: Graph, resource: Resource): boolean {
  const name = statedNamespace(graph, resource);
  const [namespace] = typeof name === "string" ? findBeside(graph, resource, types.NAMESPACE, name) : [];
  const positions = graph.view(positionsIn);
  return namespace !== undefined && (positions.get(resource) ?? 0) < (positions.get(namespace) ?? 0);
}

/** Each as `NAMESPACE RESOURCE`. */
function countedByQuotas(graph: Graph): Set<string> {
  return new Set(
    graph.ofType(types.QUOTA).flatMap((quota) =>
      Object.keys(record(at(quota.props, "spec.hard")))
        .flatMap((key) => /^count\/(\w+)/.exec(key)?.[1] ?? [])
        .map((counted) => `${String(namespaceOf(graph, quota))} ${counted}`),
    ),
  );
}

function matchedByAdmission(graph: Graph): Set<string> {
  const rules = graph
    .ofType(types.ADMISSION_POLICY)
    .flatMap(({ props }) => items(at(props, "spec.matchConstraints.resourceRules"), ""));
  return new Set(
    rules.flatMap(([, rule]) => {
      const resources = texts(field(rule, "resources"));
      return resources === UNKNOWN ? ["*"] : resources.map((resource) => resource.split("/")[0] ?? "");
    }),
  );
}

/** The rules run no CEL, so they cannot tell whether an admission policy of the same file would take this policy. */
export function meetsAdmission(graph: Graph, { type }: Resource): boolean {
  const matched = graph.view(matchedByAdmission);
  return graph.kind !== "pulumi" && (matched.has("*") || matched.has(POLICY_RESOURCES[type] ?? "networkpolicies"));
}

export function flawsFromNeighbours(graph: Graph, resource: Resource): Flaw[] {
  if (precedesItsNamespace(graph, resource)) return [["metadata.namespace", "is created only further down the file"]];
  const counted = `${String(namespaceOf(graph, resource))} ${POLICY_RESOURCES[resource.type]}`;
  return graph.view(countedByQuotas).has(counted) ? [["", "is of a kind that a quota of this file limits"]] : [];
}
