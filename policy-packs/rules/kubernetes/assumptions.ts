/** What a file's verdict rests on that only the cluster, or the tool that applies the file, decides. */
import type { Graph } from "../../graph.js";
import { advice, type Observation, type Rule, whenIsolated } from "../../rule.js";
import { record, text } from "../../values.js";
import { INERT_ANNOTATION } from "./known-fields.js";
import { at, statedNamespace } from "./objects.js";
import { scopesOf } from "./scopes.js";
import { claimsOf } from "./storage.js";
import { ASSUMPTION, CLAIM, EKS_CLUSTER, HELM_RELEASE, NAMESPACE } from "./types.js";
import { GUARD_TYPES } from "./validation/index.js";
import { positionsIn } from "./validation/neighbours.js";
import { workloadsOf } from "./workloads.js";

function* aboutNamespaces(graph: Graph): Generator<Observation> {
  const fix = "Set `metadata.namespace` on every object.";
  for (const note of graph.ofType(ASSUMPTION)) yield advice(note, "", String(note.props.cause), fix);
  const loose = workloadsOf(graph).find(({ resource }) => statedNamespace(graph, resource) === undefined);
  const message = "names no namespace; this assumes that it and its policies go to one that is set aside for sandboxes";
  if (loose) yield advice(loose.resource, "metadata.namespace", message, fix);
}

function* aboutClaims(graph: Graph): Generator<Observation> {
  for (const { resource, path, spec } of claimsOf(graph)) {
    const name = text(at(spec, "storageClassName"));
    const storageClass = typeof name === "string" ? `the storage class ${name}` : "the default storage class";
    const message = `assumes that ${storageClass} makes a new, empty volume, and has no existing one to bind`;
    yield advice(resource, `${path}.storageClassName`, message, "Check the class, or use an emptyDir.");
  }
}

/** Argo CD, Flux, kustomize and kapp each skip, reorder or remove an object because of an annotation. */
function* aboutTools(graph: Graph): Generator<Observation> {
  // The rule for inert metadata rejects such an annotation on these two.
  for (const guard of graph.ofType(...GUARD_TYPES.filter((type) => type !== NAMESPACE && type !== CLAIM))) {
    for (const key of Object.keys(record(at(guard.props, "metadata.annotations")))) {
      if (INERT_ANNOTATION.test(key)) continue;
      const message = `assumes that no tool skips, delays or removes this guard on seeing ${key}, as one does a hook`;
      yield advice(guard, `metadata.annotations.${key}`, message, "Remove the annotation.");
    }
  }
}

function* aboutOrder(graph: Graph): Generator<Observation> {
  if (graph.kind !== "manifest") return;
  const positions = graph.view(positionsIn);
  for (const { guards, workloads } of scopesOf(graph)) {
    const denials = guards.filter(({ isolates }) => isolates.length > 0);
    const isBeforeAll = (position = 0): boolean =>
      denials.every(({ resource }) => position < (positions.get(resource) ?? 0));
    const early = denials.length > 0 && workloads.find(({ resource }) => isBeforeAll(positions.get(resource)));
    const message =
      "stands before its default deny; this assumes that nothing runs in it until the whole file is applied";
    if (early) yield advice(early.resource, "", message, "Put the policy first.");
  }
}

function* aboutPlugins(graph: Graph): Generator<Observation> {
  if (graph.ofType(HELM_RELEASE).length > 0) return;
  for (const cluster of graph.ofType(EKS_CLUSTER)) {
    const message =
      "assumes that a plugin which enforces network policies is installed elsewhere; EKS's default does not";
    yield advice(cluster, "", message, "Add sandfleet's Cilium component.");
  }
}

export const assumptions: Rule = {
  id: "kubernetes-assumptions",
  axis: "host",
  requirement:
    "Whatever depends on the cluster or on the tool that applies a file is named: its namespace, storage classes, hooks and order.",
  fix: "Check the assumption on the cluster.",
  appliesTo: whenIsolated,

  *check(graph) {
    for (const about of [aboutNamespaces, aboutClaims, aboutTools, aboutOrder, aboutPlugins]) yield* about(graph);
  },
};
