/** Reads of what every Kubernetes object has. */
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, items, text } from "../../values.js";
import { CLUSTER_SCOPED } from "./types.js";

/** The value at a dotted path of field names. */
export function at(value: unknown, path: string): unknown {
  return path.split(".").reduce(field, value);
}

export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

/** A list of text; `UNKNOWN` if any of it is something else. */
export function texts(value: unknown): string[] | Unknown {
  const list = items(value, "").map(([, item]) => item);
  return list.every((item) => typeof item === "string") ? list : UNKNOWN;
}

export function nameOf(resource: Resource): string | undefined | Unknown {
  return text(at(resource.props, "metadata.name"));
}

/** The namespace that an object or its provider names. The API server ignores one on a cluster-wide object. */
export function statedNamespace(graph: Graph, resource: Resource): string | undefined | Unknown {
  if (CLUSTER_SCOPED.includes(resource.type)) return undefined;
  return text(at(resource.props, "metadata.namespace")) ?? text(graph.get(resource.provider)?.props.namespace);
}

export function namespaceOf(graph: Graph, resource: Resource): string | Unknown {
  return statedNamespace(graph, resource) ?? "default";
}

/** Identifies a namespace. Two providers may be two clusters, so an object of one guards nothing of the other. */
export function scopeKey({ provider }: Resource, namespace: string | Unknown): string {
  return `${provider ?? ""} ${String(namespace)}`;
}

/** Every version of a kind is a view of the same objects. */
function identityOf(type: string, namespace: string | Unknown, name: string | undefined | Unknown): string {
  return `${type.replace(/\/\w+:/, ":")} ${CLUSTER_SCOPED.includes(type) ? "" : String(namespace)} ${String(name)}`;
}

function indexByName(graph: Graph): Map<string, Resource[]> {
  const index = new Map<string, Resource[]>();
  for (const resource of graph.resources.filter(({ type }) => type.startsWith("kubernetes:")))
    append(index, identityOf(resource.type, namespaceOf(graph, resource), nameOf(resource)), resource);
  return index;
}

/** The objects of a type and name, in the namespace of `from` if the type has namespaces, whatever their provider. */
export function namesakes(graph: Graph, from: Resource, type: string, name: string): Resource[] {
  return graph.view(indexByName).get(identityOf(type, namespaceOf(graph, from), name)) ?? [];
}

/** The objects of a type and name that `from` would find. */
export function findBeside(graph: Graph, from: Resource, type: string, name: string): Resource[] {
  return namesakes(graph, from, type, name).filter(({ provider }) => provider === from.provider);
}

export function append<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

/** Whether Pulumi creates `earlier` before `resource`, and so deletes it after. */
export function comesAfter(graph: Graph, resource: Resource, earlier: readonly Resource[]): boolean {
  const seen = new Set(resource.dependencies);
  for (const urn of seen) {
    if (earlier.some((other) => other.urn === urn)) return true;
    for (const next of graph.get(urn)?.dependencies ?? []) seen.add(next);
  }
  return false;
}
