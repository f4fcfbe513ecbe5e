/** The privileges that Proxmox asks for in a route's code, where they depend on a VM's configuration. */
import { isAllowed } from "./access.js";
import { ApiError, type Cluster, type Fields, isDrive, ROOT_TOKEN, setting, volumeOf } from "./cluster.js";

const PRIVILEGE_OF_KEY: [keys: RegExp, privilege: string][] = [
  [/^(cores|cpu|cpulimit|sockets|numa)$/, "VM.Config.CPU"],
  [/^(memory|balloon)$/, "VM.Config.Memory"],
  [/^(serial\d|machine|scsihw|vga|watchdog)$/, "VM.Config.HWType"],
  [/^(agent|description|name|onboot|ostype|tags)$/, "VM.Config.Options"],
  [/^net\d+$/, "VM.Config.Network"],
  [/^(ci(custom|password|upgrade|user)|ipconfig\d+|nameserver|searchdomain|sshkeys)$/, "VM.Config.Cloudinit"],
  [/^ide\d$/, "VM.Config.CDROM"],
  [/^(sata|scsi|virtio)\d+$/, "VM.Config.Disk"],
];

export function demand(cluster: Cluster, caller: string, path: string, privilege: string): void {
  if (!isAllowed(cluster, caller, path, privilege))
    throw new ApiError(`Permission check failed (${path}, ${privilege})`, 403);
}

/** For the bridges, the node's own CD drive and the storages that a configuration names. */
export function checkDevices(cluster: Cluster, caller: string, config: Fields, targetStorage?: string): void {
  for (const [key, value] of Object.entries(config)) {
    if (/^net\d+$/.test(key) && setting(value, "bridge") !== undefined) {
      const bridge = `${setting(value, "bridge")}`;
      const zone = cluster.running.vnets[bridge]?.zone ?? "localnetwork";
      demand(cluster, caller, `/sdn/zones/${zone}/${bridge}`, "SDN.Use");
    }
    if (!isDrive(key)) continue;
    const volume = volumeOf(value);
    if (volume === "cdrom") demand(cluster, caller, "/", "Sys.Console");
    if (setting(value, "media") === "cdrom") continue;
    demand(cluster, caller, `/storage/${targetStorage ?? volume.split(":")[0]}`, "Datastore.AllocateSpace");
  }
}

export function checkChange(cluster: Cluster, caller: string, vmid: string, changes: Fields): void {
  if (caller === ROOT_TOKEN) return;
  for (const key of Object.keys(changes)) {
    const privilege = PRIVILEGE_OF_KEY.find(([keys]) => keys.test(key))?.[1];
    if (!privilege) throw new ApiError(`only root can set '${key}' config`);
    demand(cluster, caller, `/vms/${vmid}`, privilege);
  }
  checkDevices(cluster, caller, changes);
}
