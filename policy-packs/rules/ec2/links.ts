/** Follows an id, name or ARN to the resource that it means: by value once that is known, and by edge before. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { field, items, text } from "../../values.js";

/** The outputs by which other resources name one. A VPC stands for its own main route table and default group. */
const HANDLES = ["id", "arn", "prefixListId", "mainRouteTableId", "defaultRouteTableId", "defaultSecurityGroupId"];

function handlesOf({ type, id, props, outputs }: Resource): unknown[] {
  const name = type.startsWith("aws:s3/")
    ? "bucket"
    : /^aws:(iam|ssm|cloudwatch)\/|LaunchTemplate$/.test(type) && "name";
  return [id, ...HANDLES.map((key) => outputs?.[key]), ...(name ? [props[name], outputs?.[name]] : [])];
}

function byHandle(graph: Graph): Map<unknown, Resource[]> {
  const index = new Map<unknown, Resource[]>();
  for (const resource of graph.resources) {
    for (const handle of new Set(handlesOf(resource))) {
      if (typeof handle === "string") index.set(handle, [...(index.get(handle) ?? []), resource]);
    }
  }
  return index;
}

/**
 * The resources of these types that the value at `path` may mean; undefined if it may mean anything else. Edges belong
 * to top-level inputs, so an unknown value within a list of rules may mean any resource that the list refers to.
 */
export function candidates(
  graph: Graph,
  resource: Resource,
  path: string,
  value: unknown,
  types: readonly string[],
): Resource[] | undefined {
  const isWanted = ({ type }: Resource): boolean => types.includes(type);
  let found: Resource[] = [];
  if (typeof value === "string") found = (graph.view(byHandle).get(value) ?? []).filter(isWanted);
  else if (value === UNKNOWN && !resource.secretPaths?.some((secret) => `${path}.`.startsWith(`${secret}.`))) {
    const sources = [...new Set(graph.referencedBy(resource, path.split(".")[0] ?? ""))];
    const isNested = /\.[a-z]/i.test(path);
    const isPlausible = (source?: Resource): source is Resource =>
      source !== undefined && (isNested ? source.type.startsWith("aws:") : isWanted(source));
    if (sources.every(isPlausible)) found = sources.filter(isWanted);
  }
  return found.length > 0 ? found : undefined;
}

/** The one resource that a top-level input means. */
export function linked(graph: Graph, resource: Resource, input: string, ...types: string[]): Resource | undefined {
  const found = candidates(graph, resource, input, resource.props[input], types);
  return found?.length === 1 ? found[0] : undefined;
}

/** Every resource that a list means; undefined if any item may mean something else. */
export function linkedList(
  graph: Graph,
  resource: Resource,
  path: string,
  list: unknown,
  types: readonly string[],
): Resource[] | undefined {
  const entries = items(list, path);
  const found = entries.map(([at, item]) => candidates(graph, resource, at, item, types));
  if (!found.every((some) => some !== undefined)) return undefined;
  const all = [...new Set(found.flat())];
  return all.length < entries.filter(([, item]) => item === UNKNOWN).length ? undefined : all;
}

/** The resources of a type whose input means `target`. */
export function pointingAt(graph: Graph, target: Resource, type: string, input: string): Resource[] {
  return graph.ofType(type).filter((resource) => linked(graph, resource, input, target.type) === target);
}

export function isSet(value: unknown): boolean {
  return text(value) !== undefined;
}

/** A name that was given or generated, if it is known yet. */
export function nameOf(resource: Resource, input = "name"): string | undefined {
  return [resource.props[input], resource.outputs?.[input]].find((name) => typeof name === "string");
}

export function tagOf(resource: Resource, key: string): unknown {
  return field(resource.props.tags, key) ?? field(resource.props.tagsAll, key);
}
