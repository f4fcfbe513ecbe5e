/** What a pod can make of a service. */
import type { Fault } from "../../environment/validate.js";
import { networksOf, type Service } from "../../service.js";
import { type Honours, unhonouredKeys } from "../honours.js";

const HONOURED: Honours["keys"] = [
  "image",
  "command",
  "entrypoint",
  "environment",
  "secretVariables",
  "user",
  "workingDir",
  "cpus",
  "memory",
  "shmSize",
  "healthcheck",
  "volumes",
  "networks",
  "extraHosts",
  "labels",
  "readOnly",
  "tty",
  "stdinOpen",
  "restart",
  "capAdd",
  "capDrop",
  "networkMode",
  "init",
  "hostname",
];
const FIXES: Readonly<Record<string, string>> = {
  build: "Build and push the image, and name it in `image`.",
  pids: "Remove it. The node pool limits every pod alike (`kubernetes.eks.podPids`).",
  disk: "Use `kubernetes.disk`, which limits every container.",
  dependsOn: "Remove it, and have the service wait for the other; pods start together.",
  aliases: "Remove it, and use the service's own name.",
};
const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/;

function refusal(key: string): Omit<Fault, "path"> {
  return { message: "cannot be honoured on Kubernetes", fix: FIXES[key] ?? "Remove it, or use another back end." };
}

/** Keys of the services that a pod cannot honour. */
export function* serviceFaults(services: Record<string, Service>): Generator<Fault> {
  yield* unhonouredKeys(services, { keys: HONOURED, refusal });
  const volumeOwners = new Map<string, string>();
  for (const [name, service] of Object.entries(services)) {
    const fault = (key: string, message: string, fix: string): Fault => ({
      path: ["services", name, key],
      message,
      fix,
    });
    if (!DNS_LABEL.test(name)) {
      yield {
        path: ["services", name],
        message: "is not a DNS label",
        fix: "Use up to 40 lower-case letters, digits and hyphens.",
      };
    }
    if (service.init)
      yield fault("init", "cannot be honoured: a pod has no init process", "Remove it, or put one in the image.");
    if ((service.hostname ?? name) !== name)
      yield fault("hostname", "is always the service's name", "Rename the service.");
    if ((service.networkMode ?? "none") !== "none")
      yield fault("networkMode", "can only be `none` on Kubernetes", "Remove it.");
    if (!/^\d+(:\d+)?$/.test(service.user ?? "0"))
      yield fault("user", "is a name, and a pod takes only numbers", "Write UID or UID:GID.");
    if (!/^(no|always|unless-stopped|on-failure)$/.test(service.restart ?? "no"))
      yield fault("restart", "cannot be honoured on Kubernetes", "Write no, always or on-failure, with no count.");
    for (const key of ["command", "entrypoint"] as const) {
      if (service[key]?.length === 0)
        yield fault(key, "is empty, which a pod reads as the image's own", "Give it a word.");
    }
    if (!networksOf(service).every((network) => DNS_LABEL.test(network)))
      yield fault(
        "networks",
        "has a name that is not a DNS label",
        "Use up to 40 lower-case letters, digits and hyphens.",
      );
    for (const [key, value] of Object.entries(service.labels ?? {})) {
      if (
        !/^(?!sandfleet\.)[a-z\d]([\w.-]{0,61}[a-z\d])?$/i.test(key) ||
        !/^([a-z\d]([\w.-]{0,61}[a-z\d])?)?$/i.test(value)
      )
        yield fault(
          "labels",
          `has "${key}", which is reserved or not a valid label`,
          "Use short, plain keys and values.",
        );
    }
    for (const { type, source, options } of service.volumes ?? []) {
      if (type === "volume" && source !== undefined && (volumeOwners.get(source) ?? name) !== name)
        yield fault("volumes", `shares "${source}" with another service, which pods cannot do`, "Give each its own.");
      if (type === "volume" && source !== undefined) volumeOwners.set(source, name);
      if (type === "bind")
        yield fault("volumes", "mounts a path of the host", "Put the files in the image, or use `sandfleet cp`.");
      if (!/^(size=\d+[kmg]?)?$/i.test(options ?? ""))
        yield fault("volumes", "has a tmpfs option other than a size", "Remove it.");
    }
  }
}
