/** The components of the Pulumi component package. Each back end's entry point has more, and loads only its own SDK. */
export { DockerFleet } from "./components/docker/index.js";
export { Ec2Fleet } from "./components/ec2/index.js";
export { Cilium, GvisorNodePool, GvisorRuntime, KubernetesRun, PrivateCluster } from "./components/kubernetes/index.js";
export { ProxmoxFleet } from "./components/proxmox/index.js";
