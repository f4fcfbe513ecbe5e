import { credentialIn, looksSecret } from "../../../core/secrets.js";
import { type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isRecord, items } from "../../values.js";
import { at, isAbsent } from "./objects.js";
import { CONFIG_MAP, SECRET } from "./types.js";
import { volumesOf, type Workload, workloadsOf } from "./workloads.js";

function* scan(resource: Resource, path: string, value: unknown, label = ""): Generator<Observation> {
  if (Array.isArray(value) || isRecord(value)) {
    const name = isRecord(value) && typeof value.name === "string" ? value.name : undefined;
    for (const [key, item] of Object.entries(value))
      yield* scan(resource, `${path}.${key}`, item, `${key === "value" ? name : key}=`);
  } else if (typeof value === "string") {
    const isEncoded = path.startsWith(resource.type === SECRET ? "data." : "binaryData.");
    const text = label + (isEncoded ? Buffer.from(value, "base64").toString() : value);
    const kind = credentialIn(text);
    if (kind) yield exceeds(resource, path, `holds ${kind}`);
    else if (looksSecret(text)) yield advice(resource, path, "looks like a password or key; the agent can read it");
  } else if (value === UNKNOWN && resource.type !== SECRET) {
    const isSecret = resource.secretPaths?.some((secret) => `${path}.`.startsWith(`${secret}.`));
    const message = "a secret is passed in, and whatever runs in the sandbox can read it";
    yield unproven(resource, path, isSecret ? message : undefined);
  }
}

/** The paths at which a pod is given a Secret's contents. */
function* secretReferences(workload: Workload): Generator<string> {
  const having = (list: [string, unknown][], key: string): string[] =>
    list.filter(([, item]) => !isAbsent(at(item, key))).map(([path]) => path);
  for (const [path, container] of workload.containers) {
    yield* having(items(field(container, "env"), `${path}.env`), "valueFrom.secretKeyRef");
    yield* having(items(field(container, "envFrom"), `${path}.envFrom`), "secretRef");
  }
  yield* having(volumesOf(workload), "secret");
  for (const [path, volume] of volumesOf(workload))
    yield* having(items(at(volume, "projected.sources"), `${path}.projected.sources`), "secret");
}

export const noSecrets: Rule = {
  id: "kubernetes-no-secrets",
  axis: "secrets",
  requirement: "No credential or Secret goes into a pod's environment, command or files.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      const { resource, containers } = workload;
      for (const [path, container] of containers) {
        for (const key of ["env", "command", "args", "lifecycle", "readinessProbe", "livenessProbe", "startupProbe"])
          yield* scan(resource, `${path}.${key}`, field(container, key));
        for (const [place, source] of items(field(container, "envFrom"), `${path}.envFrom`)) {
          if (!isAbsent(field(source, "configMapRef")))
            yield unproven(resource, place, "takes every variable of a ConfigMap", "List the variables under `env`.");
        }
      }
      for (const path of secretReferences(workload))
        yield exceeds(resource, path, "is given a Secret, and whatever runs in the sandbox can read it");
    }
    for (const resource of graph.ofType(CONFIG_MAP, SECRET)) {
      for (const key of ["data", "binaryData", "stringData"]) yield* scan(resource, key, resource.props[key]);
    }
  },
};
