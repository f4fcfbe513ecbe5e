/** A snapshot of Proxmox's own goes with its VM, so this makes a vzdump archive, which stays in the backup storage. */
import { randomBytes } from "node:crypto";
import { InfrastructureError } from "../../../core/errors.js";
import type { LiveService } from "../../contract/driver.js";
import type { Api } from "./api.js";
import { vmPath } from "./inventory.js";
import { drivesOf } from "./vm-config.js";

/** Returns the archive's volume id, once the storage lists it. */
export async function backUp(api: Api, service: LiveService, storage: string, label: string): Promise<string> {
  const { id: vmid, host, name } = service;
  const config = await api.get(`${vmPath(service)}/config`);
  const skipped = drivesOf(config).find(({ isBackedUp }) => !isBackedUp)?.slot;
  if (skipped) {
    throw new InfrastructureError({
      message: `${skipped} of VM ${vmid} is left out of backups`,
      fix: "Turn its Backup option on.",
    });
  }

  // VM ids are used again, so the notes say which archive this is. `remove` would prune those of earlier runs.
  const notes = `sandfleet ${label} ${name} ${randomBytes(4).toString("hex")}`.replace(/[^\w .-]/g, "_");
  await api.task("POST", `/nodes/${host}/vzdump`, {
    vmid,
    storage,
    mode: "snapshot",
    compress: "zstd",
    remove: 0,
    "notes-template": notes,
  });
  const archives = await api.list(`/nodes/${host}/storage/${storage}/content`, { content: "backup", vmid });
  const archive = archives.find((volume) => `${volume.notes}`.trim() === notes && Number(volume.size) > 0);
  if (archive) return `${archive.volid}`;
  throw new InfrastructureError({
    message: `vzdump reported success, but the storage ${storage} has no archive of VM ${vmid}`,
    fix: "Check the storage.",
  });
}
