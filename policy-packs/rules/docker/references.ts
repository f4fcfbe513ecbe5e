import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { text } from "../../values.js";

const keyOf = (type: string, provider: string | undefined, handle: unknown): string =>
  `${type} ${provider} ${String(handle)}`;

/** Every resource under each name and id that its daemon knows it by. */
function handles(graph: Graph): Map<string, Resource[]> {
  const index = new Map<string, Resource[]>();
  for (const resource of graph.resources.filter(({ type }) => type.startsWith("docker:"))) {
    const { props, outputs, id, type, provider } = resource;
    for (const handle of new Set([props.name, outputs?.name, outputs?.imageId, id])) {
      if (typeof handle !== "string") continue;
      const key = keyOf(type, provider, handle);
      index.set(key, [...(index.get(key) ?? []), resource]);
    }
  }
  return index;
}

/** What to do about a reference that cannot be followed. */
export const REFER_BY_NAME = "Refer to the other resource by its `name`, which is known at preview; its `id` is not.";

/**
 * The resources on `owner`'s daemon that a name or id means; none if it is something outside the stack.
 * An edge in the graph does not settle an unknown name, since `apply` can turn a network's id into "host".
 */
export function resolveName(graph: Graph, owner: Resource, name: unknown, type: string): Resource[] | Unknown {
  const handle = text(name);
  if (handle === undefined) return [];
  return handle === UNKNOWN ? UNKNOWN : (graph.view(handles).get(keyOf(type, owner.provider, handle)) ?? []);
}
