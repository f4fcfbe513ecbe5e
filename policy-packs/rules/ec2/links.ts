/** Follows an id, name or ARN to the resource that it means: by value once that is known, and by edge before. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { items, text } from "../../values.js";
import { isInOwnAccount } from "./providers.js";

/** The outputs by which other resources name one. A VPC stands for its own main route table and default group. */
const HANDLES = [
  "id",
  "arn",
  "keyId",
  "prefixListId",
  "mainRouteTableId",
  "defaultRouteTableId",
  "defaultSecurityGroupId",
];

function handlesOf({ type, id, props, outputs }: Resource): unknown[] {
  const name = type.startsWith("aws:s3/")
    ? "bucket"
    : /^aws:(iam|ssm|cloudwatch)\/|LaunchTemplate$/.test(type) && "name";
  return [id, ...HANDLES.map((key) => outputs?.[key]), ...(name ? [props[name], outputs?.[name]] : [])];
}

function byHandle(graph: Graph): Map<unknown, Resource[]> {
  const index = new Map<unknown, Resource[]>();
  // The same name in another account is another thing.
  for (const resource of graph.resources.filter((candidate) => isInOwnAccount(graph, candidate))) {
    for (const handle of new Set(handlesOf(resource))) {
      if (typeof handle === "string") index.set(handle, [...(index.get(handle) ?? []), resource]);
    }
  }
  return index;
}

function isBelow(graph: Graph, resource: Resource, component: Resource): boolean {
  const parent = graph.get(resource.parent);
  return parent !== undefined && (parent === component || isBelow(graph, parent, component));
}

/** What an input was computed from. An output of a component from another package, such as awsx, may name only that component. */
function sourcesOf(
  graph: Graph,
  resource: Resource,
  input: string,
  types: readonly string[],
): (Resource | undefined)[] {
  const sources = graph.referencedBy(resource, input);
  return sources.flatMap((source) => {
    if (!source?.isComponent) return [source];
    const parts = graph.ofType(...types).filter((part) => isBelow(graph, part, source));
    if (parts.length === 0) return sources.some((other) => other && isBelow(graph, other, source)) ? [] : [source];
    return parts.some((part) => sources.includes(part)) ? [] : parts;
  });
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
    const sources = [...new Set(sourcesOf(graph, resource, path.split(".")[0] ?? "", types))];
    const isNested = /\.[a-z]/i.test(path);
    const isPlausible = (source?: Resource): source is Resource =>
      source !== undefined &&
      isInOwnAccount(graph, source) &&
      (isNested ? source.type.startsWith("aws:") : isWanted(source));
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
