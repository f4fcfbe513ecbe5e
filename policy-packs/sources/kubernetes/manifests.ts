import type { Path, SourceDocument } from "../../../core/document.js";
import { Graph, type Props, type Resource } from "../../graph.js";
import { at } from "../../rules/kubernetes/objects.js";
import {
  ASSUMPTION,
  CILIUM_POLICY,
  CLUSTER_SCOPED,
  NAMESPACE_LABEL,
  typeOf,
  UNREAD,
} from "../../rules/kubernetes/types.js";
import { field, isRecord } from "../../values.js";

export type Unplaced = Omit<Resource, "urn">;

/** The steps of a dotted path within a value, where a key such as a label's may itself have dots. */
export function stepsOf(value: unknown, path: string): string[] {
  if (path === "") return [];
  const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
  const key = keys.filter((one) => `${path}.`.startsWith(`${one}.`)).sort((a, b) => b.length - a.length)[0];
  return key === undefined
    ? path.split(".")
    : [key, ...stepsOf(Reflect.get(value as object, key), path.slice(key.length + 1))];
}

/** The object at `path` in a document, or each item if it is a list. */
export function objectsAt(document: SourceDocument, value: unknown, path: Path): Unplaced[] {
  const [apiVersion, kind, list] = ["apiVersion", "kind", "items"].map((key) => field(value, key));
  const locate: Resource["locate"] = (inner) => document.locate([...path, ...stepsOf(value, inner)]);
  if (!isRecord(value) || typeof apiVersion !== "string" || typeof kind !== "string") {
    return [
      { type: UNREAD, name: "document", props: { cause: "is not an object with an apiVersion and a kind" }, locate },
    ];
  }
  if (kind.endsWith("List") && Array.isArray(list))
    return list.flatMap((item, index) => objectsAt(document, item, [...path, "items", index]));
  const name = at(value, "metadata.name") ?? at(value, "metadata.generateName");
  return [{ type: typeOf(apiVersion, kind), name: typeof name === "string" ? name : kind, props: value, locate }];
}

/** Puts the objects that name no namespace in the one that they would be applied to. */
export function placeIn(namespace: string | undefined, objects: readonly Unplaced[]): Resource[] {
  return objects.map((object, index) => {
    const { metadata } = object.props;
    const isLoose =
      namespace !== undefined && isRecord(metadata) && !metadata.namespace && !CLUSTER_SCOPED.includes(object.type);
    const props: Props = isLoose ? { ...object.props, metadata: { ...metadata, namespace } } : object.props;
    return { ...object, props, urn: `${index}:${object.type}:${object.name}` };
  });
}

/** A rendered chart names its namespace only in its policies' selectors. */
function impliedNamespace(objects: readonly Unplaced[]): { name: string; policy: Unplaced } | undefined {
  const named = objects
    .filter(({ type, props }) => type === CILIUM_POLICY && !at(props, "metadata.namespace"))
    .flatMap((policy) => {
      const name = field(at(policy.props, "spec.endpointSelector.matchLabels"), NAMESPACE_LABEL);
      return typeof name === "string" ? [{ name, policy }] : [];
    });
  return new Set(named.map(({ name }) => name)).size === 1 ? named[0] : undefined;
}

export function graphOfManifests(documents: SourceDocument[]): Graph {
  const objects = documents.flatMap((document) => objectsAt(document, document.value, []));
  const implied = impliedNamespace(objects);
  // Helm writes `default` when it is given no namespace, so that says nothing of where the file will go.
  if (!implied || implied.name === "default") return new Graph(placeIn(undefined, objects), "manifest");
  const cause = `assumes that the file is applied to the namespace ${implied.name}; in any other, this policy selects no pod`;
  const assumption = { ...implied.policy, type: ASSUMPTION, props: { cause } };
  return new Graph(placeIn(implied.name, [...objects, assumption]), "manifest");
}
