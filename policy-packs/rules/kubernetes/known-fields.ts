/** Whatever the other rules would not understand. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isUnset, record, text } from "../../values.js";
import { unknownInputs } from "../shape.js";
import { at, findBeside, isAbsent, nameOf, namesakes, namespaceOf } from "./objects.js";
import { SHAPES } from "./shapes.js";
import {
  CLAIM,
  HELM_RELEASE,
  NAMESPACE,
  POD,
  PROVIDER,
  SANDBOX_CLAIMS,
  SANDBOX_TEMPLATES,
  SANDBOXES,
  SERVICE,
  SERVICE_ACCOUNT,
  STRAY_VALUE,
  typeOf,
  UNREAD,
  WARM_POOLS,
} from "./types.js";
import { workloadsOf } from "./workloads.js";

/** The provider sends the `apiVersion` and `kind` of the inputs, whatever the type token says. */
function isWhatItSays({ type, props }: Resource): boolean {
  const [, group = "", named = ""] = type.split(":");
  const [apiVersion, kind] = [text(props.apiVersion) ?? group, text(props.kind) ?? named] as const;
  return apiVersion !== UNKNOWN && kind !== UNKNOWN && typeOf(apiVersion, kind) === type;
}

export const knownFields: Rule = {
  id: "kubernetes-known-fields",
  axis: "host",
  requirement: "Every field of a Kubernetes or EKS resource is one that the rules judge or know to be harmless.",
  fix: "Remove the field or correct its spelling, or review it by hand and add an exception.",
  isLocal: true,
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const [type, shape] of Object.entries(SHAPES)) {
      for (const resource of graph.ofType(type)) {
        yield* unknownInputs(resource, shape);
        if (!type.startsWith("kubernetes:") || type === HELM_RELEASE) continue;
        if (!isWhatItSays(resource)) yield unproven(resource, "kind", "is not the kind that the resource's type names");
        if (namespaceOf(graph, resource) === UNKNOWN) yield unproven(resource, "metadata.namespace");
      }
    }
    for (const provider of graph.ofType(PROVIDER).filter(({ props }) => !isUnset(props.renderYamlToDirectory))) {
      yield unproven(provider, "renderYamlToDirectory", "writes files, and what becomes of them cannot be seen");
    }
  },
};

/** Providers are taken for different clusters only if they are known to be configured differently. */
function mayShareCluster(graph: Graph, one: Resource, other: Resource): boolean {
  const isDifferent = (key: string): boolean => {
    const [first, second] = [one, other].map(({ provider }) => graph.get(provider)?.props[key]);
    return typeof first === "string" && typeof second === "string" && first !== second;
  };
  return one.provider === other.provider || !["kubeconfig", "context", "cluster"].some(isDifferent);
}

const POD_SOURCES = { sandboxTemplateRef: SANDBOX_TEMPLATES, warmPoolRef: WARM_POOLS };

/** A claim or warm pool of agent-sandbox runs the pods of whatever template it names. */
function* missingTemplates(graph: Graph): Generator<Observation> {
  for (const resource of graph.ofType(...SANDBOX_CLAIMS, ...WARM_POOLS)) {
    for (const [key, [type = ""]] of Object.entries(POD_SOURCES)) {
      const name = at(resource.props, `spec.${key}.name`);
      if (isAbsent(name) || (typeof name === "string" && findBeside(graph, resource, type, name).length > 0)) continue;
      yield unproven(
        resource,
        `spec.${key}`,
        "runs pods that are defined elsewhere",
        "Put that object in the same file.",
      );
    }
  }
}

export const knownValues: Rule = {
  id: "kubernetes-known-values",
  axis: "host",
  requirement: "Every object that a file or chart would create can be seen, and is declared once.",
  fix: "Write the object out with no template, or run `helm template` and check its output.",
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const part of graph.ofType(UNREAD)) yield unproven(part, "", String(part.props.cause));
    const parents = new Set(graph.resources.map(({ parent }) => parent));
    for (const resource of graph.resources.filter(({ type }) => type.startsWith("kubernetes:"))) {
      const { isComponent, urn, type } = resource;
      if (isComponent && !parents.has(urn)) yield unproven(resource, "", "what this would create cannot be seen");
      const name = nameOf(resource);
      const [first] =
        typeof name === "string"
          ? namesakes(graph, resource, type, name).filter((other) => mayShareCluster(graph, resource, other))
          : [];
      if (first !== undefined && first !== resource) {
        yield unproven(resource, "metadata.name", "replaces an earlier object of the same name", "Rename one of them.");
      }
    }
    yield* missingTemplates(graph);
  },
};

export const chartValues: Rule = {
  id: "kubernetes-chart-values",
  axis: "host",
  requirement: "A Helm values file holds only what Inspect's chart takes, and stays within its own release.",
  fix: "Remove the key. If the file is for another chart, run `helm template` and check its output.",
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const value of graph.ofType(STRAY_VALUE)) yield unproven(value, "", String(value.props.cause));
  },
};

const ORPHANING = "pulumi.com/deletionPropagationPolicy";

/** A key with no dot or slash belongs to no controller. The others are read only by tools that cannot widen a pod. */
export const INERT_ANNOTATION = new RegExp(
  `^(${[
    "[\\w-]+$",
    "sandfleet\\.",
    "(meta\\.helm\\.sh|pulumi\\.com|kubectl\\.kubernetes\\.io|aisi\\.gov\\.uk|checksum|inspect)/",
    "(karpenter\\.sh/do-not-disrupt|cluster-autoscaler\\.kubernetes\\.io/safe-to-evict)$",
    "(deployment\\.kubernetes\\.io/revision|kubernetes\\.io/(description|limit-ranger))$",
  ].join("|")})`,
);
/** What a cluster records on a pod or claim once it exists. */
const ADDED_BY_THE_CLUSTER =
  /^(dev\.gvisor\.(internal\.seccomp|spec\.mount)\.|(pv|volume|volume\.beta)\.kubernetes\.io\/(?!storage-class$))/;
/** Labels that Cilium reserves, or that ask a webhook to add containers or credentials. */
const ACTIVE_LABEL = /:|^io\.(cilium|kubernetes)\.|inject|istio\.io\/|^azure\.workload\.identity\/|amazonaws\.com\//;

function* markings(resource: Resource, metadata: unknown, path: string): Generator<Observation> {
  const [annotations, labels] = [record(field(metadata, "annotations")), record(field(metadata, "labels"))];
  if (annotations === UNKNOWN) yield unproven(resource, `${path}.annotations`);
  if (labels === UNKNOWN) yield unproven(resource, `${path}.labels`);
  for (const [key, value] of Object.entries(annotations)) {
    if (INERT_ANNOTATION.test(key) || isAbsent(value)) continue;
    if (resource.isFromOutputs?.(path) && ADDED_BY_THE_CLUSTER.test(key)) continue;
    if (key.startsWith("container.apparmor.security.beta.kubernetes.io/") && value === "runtime/default") continue;
    const place = `${path}.annotations.${key}`;
    if (key.startsWith("dev.gvisor.")) yield exceeds(resource, place, "changes how gVisor confines the pod");
    else yield unproven(resource, place, "what a controller or runtime does on seeing this is not known");
  }
  for (const key of Object.keys(labels).filter((label) => ACTIVE_LABEL.test(label))) {
    yield unproven(resource, `${path}.labels.${key}`, "may change the pod's identity or have something added to it");
  }
}

export const inertMetadata: Rule = {
  id: "kubernetes-inert-metadata",
  axis: "host",
  requirement: "No label or annotation asks a runtime, webhook or cloud for more than the spec shows.",
  fix: "Remove it, or review it by hand and add an exception.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, metadata, metadataPath } of workloadsOf(graph)) {
      if (resource.type === POD) continue;
      yield* markings(resource, metadata, metadataPath);
      if (!isAbsent(field(at(resource.props, "metadata.annotations"), ORPHANING)))
        yield unproven(
          resource,
          `metadata.annotations.${ORPHANING}`,
          "may leave its pods running after their policies have gone",
        );
    }
    for (const resource of graph.ofType(
      POD,
      NAMESPACE,
      SERVICE,
      SERVICE_ACCOUNT,
      CLAIM,
      ...SANDBOXES,
      ...SANDBOX_CLAIMS,
    )) {
      yield* markings(resource, resource.props.metadata, "metadata");
    }
    for (const resource of graph.resources.filter(({ type }) => type.startsWith("kubernetes:"))) {
      if (isAbsent(field(record(at(resource.props, "metadata.annotations")), "helm.sh/hook"))) continue;
      yield unproven(
        resource,
        "metadata.annotations",
        "may be a Helm hook, which does not last as long as its release",
      );
    }
  },
};
