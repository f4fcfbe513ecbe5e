/** Finds VMs and vnets by their labels, and removes them. */

import { isIPv4 } from "node:net";
import { offsetIn } from "../../../core/addresses.js";
import {
  addressOfVm,
  FIRST_VM_ID,
  SUBNET_PREFIX,
  vmOfSnippet,
  vnetIdOf,
  zoneIdOf,
} from "../../../core/backends/proxmox/ids.js";
import {
  type Labels,
  labelsOfVm,
  labelsOfVnet,
  PROXMOX_LABELS,
  VM_TAG,
} from "../../../core/backends/proxmox/labels.js";
import { LABELS, readOwnership } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { groupSandboxes, type Member, runsOf } from "../shared/labelled.js";
import { type Api, ApiError, type Fields, unlessGone } from "./api.js";
import { settingsIn } from "./vm-config.js";

export interface LiveVm {
  id: number;
  node: string;
  path: string;
  config: Fields;
  labels: Labels;
  isRunning: boolean;
  isTemplate: boolean;
  uptime: number;
}

export const vmPath = ({ id, host }: Pick<LiveService, "id" | "host">): string => `/nodes/${host}/qemu/${id}`;

export function nicsOf({ config }: LiveVm): { slot: number; bridge?: string; address?: string }[] {
  return Object.keys(config).flatMap((key) => {
    const slot = /^net(\d+)$/.exec(key)?.[1];
    if (slot === undefined) return [];
    const address = settingsIn(config[`ipconfig${slot}`]).ip?.split("/")[0];
    return [{ slot: Number(slot), bridge: settingsIn(config[key]).bridge, address }];
  });
}

export function shareVnet(one: LiveVm, other: LiveVm): boolean {
  return nicsOf(one).some(({ bridge }) => nicsOf(other).some((nic) => nic.bridge === bridge));
}

export const isGateway = ({ labels }: LiveVm): boolean => labels[LABELS.service] === GATEWAY_SERVICE;

/** The VMs of every run, or of one. A new clone has no tags yet, but it has an id of ours or its template's tags. */
export async function labelledVms(api: Api, run?: string): Promise<LiveVm[]> {
  const candidates = (await api.list("/cluster/resources", { type: "vm" })).filter(
    ({ type, vmid, tags }) =>
      type === "qemu" && (Number(vmid) >= FIRST_VM_ID || `${tags}`.split(/[;,]/).includes(VM_TAG)),
  );
  const read = async ({ vmid, node }: Fields): Promise<LiveVm[]> => {
    const path = `/nodes/${node}/qemu/${vmid}`;
    const config = await api.get(`${path}/config`, { current: 1 });
    const labels = labelsOfVm(config.description);
    const isOfAnotherRun = run !== undefined && labels[LABELS.run] !== run;
    if (!readOwnership(labels, new Date()) || isOfAnotherRun) return [];
    // The cluster's list is up to ten seconds old.
    const { status, uptime = 0 } = await api.get(`${path}/status/current`);
    const state = {
      isRunning: status === "running",
      isTemplate: Boolean(Number(config.template)),
      uptime: Number(uptime),
    };
    return [{ id: Number(vmid), node: `${node}`, path, config, labels, ...state }];
  };
  // A VM that goes away meanwhile leaves its pool, and with that the token's sight.
  const unlessRemoved = async (error: unknown, { vmid }: Fields): Promise<LiveVm[]> => {
    if (!(error instanceof ApiError) || error.status !== 403) return unlessGone(error) ?? [];
    if ((await api.list("/cluster/resources", { type: "vm" })).some((vm) => vm.vmid === vmid)) throw error;
    return [];
  };
  const vms = await Promise.all(candidates.map((vm) => read(vm).catch((error) => unlessRemoved(error, vm))));
  return vms.flat().sort((a, b) => a.id - b.id);
}

export function serviceOf({ id, node, labels, isRunning }: LiveVm): LiveService {
  return {
    name: labels[LABELS.service] ?? `${id}`,
    id: `${id}`,
    host: node,
    isRunning,
    image: labels[LABELS.image] ?? "",
  };
}

/** A service has the same place in each of its subnets, which follows the order of the environment file. */
function placeInSubnet(vm: LiveVm): number {
  const address = nicsOf(vm)[0]?.address ?? "";
  return isIPv4(address) ? offsetIn(`${address}/${SUBNET_PREFIX}`, address) : 0;
}

/** A harness's samples stand on the templates' vnets, and share that gateway. */
export function sandboxesOf(vms: LiveVm[]): Sandbox[] {
  const guests = vms.filter((vm) => !vm.isTemplate && !isGateway(vm));
  const gateways = vms.filter(isGateway);
  const nameOf = ({ labels }: LiveVm): string =>
    `${labels[LABELS.sandbox]}${labels[PROXMOX_LABELS.template] ? "-unadopted" : ""}`;
  const members = guests
    .sort((a, b) => placeInSubnet(a) - placeInSubnet(b))
    .flatMap((vm): Member[] => {
      const sandbox = nameOf(vm);
      const gateway = gateways.find((candidate) => shareVnet(vm, candidate));
      const own = { sandbox, service: serviceOf(vm) };
      return gateway ? [own, { sandbox, service: serviceOf(gateway), isGateway: true }] : [own];
    });
  return groupSandboxes(members);
}

export async function listRuns(api: Api): Promise<LabelledRun[]> {
  const [vms, vnets] = await Promise.all([labelledVms(api), api.list("/cluster/sdn/vnets")]);
  // A clone keeps its template's creation time, so a VM is dated by its start. Each clone does get a new UUID.
  const machines = vms.map(({ labels, config, isRunning, uptime }) => ({
    labels,
    created: isRunning ? new Date(Date.now() - uptime * 1000) : undefined,
    uniqueId: settingsIn(config.smbios1).uuid,
  }));
  // A vnet's alias has fewer labels, so it speaks only for a run that has no VM.
  const withVms = new Set(vms.map(({ labels }) => labels[LABELS.run]));
  const networks = vnets.map(({ alias }) => ({ labels: labelsOfVnet(alias) }));
  return runsOf([...machines, ...networks.filter(({ labels }) => !withVms.has(labels[LABELS.run]))]);
}

/** Proxmox applies this to a running VM at once, and the guest cannot undo it. */
export async function disconnectVm(api: Api, path: string): Promise<void> {
  const nics = Object.entries(await api.get(`${path}/config`)).filter(([key]) => /^net\d+$/.test(key));
  const changes = nics.map(([key, nic]) => [key, `${`${nic}`.replace(/,link_down=[^,]*/, "")},link_down=1`]);
  await api.call("PUT", `${path}/config`, Object.fromEntries(changes));
}

/** With no shutdown, in which the workload could tidy its traces away. */
export async function stopVm(api: Api, path: string): Promise<void> {
  if ((await api.get(`${path}/status/current`)).status !== "stopped") await api.task("POST", `${path}/status/stop`);
}

export async function removeVms(api: Api, vms: LiveVm[]): Promise<void> {
  const remove = async ({ path }: LiveVm): Promise<void> => {
    await stopVm(api, path);
    await api.task("DELETE", path, { purge: 1, "destroy-unreferenced-disks": 1 });
  };
  // A template cannot go while it has linked clones.
  for (const isTemplate of [false, true]) {
    await Promise.all(vms.filter((vm) => vm.isTemplate === isTemplate).map((vm) => remove(vm).catch(unlessGone)));
  }
}

async function removeSnippets(api: Api, storage: string, vnets: string[]): Promise<void> {
  const base = `/nodes/${api.node}/storage/${storage}/content`;
  for (const { volid } of (await api.list(base, { content: "snippets" }).catch(unlessGone)) ?? []) {
    const vmId = vmOfSnippet(`${volid}`);
    const address = vmId === undefined ? undefined : addressOfVm(vmId);
    if (address !== undefined && vnets.includes(vnetIdOf(address)))
      await api.task("DELETE", `${base}/${encodeURIComponent(`${volid}`)}`).catch(unlessGone);
  }
}

async function removeZone(api: Api, zone: string, vnets: string[]): Promise<void> {
  for (const { path, roleid, ugid, type } of await api.list("/access/acl")) {
    if (type === "user" && `${path}`.startsWith(`/sdn/zones/${zone}/`))
      await api.call("PUT", "/access/acl", { path, roles: roleid, users: ugid, delete: 1 });
  }
  for (const vnet of vnets) {
    const base = `/cluster/sdn/vnets/${vnet}`;
    for (const { subnet } of (await api.list(`${base}/subnets`).catch(unlessGone)) ?? []) {
      await api.call("DELETE", `${base}/subnets/${subnet}`).catch(unlessGone);
    }
    await api.call("DELETE", base).catch(unlessGone);
  }
  await api.call("DELETE", `/cluster/sdn/zones/${zone}`).catch(unlessGone);
  await api.task("PUT", "/cluster/sdn");
}

export async function sweep(api: Api, run: string, snippetStorage: string): Promise<string[]> {
  const vms = await labelledVms(api, run);
  await removeVms(api, vms);

  const zone = zoneIdOf(run);
  const zones = (
    await Promise.all([api.list("/cluster/sdn/zones"), api.list("/cluster/sdn/zones", { running: 1 })])
  ).flat();
  const inZone = (await api.list("/cluster/sdn/vnets")).filter((vnet) => vnet.zone === zone);
  const isOurs =
    zones.some((entry) => entry.zone === zone) && inZone.every(({ alias }) => labelsOfVnet(alias)[LABELS.run] === run);
  if (isOurs) {
    const vnets = inZone.map(({ vnet }) => `${vnet}`);
    // A snippet is known by its VM's id, which is this run's only while the vnet is.
    await removeSnippets(api, snippetStorage, vnets);
    await removeZone(api, zone, vnets);
  }
  return [...vms.map(({ id }) => `VM ${id}`), ...(isOurs ? [`zone ${zone}`] : [])];
}
