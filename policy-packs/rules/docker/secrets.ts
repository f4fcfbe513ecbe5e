import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isRecord, isUnset } from "../../values.js";
import { secretsIn } from "../guest-text.js";
import { CONTAINER, IMAGE, UNREAD } from "./types.js";

function* scan(graph: Graph, resource: Resource, path: string, value: unknown, label = ""): Generator<Observation> {
  if (Array.isArray(value) || isRecord(value)) {
    for (const [key, item] of Object.entries(value)) {
      yield* scan(graph, resource, `${path}.${key}`, item, Array.isArray(value) ? "" : `${key}=`);
    }
  } else if (typeof value === "string") {
    yield* secretsIn(resource, path, label + value);
  } else if (value === UNKNOWN && resource.secretPaths?.some((secret) => `${path}.`.startsWith(`${secret}.`))) {
    yield unproven(resource, path, "a secret is passed in, and whatever runs in the sandbox can read it");
  } else if (value === UNKNOWN && graph.kind === "pulumi") {
    // A name or address of another Docker resource is no credential; anything else may be.
    const sources = graph.referencedBy(resource, path.split(".")[0] ?? "");
    if (sources.length === 0 || !sources.every((source) => source?.type.startsWith("docker:")))
      yield unproven(resource, path);
  }
}

export const noSecrets: Rule = {
  id: "docker-no-secrets",
  axis: "secrets",
  requirement: "No credential goes into a container's environment, command, files or image.",
  fix: "Keep the credential outside the sandbox, and revoke it if the file was shared.",
  appliesTo: always,

  *check(graph) {
    for (const container of graph.ofType(CONTAINER)) {
      for (const input of ["envs", "command", "entrypoints", "uploads", "healthcheck"]) {
        yield* scan(graph, container, input, container.props[input]);
      }
      // These are mostly names and addresses, so one that is not known yet is no sign of a secret.
      for (const input of ["hostname", "domainname", "hosts", "dnsOpts", "dnsSearches", "workingDir", "tmpfs"]) {
        const isSecret = container.secretPaths?.some((path) => path.split(".")[0] === input);
        const found = [...scan(graph, container, input, container.props[input])];
        yield* found.filter(({ verdict }) => isSecret || verdict === "exceeds");
      }
    }
    for (const file of graph.ofType(UNREAD).filter(({ props }) => props.onlyVariables)) {
      yield (file.props.isOptional ? advice : unproven)(
        file,
        "",
        `${file.props.cause}, and it may hold credentials`,
        "Commit the file, or remove the key.",
      );
    }
    for (const image of graph.ofType(IMAGE)) {
      yield* scan(graph, image, "build.buildArgs", field(image.props.build, "buildArgs"));
      yield* scan(graph, image, "build.remoteContext", field(image.props.build, "remoteContext"));
      if (!isUnset(field(image.props.build, "secrets")))
        yield unproven(image, "build.secrets", "a secret is passed to the build, which may keep it in the image");
    }
  },
};
