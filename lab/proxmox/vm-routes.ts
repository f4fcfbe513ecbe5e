import { randomBytes, randomUUID } from "node:crypto";
import { agentRoutes } from "./agent-routes.js";
import {
  ApiError,
  type Call,
  type Cluster,
  type Fields,
  fieldsOf,
  isDrive,
  NODE,
  type Routes,
  setting,
  type Vm,
} from "./cluster.js";
import { boot, guestOf, powerOff } from "./guests.js";
import { FIREWALL_REFRESH_MS } from "./node-network.js";
import { imported, restoreRoutes } from "./restore-routes.js";
import { checkChange, checkDevices } from "./vm-permissions.js";

const Q = "/nodes/{node}/qemu/{vmid}";

const macAddress = (): string => `BC:24:11:${randomBytes(3).toString("hex").toUpperCase().match(/../g)?.join(":")}`;
const withNewMac = (nic: unknown): string => `${nic}`.replace(/^(\w+)(=[^,]*)?/, `$1=${macAddress()}`);

export function summaryOf(vmid: number, { config, started, pool }: Vm): Fields {
  const { name, tags, template = 0, lock } = config;
  const [status, uptime] = started ? ["running", Math.floor((Date.now() - started) / 1000)] : ["stopped", 0];
  return { vmid, type: "qemu", node: NODE, name, tags, template, lock, pool, status, uptime };
}

function unlocked(vm: Vm): Vm {
  if (vm.config.lock) throw new ApiError(`VM is locked (${vm.config.lock})`);
  return vm;
}

/** A setting as Proxmox stores it. */
function stored(vmid: string, key: string, value: Fields[string]): Fields[string] {
  if (/^net\d/.test(key)) return setting(value, "virtio") ? value : withNewMac(value);
  if (key === "tags") return `${value}`.replaceAll(",", ";");
  if (!isDrive(key)) return value;
  return `${value}`
    .replace(/:(cloudinit$|vm-\d+-cloudinit,media=cdrom)/, `:vm-${vmid}-cloudinit,media=cdrom`)
    .replace(/:(\d+|(base|vm)-\d+-disk-\d+),/, `:vm-${vmid}-disk-0,`);
}

export function vmRoutes(cluster: Cluster): Routes {
  const configure = ({ params, caller }: Call): null => {
    const vmid = `${params.vmid}`;
    const vm = unlocked(cluster.vm(vmid));
    const { config } = vm;
    const changes = fieldsOf(params, "delete");
    checkChange(cluster, caller, vmid, changes);
    for (const key of params.delete?.split(",") ?? []) delete config[key];
    for (const [key, value] of Object.entries(changes)) {
      const isImport = isDrive(key) && setting(value, "import-from") !== undefined;
      config[key] = stored(vmid, key, isImport ? imported(cluster, caller, vm, key, `${value}`) : value);
    }
    return null;
  };
  /** A task that holds the VM's lock while it runs. */
  const locking = (type: string, call: Call, vm: Vm, work: () => unknown): string =>
    cluster.task(type, call, async () => {
      unlocked(vm).config.lock = type;
      try {
        await work();
      } finally {
        delete vm.config.lock;
      }
    });

  return {
    ...agentRoutes(cluster),
    ...restoreRoutes(cluster),
    [`GET ${Q}/config`]: ({ params }) => cluster.vm(params.vmid).config,
    [`PUT ${Q}/config`]: configure,
    [`POST ${Q}/config`]: configure,
    [`GET ${Q}/status/current`]: ({ params }) => summaryOf(Number(params.vmid), cluster.vm(params.vmid)),

    [`POST ${Q}/clone`]: (call) => {
      const { vmid, newid, name, description, pool, storage } = call.params;
      const source = cluster.vm(vmid);
      if (cluster.vms.has(Number(newid)))
        throw new ApiError(`unable to create VM ${newid}: config file already exists`);
      if (pool && !cluster.pools.has(pool)) throw new ApiError(`pool '${pool}' does not exist`);
      checkDevices(cluster, call.caller, source.config, storage);
      const { template: _, ...config } = source.config;
      for (const [key, value] of Object.entries(config))
        config[key] = /^net\d/.test(key) ? withNewMac(value) : stored(`${newid}`, key, value);
      const clone: Vm = {
        config: { ...config, name, description: description ?? config.description, smbios1: `uuid=${randomUUID()}` },
        firewall: { ...structuredClone(source.firewall), changed: Date.now() },
        image: source.image,
        disk: source.disk,
        hasCloudInit: source.hasCloudInit,
        pool,
      };
      return cluster.task("qmclone", call, () => cluster.vms.set(Number(newid), clone));
    },
    [`POST ${Q}/template`]: (call) => {
      const vm = cluster.vm(call.params.vmid);
      return cluster.task("qmtemplate", call, () => Object.assign(vm.config, { template: 1 }));
    },
    [`POST ${Q}/status/start`]: (call) => {
      const vm = cluster.vm(call.params.vmid);
      if (vm.config.template) throw new ApiError("you can't start a vm if it's a template");
      if (vm.started) throw new ApiError(`VM ${call.params.vmid} already running`);
      // The firewall service looks for changes every ten seconds.
      const isFiltered = vm.firewall.options.enable === 1 && Date.now() - vm.firewall.changed >= FIREWALL_REFRESH_MS;
      cluster.log.push(`started ${call.params.vmid} ${isFiltered ? "behind" : "before"} its firewall`);
      return locking("qmstart", call, vm, async () => {
        if (isFiltered) await cluster.network.loadFirewall();
        await boot(cluster, Number(call.params.vmid), vm);
      });
    },
    [`POST ${Q}/status/stop`]: (call) => {
      const vm = cluster.vm(call.params.vmid);
      return locking("qmstop", call, vm, () => powerOff(cluster, Number(call.params.vmid), vm));
    },
    [`DELETE ${Q}`]: (call) => {
      const vm = unlocked(cluster.vm(call.params.vmid));
      if (vm.started) throw new ApiError(`VM ${call.params.vmid} is running - destroy failed`);
      return locking("qmdestroy", call, vm, async () => {
        await guestOf(cluster, Number(call.params.vmid), vm).discard();
        cluster.vms.delete(Number(call.params.vmid));
      });
    },

    "POST /nodes/{node}/vzdump": (call) => {
      const { vmid, storage, remove = "1", "notes-template": notes } = call.params;
      const vm = cluster.vm(vmid);
      return locking("vzdump", call, vm, async () => {
        const data = await guestOf(cluster, Number(vmid), vm).archive();
        for (const [id, volume] of cluster.volumes) {
          if (remove === "1" && volume.vmid === Number(vmid) && volume.content === "backup") cluster.volumes.delete(id);
        }
        const volid = `${storage}:backup/vzdump-qemu-${vmid}-${new Date().toISOString().replace(/\D/g, "_")}.vma.zst`;
        const size = setting(vm.config.scsi0, "backup") === "0" ? 1 : 2 ** 20;
        cluster.volumes.set(volid, {
          volid,
          content: "backup",
          vmid: Number(vmid),
          size,
          notes,
          data,
          config: JSON.stringify({ ...vm.config, lock: undefined }),
        });
      });
    },
  };
}
