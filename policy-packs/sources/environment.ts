import { ceilingOf } from "../../core/ceiling.js";
import type { LoadedEnvironment } from "../../core/environment/environment.js";
import { partName } from "../../core/exceptions.js";
import type { Finding } from "../../core/findings.js";
import { Graph, type Resource } from "../graph.js";
import { judge } from "../judge.js";
import { type ResourceState, resourceOf } from "./pulumi.js";

/** The key of a service that gives a provider input, where their names differ. */
const SERVICE_KEYS: Readonly<Record<string, string>> = {
  capabilities: "capAdd",
  deviceRequests: "gpus",
  entrypoints: "entrypoint",
  envs: "environment",
  hosts: "extraHosts",
  ipcMode: "ipc",
  mounts: "volumes",
  networksAdvanced: "networks",
  pidMode: "pid",
  securityOpts: "securityOpt",
};

export function serviceKeyOf(inputPath: string): string {
  const [input = ""] = inputPath.split(".");
  return SERVICE_KEYS[input] ?? input;
}

/** The resources of an environment, named and located as its author wrote them. */
export function graphOfEnvironment(loaded: LoadedEnvironment, states: readonly ResourceState[]): Graph {
  const { environment, locate } = loaded;
  const locator = (name: string): Resource["locate"] => {
    if (!Object.hasOwn(environment.services, name)) return () => locate([environment.backend ?? "profile"]);
    return (path) => {
      const key = serviceKeyOf(path);
      return { ...locate(["services", name, key]), path: key };
    };
  };
  return new Graph(
    states.map(resourceOf).map((resource) => {
      const name = partName(resource.name);
      return { ...resource, name, locate: locator(name) };
    }),
  );
}

/** Judges an environment's resources against its own ceiling. What `count` sandboxes repeat is said once. */
export function judgeEnvironment(loaded: LoadedEnvironment, states: readonly ResourceState[]): Finding[] {
  const { environment, locate } = loaded;
  const findings = judge(graphOfEnvironment(loaded, states), ceilingOf(environment)).map((finding) =>
    finding.exception && finding.file === undefined
      ? { ...finding, ...locate(["exceptions", environment.exceptions.indexOf(finding.exception)]) }
      : finding,
  );
  return [...new Map(findings.map((finding) => [JSON.stringify(finding), finding])).values()];
}
