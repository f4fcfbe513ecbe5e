/** Reads of what every Kubernetes object has. */
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, items, text } from "../../values.js";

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

export function namespaceOf(graph: Graph, resource: Resource): string | Unknown {
  return (
    text(at(resource.props, "metadata.namespace")) ?? text(graph.get(resource.provider)?.props.namespace) ?? "default"
  );
}

/** Identifies a namespace. Two providers may be two clusters, so an object of one guards nothing of the other. */
export function scopeKey({ provider }: Resource, namespace: string | Unknown): string {
  return `${provider ?? ""} ${String(namespace)}`;
}

function indexByName(graph: Graph): Map<string, Resource[]> {
  const index = new Map<string, Resource[]>();
  for (const resource of graph.resources.filter(({ type }) => type.startsWith("kubernetes:"))) {
    const key = `${resource.type} ${scopeKey(resource, namespaceOf(graph, resource))} ${String(nameOf(resource))}`;
    append(index, key, resource);
  }
  return index;
}

/** The objects of a type and name in the namespace of `from`. */
export function findBeside(graph: Graph, from: Resource, type: string, name: string): Resource[] {
  return graph.view(indexByName).get(`${type} ${scopeKey(from, namespaceOf(graph, from))} ${name}`) ?? [];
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
