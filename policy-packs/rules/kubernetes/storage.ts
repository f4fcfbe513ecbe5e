import { posix } from "node:path";
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { exceeds, type Observation, type Rule, unproven, whenIsolated } from "../../rule.js";
import { field, items, record, text } from "../../values.js";
import { at, findBeside, isAbsent } from "./objects.js";
import { CLAIM, SANDBOX_TEMPLATES, SANDBOXES } from "./types.js";
import { volumesOf, type Workload, workloadsOf } from "./workloads.js";

/** The identity and secrets rules judge what `projected` and `secret` hold. */
const OWN_STORAGE = ["name", "emptyDir", "configMap", "downwardAPI", "projected", "secret", "persistentVolumeClaim"];

function* claimFaults(graph: Graph, workload: Workload, users: Map<unknown, Workload>): Generator<Observation> {
  const { resource, instance } = workload;
  for (const [path, volume] of volumesOf(workload)) {
    if (isAbsent(field(volume, "persistentVolumeClaim"))) continue;
    const name = text(at(volume, "persistentVolumeClaim.claimName"));
    const [claim] = typeof name === "string" ? findBeside(graph, resource, CLAIM, name) : [];
    if (!claim) yield unproven(resource, path, "mounts a claim that is defined elsewhere");
    else if (workload.isTemplate) yield exceeds(resource, path, "is shared by every sandbox of the template");
    else if (!users.has(claim)) users.set(claim, workload);
    else if (users.get(claim)?.instance !== instance) yield exceeds(resource, path, "is shared with another sandbox");
  }
}

export interface Claim {
  resource: Resource;
  /** The path of the claim's spec. */
  path: string;
  spec: unknown;
}

/** Claims that are objects, and those that agent-sandbox's controller makes for each sandbox. */
export function claimsOf(graph: Graph): Claim[] {
  const objects = graph.ofType(CLAIM).map((resource) => ({ resource, path: "spec", spec: resource.props.spec }));
  const templates = graph.ofType(...SANDBOXES, ...SANDBOX_TEMPLATES).flatMap((resource) =>
    items(at(resource.props, "spec.volumeClaimTemplates"), "spec.volumeClaimTemplates").map(([path, template]) => ({
      resource,
      path: `${path}.spec`,
      spec: field(template, "spec"),
    })),
  );
  return [...objects, ...templates];
}

export const noHostMounts: Rule = {
  id: "kubernetes-no-host-mounts",
  axis: "host",
  requirement: "A pod mounts only storage of its own sandbox: nothing of the node, the network or another claim.",
  fix: "Use an emptyDir, or a new claim that is declared beside the pod.",
  appliesTo: whenIsolated,

  *check(graph) {
    const users = new Map<unknown, Workload>();
    for (const workload of workloadsOf(graph)) {
      const { resource, containers } = workload;
      for (const [path, volume] of volumesOf(workload)) {
        const sources = record(volume);
        if (sources === UNKNOWN) yield unproven(resource, path);
        for (const [kind] of Object.entries(sources).filter(
          ([key, one]) => !OWN_STORAGE.includes(key) && !isAbsent(one),
        )) {
          if (kind === "hostPath") yield exceeds(resource, `${path}.${kind}`, "mounts a path of the node");
          else yield unproven(resource, `${path}.${kind}`, "mounts storage that may lead out of the sandbox");
        }
      }
      yield* claimFaults(graph, workload, users);
      for (const [owner, container] of containers) {
        for (const [path, mount] of items(field(container, "volumeMounts"), `${owner}.volumeMounts`)) {
          if ((text(field(mount, "mountPropagation")) ?? "None") !== "None")
            yield exceeds(resource, `${path}.mountPropagation`, "shares mounts with the node");
        }
      }
    }
    for (const { resource, path, spec } of claimsOf(graph)) {
      for (const key of ["volumeName", "selector", "dataSource", "dataSourceRef"]) {
        // A claim that has been provisioned has its volume's name.
        if (key === "volumeName" && resource.isFromOutputs?.(path)) continue;
        // Even an empty selector keeps a claim from being provisioned.
        if ((field(spec, key) ?? "") !== "")
          yield unproven(resource, `${path}.${key}`, "binds to data that is defined elsewhere");
      }
      const storageClass = field(spec, "storageClassName");
      if (storageClass === "" || storageClass === UNKNOWN)
        yield unproven(resource, `${path}.storageClassName`, "binds to a volume that is defined elsewhere");
    }
  },
};

const NODE_CONTROL =
  /^\/((var\/)?run(\/(containerd|crio|cilium|k3s)(\/.*)?)?|var(\/lib(\/kubelet.*)?)?|proc|etc)?$|\.sock$/;

export const noRuntimeSocket: Rule = {
  id: "kubernetes-no-runtime-socket",
  axis: "host",
  requirement: "No pod mounts a socket or folder through which it could take over its node.",
  fix: "Remove the volume.",
  isLocal: true,
  undermines: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      for (const [path, volume] of volumesOf(workload)) {
        const source = text(at(volume, "hostPath.path"));
        if (source === UNKNOWN) yield unproven(workload.resource, path);
        else if (source !== undefined && NODE_CONTROL.test(posix.resolve("/", source)))
          yield exceeds(workload.resource, `${path}.hostPath`, "gives the pod control of its node");
      }
    }
  },
};
