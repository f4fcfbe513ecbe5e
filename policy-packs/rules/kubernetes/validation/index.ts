/** kubectl and Helm create the rest of a file when one object is refused, so a guard counts only if it would be taken. */
import type { Graph, Props, Resource } from "../../../graph.js";
import { field, isRecord } from "../../../values.js";
import { at, isAbsent } from "../objects.js";
import * as types from "../types.js";
import * as builtIn from "./built-in.js";
import {
  anyText,
  anything,
  type Check,
  type Flaw,
  is,
  isText,
  listOf,
  type MappingLimits,
  mapOf,
  mapping,
  orComputed,
  wholeNumber,
} from "./checks.js";
import { CILIUM_POLICY_FIELDS } from "./cilium.js";
import { flawsFromNeighbours } from "./neighbours.js";
import { dnsLabel, dnsName, isLabelKey, labelKey, labelValue } from "./syntax.js";

export type { Flaw } from "./checks.js";

/** All of an object's annotations must fit in this, and `kubectl apply` copies the whole object into one. */
const MOST_ANNOTATION_BYTES = 256 * 1024;

const orEmpty =
  (check: Check): Check =>
  (value, path) =>
    value === null || value === "" ? [] : orComputed(check)(value, path);

const time = isText(
  "a time",
  (text) => /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/.test(text) && Date.parse(text) > 0,
);
const annotationKey = isText("a valid key for an annotation", (key) => isLabelKey(key.toLowerCase()));
const roleName = isText("a name", (name) => /^[^/%]+$/.test(name) && name !== "." && name !== "..");

function object(fields: Record<string, Check>, name = dnsName, limits: MappingLimits = {}): Check {
  const metadata = mapping({
    annotations: orComputed(mapOf(annotationKey, orEmpty(anyText))),
    creationTimestamp: time,
    deletionGracePeriodSeconds: anything,
    deletionTimestamp: anything,
    finalizers: anything,
    generateName: orEmpty(isText("the start of a name", (start) => name(`${start}x`, "").length === 0)),
    generation: wholeNumber(0, Number.MAX_SAFE_INTEGER),
    labels: orComputed(mapOf(labelKey, orEmpty(labelValue))),
    managedFields: listOf(is("a mapping", isRecord)),
    name: orComputed(name),
    namespace: orEmpty(dnsLabel),
    ownerReferences: anything,
    resourceVersion: anyText,
    uid: anyText,
  });
  // Pulumi's type tokens call the group with no name `core`, and the API server does not.
  const apiVersion = isText("a version of the API", (version) => !version.startsWith("core/"));
  return mapping({ apiVersion, kind: anyText, metadata, ...fields }, limits);
}

const sandboxTemplate: Check = (value, path) => {
  const policy = at(value, "spec.networkPolicy");
  return isAbsent(policy) ? [] : mapping(builtIn.PLAIN_POLICY_CLAUSES)(policy, `${path}spec.networkPolicy`);
};

const WITH_SPEC = { required: ["spec"] };

const ciliumPolicy = object(CILIUM_POLICY_FIELDS, dnsName, {
  together: ({ spec, specs }) => (isAbsent(spec) && isAbsent(specs) ? "has neither `spec` nor `specs`" : undefined),
});

const CHECKS: Readonly<Record<string, Check>> = {
  [types.NETWORK_POLICY]: object(builtIn.NETWORK_POLICY_FIELDS),
  [types.CILIUM_POLICY]: ciliumPolicy,
  [types.CLUSTER_POLICY]: ciliumPolicy,
  ...Object.fromEntries(types.SANDBOX_TEMPLATES.map((type) => [type, sandboxTemplate])),
  [types.NAMESPACE]: object(builtIn.NAMESPACE_FIELDS, dnsLabel),
  [types.QUOTA]: object(builtIn.QUOTA_FIELDS),
  [types.RUNTIME_CLASS]: object(builtIn.RUNTIME_CLASS_FIELDS, dnsName, { required: ["handler"] }),
  [types.ROLE]: object(builtIn.roleFields({ hasPaths: false }), roleName),
  [types.CLUSTER_ROLE]: object(builtIn.roleFields({ hasPaths: true }), roleName),
  [types.ADMISSION_POLICY]: object(builtIn.ADMISSION_POLICY_FIELDS, dnsName, WITH_SPEC),
  [types.ADMISSION_BINDING]: object(builtIn.ADMISSION_BINDING_FIELDS, dnsName, WITH_SPEC),
  [types.CLAIM]: object(builtIn.CLAIM_FIELDS, dnsName, WITH_SPEC),
};

/** The kinds on whose existence some rule relies. */
export const GUARD_TYPES = Object.keys(CHECKS);

const POD_SECURITY = "pod-security.kubernetes.io/";

function podSecurityFlaws(namespace: Props): Flaw[] {
  const labels = at(namespace, "metadata.labels");
  return Object.entries(isRecord(labels) ? labels : {})
    .filter(([key, value]) => key.startsWith(POD_SECURITY) && typeof value !== "symbol")
    .filter(([key, value]) => {
      const setting = `${key.slice(POD_SECURITY.length)}=${String(value)}`;
      return !/^(enforce|audit|warn)(=(privileged|baseline|restricted)|-version=(latest|v1\.(0|[1-9]\d*)))$/.test(
        setting,
      );
    })
    .map(([key]) => [`metadata.labels.${key}`, "is not a setting of Pod Security"]);
}

function findFlaws(graph: Graph, resource: Resource): Flaw[] {
  const { type } = resource;
  // Pulumi's provider keeps notes of its own, such as `__inputs`, among an object's outputs.
  const isNote = (key: string): boolean => key.startsWith("__") && resource.isFromOutputs?.(key) === true;
  const props = Object.fromEntries(Object.entries(resource.props).filter(([key]) => !isNote(key)));
  const flaws = CHECKS[type]?.(props, "") ?? [];
  if (type === types.NAMESPACE) flaws.push(...podSecurityFlaws(props));
  // Pulumi makes up a name that is left out, and creates nothing that depends on a refused object.
  if (graph.kind === "pulumi") return flaws;
  if (isAbsent(field(props.metadata, "name"))) flaws.push(["metadata.name", "is missing"]);
  if (Buffer.byteLength(JSON.stringify(props)) > MOST_ANNOTATION_BYTES - 1024)
    flaws.push(["", "is too large for `kubectl apply`"]);
  return [...flaws, ...flawsFromNeighbours(graph, resource)];
}

function analyse(graph: Graph): Map<Resource, Flaw[]> {
  return new Map(graph.ofType(...GUARD_TYPES).map((resource) => [resource, findFlaws(graph, resource)]));
}

/** Why the API server would refuse an object, or Cilium's agent drop it. */
export function flawsOf(graph: Graph, resource: Resource): Flaw[] {
  return graph.view(analyse).get(resource) ?? [];
}

/** The objects of these types that are sure to be created as they are written. */
export function accepted(graph: Graph, ...wanted: string[]): Resource[] {
  return graph.ofType(...wanted).filter((resource) => flawsOf(graph, resource).length === 0);
}
