/** Restoring an archive to a new VM, and importing one VM's disk into another. Only a QEMU guest's archive has a disk. */
import { isAllowed } from "./access.js";
import {
  ApiError,
  type Cluster,
  emptyFirewall,
  type Fields,
  fieldsOf,
  found,
  isDrive,
  type Routes,
  setting,
  type Vm,
  volumeOf,
} from "./cluster.js";
import { checkDevices, demand } from "./vm-permissions.js";

export function restoreRoutes(cluster: Cluster): Routes {
  return {
    "POST /nodes/{node}/qemu": (call) => {
      const { caller, params } = call;
      const { vmid, archive = "", pool, storage } = params;
      const overrides = fieldsOf(params, "archive", "pool", "storage");
      if (!isAllowed(cluster, caller, `/vms/${vmid}`, "VM.Allocate"))
        demand(cluster, caller, `/pool/${pool}`, "VM.Allocate");
      if (Object.keys(overrides).some(isDrive)) throw new ApiError("option conflicts with option 'archive'", 400);
      const volume = found(cluster.volumes.get(archive), `volume '${archive}'`);
      if (volume.vmid !== Number(vmid)) demand(cluster, caller, `/vms/${volume.vmid}`, "VM.Backup");
      if (cluster.vms.has(Number(vmid))) throw new ApiError(`unable to restore VM ${vmid} - VM ${vmid} already exists`);

      return cluster.task("qmrestore", call, () => {
        const config: Fields = { ...JSON.parse(`${volume.config}`), ...overrides };
        for (const key of Object.keys(config).filter(isDrive))
          config[key] = `${config[key]}`.replace(/^[^:]+:vm-\d+-/, `${storage}:vm-${vmid}-`);
        checkDevices(cluster, caller, config);
        if (!`${volume.data}`.endsWith(".raw")) throw new Error("the simulator restores only a QEMU guest");
        cluster.vms.set(Number(vmid), { config, firewall: emptyFirewall(), disk: `${volume.data}`, pool });
      });
    },
  };
}

/** A drive's setting after `import-from` has been carried out. The disk that it replaces stays, unused. */
export function imported(cluster: Cluster, caller: string, vm: Vm, slot: string, drive: string): string {
  const source = `${setting(drive, "import-from")}`;
  const sourceId = /:vm-(\d+)-/.exec(source)?.[1];
  demand(cluster, caller, `/vms/${sourceId}`, "VM.Clone");
  if (!volumeOf(drive).endsWith(":0")) throw new ApiError("'import-from' requires special syntax", 400);
  const { config, disk } = cluster.vm(sourceId);
  const original = found(
    Object.values(config).find((value) => volumeOf(value) === source),
    `volume '${source}'`,
  );
  vm.disk = disk;
  if (vm.config[slot] !== undefined) vm.config.unused0 = volumeOf(vm.config[slot]);
  return `${drive.replace(/,import-from=[^,]*/, "")},size=${setting(original, "size")}`;
}
