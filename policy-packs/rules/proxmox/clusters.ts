/** A stack may have several providers. Two addresses may be nodes of one cluster, so any provider may do harm. */
import type { Graph, Resource } from "../../graph.js";

/** Whether two resources are surely on one cluster, as a guard and what it guards must be. */
export function isSameCluster(graph: Graph, one: Resource, other: Resource): boolean {
  if (one.provider === other.provider) return true;
  const endpointOf = ({ provider }: Resource): unknown => graph.get(provider)?.props.endpoint ?? "";
  return typeof endpointOf(one) === "string" && endpointOf(one) === endpointOf(other);
}
