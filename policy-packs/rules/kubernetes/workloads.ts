/** The pods that a graph's objects would run, whatever kind makes them. */
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, items, record, text } from "../../values.js";
import { namespaceOf } from "./objects.js";
import { INSTANCE_LABEL, POD_TEMPLATES, SANDBOX_TEMPLATES } from "./types.js";

export interface Workload {
  resource: Resource;
  namespace: string | Unknown;
  /** The pod's metadata and spec, and their paths in the resource. */
  metadata: unknown;
  metadataPath: string;
  spec: unknown;
  specPath: string;
  /** Init and ephemeral containers included. */
  containers: [path: string, container: unknown][];
  /** The sandbox that the pod's label puts it in. */
  instance: string | undefined | Unknown;
  /** A SandboxTemplate, each of whose pods is a sandbox of its own. */
  isTemplate: boolean;
}

function analyse(graph: Graph): Workload[] {
  return Object.entries(POD_TEMPLATES).flatMap(([type, steps]) =>
    graph.ofType(type).map((resource): Workload => {
      const pod = steps.reduce<unknown>(field, resource.props);
      const metadata = field(pod, "metadata");
      const spec = field(pod, "spec");
      const specPath = [...steps, "spec"].join(".");
      return {
        resource,
        namespace: namespaceOf(graph, resource),
        metadata,
        metadataPath: [...steps, "metadata"].join("."),
        spec,
        specPath,
        containers: ["containers", "initContainers", "ephemeralContainers"].flatMap((list) =>
          record(spec) === UNKNOWN && list !== "containers" ? [] : items(field(spec, list), `${specPath}.${list}`),
        ),
        instance: text(field(field(metadata, "labels"), INSTANCE_LABEL)),
        isTemplate: SANDBOX_TEMPLATES.includes(type),
      };
    }),
  );
}

export function workloadsOf(graph: Graph): Workload[] {
  return graph.view(analyse);
}

/** The security context of the pod, then that of each container. */
export function securityContexts({ spec, specPath, containers }: Workload): [path: string, context: unknown][] {
  const owners: [string, unknown][] = [[specPath, spec], ...containers];
  return owners.map(([path, owner]) => [`${path}.securityContext`, field(owner, "securityContext")]);
}

export function volumesOf({ spec, specPath }: Workload): [path: string, volume: unknown][] {
  return items(field(spec, "volumes"), `${specPath}.volumes`);
}
