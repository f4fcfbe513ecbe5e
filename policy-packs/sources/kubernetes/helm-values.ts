/** A values file for Inspect's agent-env chart, as the objects that the chart would make of it. */
import { inDialect, type Path, type SourceDocument } from "../../../core/document.js";
import { Graph, type Props } from "../../graph.js";
import { at } from "../../rules/kubernetes/objects.js";
import {
  CILIUM_POLICY,
  CLUSTER_SCOPED,
  INSTANCE_LABEL,
  RELEASE_NAME,
  STRAY_VALUE,
  UNREAD,
} from "../../rules/kubernetes/types.js";
import { field, isRecord } from "../../values.js";
import { claims, listFaults, listOf, NAMESPACE, policy, type Rendered, servicesOf, workload } from "./chart.js";
import { CHART_ONLY_KEYS, CHART_ONLY_SERVICE_KEYS, strayValues, unreadableValues } from "./chart-inputs.js";
import { objectsAt, placeIn, stepsOf, type Unplaced } from "./manifests.js";

/** Whether a document has a key that only the chart has. One with none may just as well be a compose file. */
export function isHelmValues(value: unknown): boolean {
  if (!isRecord(value) || (Object.hasOwn(value, "apiVersion") && Object.hasOwn(value, "kind"))) return false;
  const hasAny = (owner: Props, keys: string[]): boolean => keys.some((key) => Object.hasOwn(owner, key));
  return (
    hasAny(value, CHART_ONLY_KEYS) || servicesOf(value).some(([, service]) => hasAny(service, CHART_ONLY_SERVICE_KEYS))
  );
}

function located(document: SourceDocument, { origins, ...object }: Rendered): Unplaced {
  return {
    ...object,
    locate(path) {
      const steps = stepsOf(object.props, path);
      let length = steps.length;
      while (length > 0 && !Object.hasOwn(origins, steps.slice(0, length).join("."))) length--;
      // A policy's clause is the chart's work, so nothing below it is a key of the values.
      const rest = object.type === CILIUM_POLICY ? [] : steps.slice(length);
      const origin = [...(origins[steps.slice(0, length).join(".")] ?? []), ...rest];
      return { ...document.locate(origin), path: origin.join(".") };
    },
  };
}

function marker(document: SourceDocument, type: string, path: Path, cause: string): Unplaced {
  const name = String(path[0] === "services" ? (path[1] ?? path[0]) : (path[0] ?? "values"));
  return { type, name, props: { cause }, locate: () => ({ ...document.locate(path), path: path.join(".") }) };
}

function additionalResources(document: SourceDocument, values: Props): Unplaced[] {
  return listOf(values.additionalResources).flatMap((item, index) => {
    const path = ["additionalResources", index];
    const template = marker(document, UNREAD, path, "is a template, and what Helm makes of it cannot be seen");
    if (typeof item === "string") return [template];
    const objects = objectsAt(document, item, path);
    const isOutside = objects.some(
      ({ type, props }) => CLUSTER_SCOPED.includes(type) || at(props, "metadata.namespace"),
    );
    const outside = marker(document, UNREAD, path, "may be outside the release's namespace, or replace what is there");
    const text = JSON.stringify(item);
    // With a fixed name, or the names that stand in for Inspect's, it could pass for one of the release's own objects.
    const mayImitate =
      Boolean(at(values, "global.fullnameOverride")) || text.includes(RELEASE_NAME) || text.includes(NAMESPACE);
    return [...objects, ...(text.includes("{{") ? [template] : []), ...(isOutside || mayImitate ? [outside] : [])];
  });
}

export function graphOfHelmValues(written: SourceDocument): Graph {
  const document = inDialect(written, "kubectl");
  const values = isRecord(document.value) ? document.value : {};
  const enabled = values.networkPolicy === null ? null : at(values, "networkPolicy.enabled");
  const rendered = [
    ...servicesOf(values).map(([name, service]) => workload(values, name, service)),
    ...claims(values),
    ...(enabled === undefined || enabled === true ? [policy(values)] : []),
  ];
  const unreadable: Path[] = [
    ...(isRecord(document.value ?? {}) ? unreadableValues(values) : [[]]),
    // The chart writes such a label twice, and which of the two counts depends on who reads it.
    ...[INSTANCE_LABEL, "app.kubernetes.io/name", "inspect/service"]
      .filter((label) => isRecord(values.labels) && field(values.labels, label) !== undefined)
      .map((label) => ["labels", label]),
  ];
  const objects = [
    ...rendered.map((object) => located(document, object)),
    ...additionalResources(document, values),
    ...unreadable.map((path) =>
      marker(document, UNREAD, path, "the chart would not render this as the plain value it expects"),
    ),
    ...listFaults(values).map(([path, cause]) => marker(document, UNREAD, path, cause)),
    ...strayValues(values).map((path) => marker(document, STRAY_VALUE, path, "means nothing to Inspect's chart")),
  ];
  return new Graph(placeIn(NAMESPACE, objects), "helm-values");
}
