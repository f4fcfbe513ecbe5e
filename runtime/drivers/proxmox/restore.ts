/**
 * An archive holds a VM's old networks and firewall as well as its disks. So it is restored to a VM that never starts, and
 * only the disks go on to the one that the stack made and the rules have judged.
 */
import { POOL } from "../../../core/backends/proxmox/ids.js";
import type { ProxmoxSettings } from "../../../core/backends/proxmox/index.js";
import { describeVm } from "../../../core/backends/proxmox/labels.js";
import { InputError } from "../../../core/errors.js";
import { LABELS } from "../../../core/ownership.js";
import type { Api, Fields } from "./api.js";
import { type LiveVm, nicsOf, removeVms } from "./inventory.js";
import { type Drive, drivesOf } from "./vm-config.js";

type Storages = Pick<ProxmoxSettings, "storage" | "backupStorage">;

const disksOf = (config: Fields): Drive[] => drivesOf(config).filter(({ isDisc }) => !isDisc);
const slotsOf = (disks: Drive[]): string =>
  disks
    .map(({ slot }) => slot)
    .sort()
    .join(", ");

/** A token may read the archive of a VM that is gone only by restoring it under that VM's id. */
async function idToRestoreTo(api: Api, archive: string, { backupStorage }: Storages): Promise<number> {
  const [, storage, vmid] = /^([\w.-]+):backup\/(?:vzdump-qemu-|vm\/)(\d+)[-/][\w.:-]+$/.exec(archive) ?? [];
  if (storage !== backupStorage) {
    const message = `${archive} is not an archive on the storage ${backupStorage}`;
    throw new InputError({ message, fix: "Give --under an environment with the run's `proxmox.backupStorage`." });
  }
  return Number(await api.get("/cluster/nextid", { vmid }).catch(() => api.get("/cluster/nextid")));
}

async function importDisks(api: Api, from: Fields, vm: LiveVm, { storage }: Storages): Promise<void> {
  const saved = disksOf(from);
  if (slotsOf(saved) !== slotsOf(disksOf(vm.config))) {
    throw new InputError({
      message: `the archive has the disks ${slotsOf(saved)}, and the template now has ${slotsOf(disksOf(vm.config))}`,
      fix: "Give --under an environment whose template has the same disks.",
    });
  }
  for (const { slot, volume } of saved) {
    const options = `${vm.config[slot]}`
      .split(",")
      .slice(1)
      .filter((option) => !/^(size|format)=/.test(option));
    await api.task("POST", `${vm.path}/config`, {
      [slot]: [`${storage}:0`, `import-from=${volume}`, ...options].join(),
    });
  }
  // The template's disks are now unused, and deleting such a key deletes its disk.
  const unused = drivesOf(await api.get(`${vm.path}/config`)).filter(({ slot }) => slot.startsWith("unused"));
  if (unused.length > 0) await api.task("POST", `${vm.path}/config`, { delete: unused.map(({ slot }) => slot).join() });
}

export async function restoreDisks(api: Api, vm: LiveVm, archive: string, storages: Storages): Promise<void> {
  const id = await idToRestoreTo(api, archive, storages);
  const path = `/nodes/${vm.node}/qemu/${id}`;
  // The old vnets are gone, and the token may use no bridge that is not one.
  const unplugged = Object.fromEntries(nicsOf(vm).map(({ slot }) => [`net${slot}`, "virtio,link_down=1"]));
  await api.task("POST", `/nodes/${vm.node}/qemu`, {
    vmid: id,
    archive,
    pool: POOL,
    storage: storages.storage,
    // With the run's labels, so that it goes with the run even if this process dies.
    description: describeVm({ ...vm.labels, [LABELS.sandbox]: "restoring" }),
    ...unplugged,
  });
  try {
    await importDisks(api, await api.get(`${path}/config`), vm, storages);
  } finally {
    await removeVms(api, [{ ...vm, id, path }]);
  }
}
