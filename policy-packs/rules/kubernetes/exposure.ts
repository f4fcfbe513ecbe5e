/** Ways in and out that no network policy sees. */
import { type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, mustBeOff, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, isUnset, items, record, text } from "../../values.js";
import { at } from "./objects.js";
import { INSTANCE_LABEL, SERVICE } from "./types.js";
import { workloadsOf } from "./workloads.js";

const HANDLERS = ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];
const NETWORK_ANNOTATION = /cni|cilium|vpc\.amazonaws\.com|^networking\.gke\.io/;

export const podNetwork: Rule = {
  id: "kubernetes-pod-network",
  axis: "network",
  requirement: "A pod has only its own interface, opens no port on its node, and has the kubelet call no other host.",
  fix: "Remove the setting.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const { resource, spec, specPath, containers, metadata, metadataPath } of workloadsOf(graph)) {
      const way = "pod → the node's network, where no policy applies → internet";
      yield* mustBeOff(resource, `${specPath}.hostNetwork`, field(spec, "hostNetwork"), way);
      for (const key of Object.keys(record(field(metadata, "annotations"))).filter((one) =>
        NETWORK_ANNOTATION.test(one),
      ))
        yield unproven(resource, `${metadataPath}.annotations.${key}`, "changes how the pod is connected");
      for (const [owner, container] of containers) {
        for (const [path, port] of items(field(container, "ports"), `${owner}.ports`)) {
          if (!isUnset(field(port, "hostPort")))
            yield exceeds(resource, `${path}.hostPort`, "a port of the node → pod");
        }
        for (const key of HANDLERS.flatMap((handler) => [`${handler}.httpGet.host`, `${handler}.tcpSocket.host`])) {
          if (!isUnset(at(container, key)))
            yield exceeds(resource, `${owner}.${key}`, "kubelet → another host, from the node");
        }
      }
    }
  },
};

function* serviceFaults(service: Resource, hasSandboxes: boolean): Generator<Observation> {
  const { spec } = service.props;
  const type = text(field(spec, "type")) ?? "ClusterIP";
  if (type === UNKNOWN) yield unproven(service, "spec.type");
  else if (type === "ExternalName") yield exceeds(service, "spec.type", "pod → cluster DNS → an outside name");
  else if (type !== "ClusterIP") yield exceeds(service, "spec.type", `outside → ${type} → pod`);
  else if (isUnset(field(spec, "selector")))
    yield unproven(service, "spec.selector", "leads to addresses defined elsewhere");
  else if (hasSandboxes && typeof field(field(spec, "selector"), INSTANCE_LABEL) !== "string")
    yield exceeds(service, "spec.selector", "may select the pods of several sandboxes");
  for (const key of ["externalIPs", "externalName"]) {
    if (!isUnset(field(spec, key))) yield exceeds(service, `spec.${key}`, "stands for an outside address");
  }
}

export const internalServices: Rule = {
  id: "kubernetes-internal-service",
  axis: "network",
  requirement: "A Service leads only to the pods of one sandbox, from within the cluster.",
  fix: `Use a headless Service that selects by \`${INSTANCE_LABEL}\`.`,
  appliesTo: whenIsolated,

  *check(graph) {
    const hasSandboxes = workloadsOf(graph).some(({ instance }) => instance !== undefined);
    for (const service of graph.ofType(SERVICE)) yield* serviceFaults(service, hasSandboxes);
  },
};
