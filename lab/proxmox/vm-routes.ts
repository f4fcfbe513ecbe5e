import { randomBytes } from "node:crypto";
import {
  ApiError,
  type Call,
  type Cluster,
  type Fields,
  fieldsOf,
  found,
  NODE,
  type Routes,
  setting,
  type Vm,
} from "./cluster.js";
import { boot, changedPaths, discard, powerOff, runIn } from "./guests.js";

const Q = "/nodes/{node}/qemu/{vmid}";
const AGENT_OUTPUT_LIMIT = 16 * 2 ** 20;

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

async function withFile(vm: Vm, script: string, file: string, input?: string): Promise<Buffer> {
  const { exitcode, stdout, stderr } = await runIn(vm, ["sh", "-c", script, file], input);
  if (exitcode !== 0) throw new ApiError(`Agent error: failed to open file '${file}': ${stderr}`);
  return stdout;
}

function agentRoutes(cluster: Cluster): Routes {
  const results = new Map<number, Fields>();
  let lastPid = 1000;
  const withAgent = ({ params }: Call): Vm => {
    const vm = cluster.vm(params.vmid);
    if (!/^(enabled=)?1/.test(`${vm.config.agent}`)) throw new ApiError("No QEMU guest agent configured");
    if (!vm.started) throw new ApiError(`VM ${params.vmid} is not running`);
    return vm;
  };
  return {
    [`POST ${Q}/agent/ping`]: (call) => withAgent(call) && { result: {} },
    [`POST ${Q}/agent/exec`]: (call) => {
      const [vm, pid] = [withAgent(call), ++lastPid];
      const shown = (data: Buffer): string | undefined =>
        data.subarray(0, AGENT_OUTPUT_LIMIT).toString("latin1") || undefined;
      results.set(pid, { exited: 0 });
      runIn(vm, call.command, call.params["input-data"]).then(
        ({ exitcode, stdout, stderr }) => {
          const truncated = stdout.length > AGENT_OUTPUT_LIMIT ? 1 : undefined;
          results.set(pid, {
            exited: 1,
            exitcode,
            "out-data": shown(stdout),
            "err-data": shown(stderr),
            "out-truncated": truncated,
          });
        },
        () => results.delete(pid),
      );
      return { pid };
    },
    [`POST ${Q}/agent/file-write`]: async (call) => {
      const { file = "", content = "", encode } = call.params;
      const encoded = encode === "0" ? content : Buffer.from(content).toString("base64");
      await withFile(withAgent(call), 'base64 -d >"$0"', file, encoded);
    },
    [`GET ${Q}/agent/file-read`]: async (call) => {
      const data = await withFile(withAgent(call), 'cat "$0"', `${call.params.file}`);
      const content = data.subarray(0, AGENT_OUTPUT_LIMIT).toString("latin1");
      return { content, "bytes-read": content.length, truncated: data.length > AGENT_OUTPUT_LIMIT ? 1 : undefined };
    },
    [`GET ${Q}/agent/exec-status`]: (call) => {
      withAgent(call);
      const result = found(results.get(Number(call.params.pid)), `Agent error: PID ${call.params.pid}`);
      // The agent forgets a process once its end has been reported.
      if (result.exited) results.delete(Number(call.params.pid));
      return result;
    },
  };
}

export function vmRoutes(cluster: Cluster): Routes {
  const configure = ({ params }: Call): null => {
    const { config } = unlocked(cluster.vm(params.vmid));
    for (const key of params.delete?.split(",") ?? []) delete config[key];
    for (const [key, value] of Object.entries(fieldsOf(params, "delete"))) {
      config[key] = /^net\d/.test(key) ? withNewMac(value) : key === "tags" ? `${value}`.replaceAll(",", ";") : value;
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
    [`GET ${Q}/config`]: ({ params }) => cluster.vm(params.vmid).config,
    [`PUT ${Q}/config`]: configure,
    [`POST ${Q}/config`]: configure,
    [`GET ${Q}/status/current`]: ({ params }) => summaryOf(Number(params.vmid), cluster.vm(params.vmid)),

    [`POST ${Q}/clone`]: (call) => {
      const { vmid, newid, name, description, pool } = call.params;
      const source = cluster.vm(vmid);
      if (cluster.vms.has(Number(newid)))
        throw new ApiError(`unable to create VM ${newid}: config file already exists`);
      if (pool && !cluster.pools.has(pool)) throw new ApiError(`pool '${pool}' does not exist`);
      const { template: _, ...config } = source.config;
      for (const key of Object.keys(config).filter((candidate) => /^net\d/.test(candidate)))
        config[key] = withNewMac(config[key]);
      const firewall = { ...structuredClone(source.firewall), changed: Date.now() };
      const clone = {
        config: { ...config, name, description: description ?? config.description },
        firewall,
        image: source.image,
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
      const isFiltered = vm.firewall.options.enable === 1 && Date.now() - vm.firewall.changed >= 10_000;
      cluster.log.push(`started ${call.params.vmid} ${isFiltered ? "behind" : "before"} its firewall`);
      return locking("qmstart", call, vm, () => boot(cluster, vm));
    },
    [`POST ${Q}/status/stop`]: (call) => {
      const vm = cluster.vm(call.params.vmid);
      return locking("qmstop", call, vm, () => powerOff(vm));
    },
    [`DELETE ${Q}`]: (call) => {
      const vm = unlocked(cluster.vm(call.params.vmid));
      if (vm.started) throw new ApiError(`VM ${call.params.vmid} is running - destroy failed`);
      return locking("qmdestroy", call, vm, async () => {
        await discard(vm);
        cluster.vms.delete(Number(call.params.vmid));
      });
    },

    "POST /nodes/{node}/vzdump": (call) => {
      const { vmid, storage, remove = "1", "notes-template": notes } = call.params;
      const vm = cluster.vm(vmid);
      return locking("vzdump", call, vm, async () => {
        const paths = await changedPaths(vm);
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
          data: paths.join("\n"),
        });
      });
    },
  };
}
