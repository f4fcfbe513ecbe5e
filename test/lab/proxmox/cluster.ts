import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { parse } from "yaml";
import { Client } from "../../../lab/proxmox/client.js";
import type { Fault, Fields, Sdn, Vm } from "../../../lab/proxmox/cluster.js";
import { Api } from "../../../runtime/drivers/proxmox/api.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, labFile, requireLab } from "../../support/lab.js";

export const INSPECT_PASSWORD = "a password for the lab";
export const QEMU_TEMPLATE = 9002;
export const CLOUD_INIT_TEMPLATE = 9003;
const TEMPLATES = [9000, 9001, QEMU_TEMPLATE, CLOUD_INIT_TEMPLATE];

interface State {
  validates: boolean;
  vms: Record<string, Vm>;
  volumes: Fields[];
  sdn: { pending: Sdn; running: Sdn };
  acl: Fields[];
  log: string[];
}

/** The examples' templates are containers in the simulator, so they have no kernel of their own. */
export function exampleFile(level: string, changes: object = {}, settings: object = {}) {
  const example = parse(readFileSync(join(ROOT, `stacks/examples/proxmox-${level}.yaml`), "utf8"));
  const exceptions = ["default", "target"].map((resource) => ({
    rule: "probe-kernel",
    resource,
    reason: "simulated",
    owner: "lab",
    expires: "2099-01-01",
  }));
  return environmentFile({ ...example, exceptions, ...changes, proxmox: { ...example.proxmox, ...settings } });
}

/** A simulated cluster and a sandfleet home that no other test shares. */
export async function newCluster() {
  requireLab("proxmox");
  const endpoint = await new Client().call<string>("POST", "/lab/clusters");
  const api = new Client(endpoint);
  const home = scratch();
  const env: Record<string, string> = {
    PROXMOX_VE_ENDPOINT: endpoint,
    SANDFLEET_HOME: home,
    SANDFLEET_PROXMOX_INSPECT_PASSWORD: INSPECT_PASSWORD,
  };
  const run = (args: string[], options: object = {}) => sandfleet(args, { env, ...options });
  const succeed = async (...args: string[]) => {
    const result = await run(args);
    expect(result.exitCode, `${result.stderr}\n${result.stdout}`).toBe(0);
    return result.stdout;
  };
  const state = () => api.call<State>("GET", "/lab/state");

  return {
    api,
    env,
    home,
    run,
    succeed,
    state,
    shell: (id: string, script: string, ...flags: string[]) => run(["exec", id, ...flags, "--", "sh", "-c", script]),
    fail: (...faults: Fault[]) => api.call("PUT", "/lab/faults", { faults: JSON.stringify(faults) }),
    driverApi: () => new Api({ endpoint, ca: readFileSync(labFile("ca.pem"), "utf8") }, "pve"),
    probeRounds: (id: string) =>
      readFileSync(join(home, "runs", id, "probes.jsonl"), "utf8")
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),

    /** Deploys the platform as an administrator, and goes on with the token that it made. */
    async platformUp(file: string) {
      await succeed("platform", "up", file);
      const stack = `organization/sandfleet/${parse(readFileSync(file, "utf8")).name}-platform`;
      const options = { env: { PULUMI_BACKEND_URL: `file://${home}/state` } };
      env.PROXMOX_VE_API_TOKEN = (
        await execa("pulumi", ["stack", "output", "apiToken", "--show-secrets", "--stack", stack], options)
      ).stdout;
    },

    async leftovers() {
      const { vms, sdn, volumes, acl } = await state();
      return [
        ...Object.keys(vms).filter((id) => !TEMPLATES.includes(Number(id))),
        ...[sdn.pending, sdn.running].flatMap(({ zones, vnets, subnets }) =>
          [zones, vnets, subnets].flatMap(Object.keys),
        ),
        ...volumes.filter(({ content }) => content !== "backup").map(({ volid }) => volid),
        ...acl.map(({ path }) => `${path}`).filter((path) => path.startsWith("/sdn/zones/sf")),
      ];
    },
  };
}

export type TestCluster = Awaited<ReturnType<typeof newCluster>>;
