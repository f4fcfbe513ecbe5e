/** How the provider makes a clone. */
import type { Properties } from "../pulumi/values.js";
import type { Client } from "./client.js";
import type { Kind } from "./resources.js";

interface Disk {
  interface: string;
  datastoreId: string;
  size: number;
}

interface VmInputs {
  clone: { vmId: number; full?: boolean; datastoreId?: string };
  agent?: { enabled?: boolean };
  cdrom?: { fileId?: string; interface?: string };
  cpu?: { cores?: number; sockets?: number; limit?: number; type?: string };
  disks?: Disk[];
  memory?: { dedicated?: number };
  operatingSystem?: { type?: string };
  serialDevices?: { device: string }[];
  tags?: string[];
  networkDevices?: { bridge?: string; firewall?: boolean; model?: string }[];
  initialization?: {
    datastoreId?: string;
    userDataFileId?: string;
    upgrade?: boolean;
    dns?: { domain?: string; servers?: string[] };
    ipConfigs?: { ipv4: { address: string; gateway?: string } }[];
  };
}

export const vmPath = ({ nodeName, vmId }: Properties): string => `/nodes/${nodeName}/qemu/${vmId}`;

function vmConfig(inputs: VmInputs): object {
  const { agent, cdrom, cpu, memory, tags, networkDevices = [], serialDevices = [], initialization } = inputs;
  const nics = networkDevices.map(({ model = "virtio", bridge = "vmbr0", firewall }, index) => [
    `net${index}`,
    `${model},bridge=${bridge},firewall=${Number(firewall ?? false)}`,
  ]);
  const addresses = (initialization?.ipConfigs ?? []).map(({ ipv4: { address, gateway } }, index) => [
    `ipconfig${index}`,
    gateway ? `gw=${gateway},ip=${address}` : `ip=${address}`,
  ]);
  const serialPorts = serialDevices.map(({ device }, index) => [`serial${index}`, device]);
  // With no file, the drive is the node's own.
  const drives = cdrom ? [[cdrom.interface ?? "ide3", `${cdrom.fileId || "cdrom"},media=cdrom`]] : [];
  const unused = Array.from({ length: 32 }, (_, slot) => `net${slot}`).slice(nics.length);
  return {
    ...Object.fromEntries([...nics, ...addresses, ...serialPorts, ...drives]),
    cores: cpu?.cores,
    sockets: cpu?.sockets,
    cpulimit: cpu?.limit,
    cpu: cpu?.type,
    memory: memory?.dedicated,
    ostype: inputs.operatingSystem?.type,
    delete: nics.length > 0 ? unused.join(",") : undefined,
    agent: agent && `enabled=${Number(agent.enabled ?? false)}`,
    tags: tags?.join(";"),
    ide2: initialization && `${initialization.datastoreId}:cloudinit`,
    cicustom: initialization?.userDataFileId && `user=${initialization.userDataFileId}`,
    ciupgrade: initialization?.upgrade,
    nameserver: initialization?.dns?.servers?.join(" "),
    searchdomain: initialization?.dns?.domain,
  };
}

/** A disk that is listed is added, grown or moved to match, and never shrunk. */
async function fitDisk(api: Client, path: string, { interface: slot, datastoreId, size }: Disk): Promise<void> {
  const current = (await api.call<Properties>("GET", `${path}/config`))[slot];
  const currentSize = Number(/size=(\d+)G/.exec(`${current}`)?.[1] ?? 0);
  if (currentSize > size)
    throw new Error(`disk resize failure: requested size (${size}G) is lower than current size (${currentSize}G)`);
  await api.call("PUT", `${path}/config`, { [slot]: `${datastoreId}:${size},size=${size}G` });
}

export const vm: Kind = {
  inputs:
    "agent clone cpu description initialization memory name networkDevices nodeName poolId stopOnDestroy tags template vmId",
  async create(api, inputs) {
    const { nodeName, vmId, name, description, poolId, template, started, onBoot } = inputs;
    const typed = inputs as unknown as VmInputs;
    const { full = true, datastoreId: storage } = typed.clone;
    const source = vmPath({ nodeName: `${nodeName}`, vmId: typed.clone.vmId });
    await api.task("POST", `${source}/clone`, { newid: vmId, name, description, pool: poolId, full, storage });
    await api.call("PUT", `${vmPath(inputs)}/config`, { ...vmConfig(typed), onboot: onBoot });
    for (const disk of typed.disks ?? []) await fitDisk(api, vmPath(inputs), disk);
    if (template) await api.task("POST", `${vmPath(inputs)}/template`);
    else if (started) await api.task("POST", `${vmPath(inputs)}/status/start`);
  },
  async remove(api, inputs) {
    await api.task("POST", `${vmPath(inputs)}/status/stop`);
    await api.task("DELETE", vmPath(inputs), { purge: true, "destroy-unreferenced-disks": true });
  },
};
