/** Starts a run's VMs, once their firewall is in force. */
import { setTimeout as sleep } from "node:timers/promises";
import { PROXMOX_LABELS } from "../../../core/backends/proxmox/labels.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError } from "../../../core/errors.js";
import { requireAccepted } from "../../../core/findings.js";
import { LABELS } from "../../../core/ownership.js";
import { poll } from "../../system/poll.js";
import { Guest } from "./agent.js";
import type { Api } from "./api.js";
import { judgeVms } from "./boundary.js";
import { GATEWAY_LISTENS, installKeys, installTrust } from "./gateway.js";
import { isGateway, type LiveVm, labelledVms } from "./inventory.js";

/** pve-firewall looks for changes every ten seconds, and the API cannot say when it has. */
export const FIREWALL_REFRESH_MS = 12_000;
const BOOT_SECONDS = 600;
/** Each question starts processes in a guest that is busy booting. */
const BOOT_PACE = { firstPauseMs: 200, longestPauseMs: 4000 };

const CLOUD_INIT_IS_DONE = "! command -v cloud-init >/dev/null || [ -e /run/cloud-init/result.json ]";
const HAS_RESOLVER = "grep -q '^nameserver' /etc/resolv.conf";

/**
 * At each boot, Proxmox's own user data has cloud-init write /etc/hosts anew from a template, so that gets the lines too.
 * A restored disk has the same names at other addresses, and those lines go.
 */
const ADD_HOSTS = `: >>/etc/hosts
base64 -d | while IFS= read -r line; do
  for file in /etc/hosts /etc/cloud/templates/hosts.*.tmpl; do
    if [ ! -f "$file" ] || grep -qxF -- "$line" "$file"; then continue; fi
    others=$(while IFS= read -r old || [ -n "$old" ]; do [ "\${old#* }" = "\${line#* }" ] || printf '%s\\n' "$old"; done <"$file")
    printf '%s\\n' \${others:+"$others"} "$line" >"$file"
  done
done`;

/** Waits for the agent and for cloud-init, which rewrites /etc/hosts, and then names the VM's peers there. */
export async function settle(api: Api, vm: LiveVm, signal?: AbortSignal): Promise<void> {
  const guest = new Guest(api, vm.path, BOOT_SECONDS);
  const holds = async (condition: string): Promise<boolean> =>
    (await guest.step(`if ${condition}; then printf yes; fi`, undefined, signal)) === "yes";
  const notReady = (cause: string, fix: string): InfrastructureError =>
    new InfrastructureError({
      message: `${vm.labels[LABELS.service]} (VM ${vm.id}) did not become ready: ${cause}`,
      fix,
    });

  const isReady = await poll({ ...BOOT_PACE, seconds: BOOT_SECONDS, signal }, async () => {
    return (await holds(isGateway(vm) ? GATEWAY_LISTENS : CLOUD_INIT_IS_DONE)) || undefined;
  });
  if (!isReady) {
    const fix = "Check that the template starts cloud-init; a gateway's must have or reach dnsmasq-base and haproxy.";
    throw notReady("cloud-init or the gateway did not finish", fix);
  }
  // Without a resolver the proxy listens all the same, and refuses every name.
  if (isGateway(vm) && !(await holds(HAS_RESOLVER))) {
    const fix = "Install resolvconf or systemd-resolved in the gateway's template, so that cloud-init can set one.";
    throw notReady("its /etc/resolv.conf names no resolver", fix);
  }
  const hosts = vm.labels[PROXMOX_LABELS.hosts];
  if (hosts) await guest.step(ADD_HOSTS, Buffer.from(`${hosts}\n`), signal);
}

async function startAll(api: Api, environment: Environment, vms: LiveVm[], signal?: AbortSignal): Promise<void> {
  const start = async (vm: LiveVm): Promise<void> => {
    if (!vm.isRunning) await api.task("POST", `${vm.path}/status/start`);
    if (isGateway(vm)) await installKeys(new Guest(api, vm.path, BOOT_SECONDS), environment);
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
    await startAll(api, environment, gateways, signal);
    vms = await labelledVms(api, run);
  }
  requireAccepted(await judgeVms(api, environment, vms));
  const guests = vms.filter((vm) => !vm.isTemplate && !isGateway(vm));
  await startAll(api, environment, guests, signal);
  for (const gateway of gateways) {
    const own = guests.filter(({ labels }) => labels[LABELS.sandbox] === gateway.labels[LABELS.sandbox]);
    await trustGateway(api, environment, own, gateway);
  }
}

/** Has settled guests trust their gateway's authority, if it has one. */
export async function trustGateway(
  api: Api,
  environment: Environment,
  guests: LiveVm[],
  gateway?: LiveVm,
): Promise<void> {
  if (!gateway) return;
  const install = ({ path, labels }: LiveVm): Promise<void> =>
    installTrust(new Guest(api, path), new Guest(api, gateway.path), environment, `${labels[LABELS.service]}`);
  await Promise.all(guests.map(install));
}
