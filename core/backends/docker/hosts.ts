/** Apart from the schema, which `exec` and `verify` would otherwise wait to load. */
import type { Environment } from "../../environment/environment.js";
import type { DockerHostSettings } from "./index.js";

export function hostsOf(environment: Environment): DockerHostSettings[] {
  return environment.settings.docker?.hosts ?? [{ name: "local" }];
}
