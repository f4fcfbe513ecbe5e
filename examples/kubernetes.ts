/** A namespace with its guards, and three gVisor pods in it. The cluster needs Cilium and the `gvisor` RuntimeClass. */
import { KubernetesRun } from "sandfleet/kubernetes";

const run = new KubernetesRun("tasks", {
  profile: "T0.H2.N2",
  count: 3,
  quota: { cpus: 8, memory: "16g", pods: 8 },
  services: { default: { image: "python:3.12-slim", command: ["sleep", "infinity"] } },
});

export const podNames = run.podNames;
