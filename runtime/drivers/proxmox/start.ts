/** Starts a run's VMs, once their firewall is in force. */
import { setTimeout as sleep } from "node:timers/promises";
import { PROXMOX_LABELS } from "../../../core/backends/proxmox/labels.js";
import type { Environment } from "../../../core/environment/environment.js";
import { causeOf, InfrastructureError } from "../../../core/errors.js";
import { requireAccepted } from "../../../core/findings.js";
import { LABELS } from "../../../core/ownership.js";
import { poll } from "../../system/poll.js";
import { Guest } from "./agent.js";
import { API_PACE, type Api, ApiError } from "./api.js";
import { judgeVms } from "./boundary.js";
import { isGateway, type LiveVm, labelledVms } from "./inventory.js";

/** pve-firewall looks for changes every ten seconds, and the API cannot say when it has. */
export const FIREWALL_REFRESH_MS = 12_000;
const BOOT_SECONDS = 600;

const CLOUD_INIT_IS_DONE = "! command -v cloud-init >/dev/null || [ -e /run/cloud-init/result.json ]";
/** Ports 53 and 443, as the kernel lists them. */
const GATEWAY_LISTENS =
  "grep -q ':0035 00000000:0000 0A' /proc/net/tcp && grep -q ':01BB 00000000:0000 0A' /proc/net/tcp";
const ADD_HOSTS = `base64 -d | while IFS= read -r line; do grep -qxF -- "$line" /etc/hosts || echo "$line" >>/etc/hosts; done`;

/** Waits for the agent and for cloud-init, which rewrites /etc/hosts, and then names the VM's peers there. */
export async function settle(api: Api, vm: LiveVm, signal?: AbortSignal): Promise<void> {
  const guest = new Guest(api, vm.path);
  const condition = isGateway(vm) ? GATEWAY_LISTENS : CLOUD_INIT_IS_DONE;
  let obstacle = "cloud-init or the gateway did not finish";
  const outcome = await poll({ ...API_PACE, seconds: BOOT_SECONDS, signal }, async () => {
    try {
      return (await guest.step(`if ${condition}; then printf ready; fi`, undefined, signal)) || undefined;
    } catch (error) {
      if (!(error instanceof ApiError) || error.status < 500) throw error;
      obstacle = causeOf(error);
      return (await api.get(`${vm.path}/status/current`)).status === "running" ? undefined : "stopped";
    }
  });
  if (outcome !== "ready") {
    throw new InfrastructureError({
      message: `${vm.labels[LABELS.service]} (VM ${vm.id}) did not become ready: ${obstacle}`,
      fix: "Check that the template starts qemu-guest-agent and cloud-init; a gateway's must have or reach dnsmasq-base and haproxy.",
    });
  }
  const hosts = vm.labels[PROXMOX_LABELS.hosts];
  if (hosts) await guest.step(ADD_HOSTS, Buffer.from(`${hosts}\n`), signal);
}

async function startAll(api: Api, vms: LiveVm[], signal?: AbortSignal): Promise<void> {
  const start = async (vm: LiveVm): Promise<void> => {
    if (!vm.isRunning) await api.task("POST", `${vm.path}/status/start`);
    await settle(api, vm, signal);
  };
  // A start that is still under way would lock its VM against the snapshot that follows a failure.
  for (const result of await Promise.allSettled(vms.map(start))) if (result.status === "rejected") throw result.reason;
}

export async function startRun(api: Api, environment: Environment, run: string, signal?: AbortSignal): Promise<void> {
  await sleep(FIREWALL_REFRESH_MS, undefined, { signal });
  let vms = await labelledVms(api, run);
  const gateways = vms.filter(isGateway);
  if (gateways.length > 0) {
    requireAccepted(await judgeVms(api, environment, vms, { isBeforeBoot: true }));
    await startAll(api, gateways, signal);
    vms = await labelledVms(api, run);
  }
  requireAccepted(await judgeVms(api, environment, vms));
  await startAll(
    api,
    vms.filter((vm) => !vm.isTemplate && !isGateway(vm)),
    signal,
  );
}
