export { Cilium, type CiliumArgs } from "./cilium.js";
export { GvisorNodePool, type GvisorNodePoolArgs, type GvisorRelease } from "./gvisor-node-pool.js";
export { GvisorRuntime, type GvisorRuntimeArgs } from "./gvisor-runtime.js";
export { KubernetesFleet, type KubernetesFleetArgs } from "./kubernetes-fleet.js";
export { KubernetesRun, type KubernetesRunArgs } from "./kubernetes-run.js";
export { KubernetesSandbox, type KubernetesSandboxArgs } from "./kubernetes-sandbox.js";
export { PrivateCluster, type PrivateClusterArgs } from "./private-cluster.js";
export { type NamespaceQuota, RunNamespace, type RunNamespaceArgs } from "./run-namespace.js";
