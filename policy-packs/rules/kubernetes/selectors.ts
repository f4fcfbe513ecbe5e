/** Label selectors of either kind of network policy, in the terms of Cilium's identity labels. */
import { UNKNOWN, type Unknown } from "../../graph.js";
import { field, items, record } from "../../values.js";
import { texts } from "./objects.js";

export interface Requirement {
  key: string;
  operator: string;
  values: readonly string[];
}

/** All of its requirements must hold, so an empty one selects everything. */
export type Selector = readonly Requirement[];

export const equals = (key: string, value: string): Requirement => ({ key, operator: "In", values: [value] });

export function readSelector(value: unknown, rename = (key: string): string => key): Selector | Unknown {
  const labels = record(field(value, "matchLabels"));
  if (labels === UNKNOWN) return UNKNOWN;
  const written: unknown[] = [
    ...Object.entries(labels).map(([key, label]) => ({ key, operator: "In", values: [label] })),
    ...items(field(value, "matchExpressions"), "").map(([, expression]) => expression),
  ];
  const requirements: Requirement[] = [];
  for (const one of written) {
    const [key, operator, values] = [
      field(one, "key"),
      String(field(one, "operator")),
      texts(field(one, "values")),
    ] as const;
    if (typeof key !== "string" || values === UNKNOWN) return UNKNOWN;
    if (!(values.length > 0 ? /^(In|NotIn)$/ : /^(Exists|DoesNotExist)$/).test(operator)) return UNKNOWN;
    requirements.push({ key: rename(key), operator, values });
  }
  return requirements;
}

/** The one value that a selector allows for a label, if there is only one. */
export function pinned(selector: Selector | Unknown, label: string): string | undefined {
  if (selector === UNKNOWN) return undefined;
  return selector.find(({ key, operator, values }) => key === label && operator === "In" && values.length === 1)
    ?.values[0];
}

/** Cilium's default filter leaves these out of a pod's identity, so a selector on one does not do what it seems to. */
const NOT_IDENTITY = new RegExp(
  [
    String.raw`^io\.kubernetes(?!\.pod\.namespace$)`,
    String.raw`^(?!app\.)(\w+\.)?kubernetes\.io`,
    String.raw`beta\.kubernetes\.io`,
    String.raw`^(k8s\.io|annotation|pod-template-|controller-|etcd_node)`,
  ].join("|"),
);
/** Labels that Cilium or a controller puts on a pod, over any that its template has. */
const ADDED_LATER = /^(io\.cilium\.|job-name$|(extensions\.)?agents\.x-k8s\.io\/)/;

/** Whether a label of a pod's template is still the pod's once it runs. */
export const isKeptAsWritten = (key: string): boolean => !ADDED_LATER.test(key);

/** Whether the selector is sure to select a pod with these labels. Controllers add labels, so none is surely absent. */
export function surelySelects(selector: Selector | Unknown, labels: ReadonlyMap<string, unknown>): boolean {
  if (selector === UNKNOWN) return false;
  return selector.every(({ key, operator, values }) => {
    const label = labels.get(key);
    if (typeof label !== "string" || NOT_IDENTITY.test(key) || operator === "DoesNotExist") return false;
    return operator === "Exists" || values.includes(label) === (operator === "In");
  });
}

/** Whether the selector could select a pod with these labels. */
export function maySelect(selector: Selector | Unknown, labels: ReadonlyMap<string, unknown>): boolean {
  if (selector === UNKNOWN) return true;
  return selector.every(({ key, operator, values }) => {
    const label = labels.get(key);
    if (label === UNKNOWN || operator !== "In" || NOT_IDENTITY.test(key) || ADDED_LATER.test(key)) return true;
    return typeof label === "string" && values.includes(label);
  });
}
