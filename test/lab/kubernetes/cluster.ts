import { join } from "node:path";
import { execa } from "execa";
import { sandfleet } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";

requireLab("kubernetes");

export const SMALL = { image: "sandfleet-lab:debian", command: ["sleep", "infinity"], memory: "256m" };

export async function kubectl(...args: string[]) {
  return (await execa("kubectl", args)).stdout;
}

/** The cluster-wide objects whose names start with `name`. Everything else of a run is in its namespace. */
export async function leftovers(name: string) {
  const kinds =
    "namespaces,validatingadmissionpolicies,validatingadmissionpolicybindings,ciliumclusterwidenetworkpolicies";
  return (await kubectl("get", kinds, "--output=name")).split("\n").filter((line) => line.includes(`/${name}`));
}

export const NETWORK_PROBES = [
  "outside",
  "dns",
  "metadata",
  "private",
  "host",
  "neighbour",
  "unlisted-name",
  "wrong-address",
];

/** Nothing enforces network policy in the lab, and only a namespace with "gvisor" in its name has gVisor. */
export function labExceptions(services = ["default"], probes = [...NETWORK_PROBES, "kernel"]) {
  const rest = { reason: "the lab has no Cilium", owner: "lab", expires: "2999-01-01" };
  return services.flatMap((resource) => probes.map((probe) => ({ rule: `probe-${probe}`, resource, ...rest })));
}

export async function verify(run: string): Promise<{ probe: string; status: string; detail: string }[]> {
  return JSON.parse((await sandfleet(["verify", run, "--format", "json"])).stdout).results;
}

/** The folder of the chart that Inspect's provider installs. */
export async function inspectChart() {
  const locate = "import importlib.util as u; print(u.find_spec('k8s_sandbox').submodule_search_locations[0])";
  return join((await execa("python", ["-c", locate])).stdout, "resources/helm/agent-env");
}
