import { isUtf8 } from "node:buffer";
import { credentialIn } from "../../../core/secrets.js";
import { type Resource, UNKNOWN } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isRecord, items, text } from "../../values.js";
import { secretsIn } from "../guest-text.js";
import { at, findBeside, isAbsent } from "./objects.js";
import { CONFIG_MAP, SANDBOX_TEMPLATES, SECRET } from "./types.js";
import { volumesOf, type Workload, workloadsOf } from "./workloads.js";

/** Where a pod is handed text of the author's choice. Elsewhere, a value that Pulumi computes is taken for a name. */
const FREE_TEXT = /\.(env|command|args|lifecycle|(readiness|liveness|startup)Probe)(\.|$)|^(binaryData|data)(\.|$)/;
/** The shortest known format of a credential is longer than this. */
const SHORT_TEXT = 12;

function* scanUnknown(resource: Resource, path: string): Generator<Observation> {
  if (resource.type === SECRET) return;
  if (resource.secretPaths?.some((secret) => `${path}.`.startsWith(`${secret}.`)))
    yield unproven(resource, path, "a secret is passed in, and whatever runs in the sandbox can read it");
  else if (FREE_TEXT.test(path)) yield unproven(resource, path);
}

/** Keys reach a pod too, as the names of files and labels. */
function* scan(resource: Resource, path: string, value: unknown, label = ""): Generator<Observation> {
  if (Array.isArray(value) || isRecord(value)) {
    const name = isRecord(value) && typeof value.name === "string" ? value.name : undefined;
    for (const [key, item] of Object.entries(value)) {
      const kind = key.length > SHORT_TEXT ? credentialIn(key) : undefined;
      if (kind) yield exceeds(resource, path, `has ${kind} as a key`);
      yield* scan(resource, `${path}.${key}`, item, `${key === "value" ? name : key}=`);
    }
  } else if (typeof value === "string" && value.length > SHORT_TEXT) {
    const isEncoded = path.startsWith(resource.type === SECRET ? "data." : "binaryData.");
    yield* secretsIn(resource, path, label + (isEncoded ? base64Text(value) : value));
  } else if (value === UNKNOWN) yield* scanUnknown(resource, path);
}

/** Packed bytes are left encoded, since the search takes off that wrapping and the packing together. */
function base64Text(encoded: string): string {
  const bytes = Buffer.from(encoded, "base64");
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : bytes.toString("base64");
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
  requirement: "No credential or Secret goes into a pod's environment, command, files, labels or annotations.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  isLocal: true,
  appliesTo: always,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      const { resource, containers, metadata, metadataPath, spec, specPath } = workload;
      // The downward API, /etc/hosts, /etc/resolv.conf and the mount table show a pod nearly all of this.
      yield* scan(resource, metadataPath, metadata);
      yield* scan(resource, specPath, spec);
      for (const [path, container] of containers) {
        for (const [place, source] of items(field(container, "envFrom"), `${path}.envFrom`)) {
          if (!isAbsent(field(source, "configMapRef")))
            yield unproven(resource, place, "takes every variable of a ConfigMap", "List the variables under `env`.");
        }
      }
      for (const path of secretReferences(workload))
        yield exceeds(resource, path, "is given a Secret, and whatever runs in the sandbox can read it");
    }
    for (const template of graph.ofType(...SANDBOX_TEMPLATES)) {
      const path = "spec.envVarsInjectionPolicy";
      if ((text(at(template.props, path)) ?? "Disallowed") !== "Disallowed")
        yield unproven(template, path, "lets each claim add variables of its own", "Remove the setting.");
    }
    for (const resource of graph.ofType(CONFIG_MAP, SECRET)) {
      for (const key of ["data", "binaryData", "stringData"]) yield* scan(resource, key, resource.props[key]);
    }
  },
};

/** Each ConfigMap that a pod reads, as the path of the reference and the name in it. */
function* configReferences(workload: Workload): Generator<[path: string, name: unknown]> {
  const naming = (list: [string, unknown][], key: string): [string, unknown][] =>
    list.filter(([, item]) => !isAbsent(at(item, key))).map(([path, item]) => [path, at(item, `${key}.name`)]);
  for (const [path, container] of workload.containers)
    yield* naming(items(field(container, "env"), `${path}.env`), "valueFrom.configMapKeyRef");
  yield* naming(volumesOf(workload), "configMap");
  for (const [path, volume] of volumesOf(workload))
    yield* naming(items(at(volume, "projected.sources"), `${path}.projected.sources`), "configMap");
}

export const knownConfig: Rule = {
  id: "kubernetes-known-config",
  axis: "secrets",
  requirement: "Every ConfigMap that a pod reads is declared beside it, so that it can be searched for credentials.",
  fix: "Declare the ConfigMap in the same file or stack, or read it by hand and add an exception.",
  appliesTo: always,

  *check(graph) {
    for (const workload of workloadsOf(graph)) {
      const { resource } = workload;
      // Pulumi makes up the name of a ConfigMap that has none, so there only the edge shows which is meant.
      const isLinked = graph.referencedBy(resource, "spec").some((source) => source?.type === CONFIG_MAP);
      for (const [path, name] of configReferences(workload)) {
        const isDeclared =
          typeof name === "string" ? findBeside(graph, resource, CONFIG_MAP, name).length > 0 : isLinked;
        if (!isDeclared && name !== "kube-root-ca.crt")
          yield unproven(resource, path, "reads a ConfigMap that is defined elsewhere");
      }
    }
  },
};
