export { DockerFleet, type DockerFleetArgs } from "./docker-fleet.js";
export { DockerHost, type DockerHostArgs } from "./docker-host.js";
export { DockerSandbox, type DockerSandboxArgs, type DockerSandboxContents } from "./docker-sandbox.js";
