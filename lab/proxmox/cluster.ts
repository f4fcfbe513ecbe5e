/** The state of one simulated cluster of one node. */
import { setTimeout as sleep } from "node:timers/promises";

export type Fields = Record<string, string | number | undefined>;
export type Params = Record<string, string>;

export const NODE = "pve";
export const ROOT_TOKEN = "root@pam!lab";

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status = 500,
  ) {
    super(message);
  }
}

/** Proxmox answers 500 for most things that do not exist. */
export function found<Value>(value: Value | undefined, what: string): Value {
  if (value === undefined) throw new ApiError(`${what} does not exist`);
  return value;
}

export interface Firewall {
  options: Fields;
  rules: Fields[];
  ipsets: Record<string, Fields[]>;
  /** When it was last written. */
  changed: number;
}

export const emptyFirewall = (): Firewall => ({ options: {}, rules: [], ipsets: {}, changed: 0 });

export interface Vm {
  config: Fields;
  firewall: Firewall;
  /** The container image that stands for its disk. */
  image: string;
  pool?: string;
  container?: string;
  started?: number;
}

export interface Sdn {
  zones: Record<string, Fields>;
  vnets: Record<string, Fields>;
  subnets: Record<string, Fields>;
}

/** What goes wrong with the requests whose `METHOD path` matches. */
export interface Fault {
  match: string;
  /** Ends the request's task with this exit status. */
  taskError?: string;
  /** The task reports success, and does nothing. */
  isLost?: boolean;
  status?: number;
  delayMs?: number;
  times?: number;
}

export interface Call {
  params: Params;
  /** The one array parameter of the API. */
  command: string[];
  caller: string;
  fault?: Fault;
}

export type Routes = Record<string, (call: Call) => unknown>;

function template(name: string, image: string): Vm {
  const config = {
    name,
    template: 1,
    memory: "2048",
    cores: 2,
    scsi0: `local-lvm:base-${name},size=3G`,
    net0: "virtio=BC:24:11:00:00:01,bridge=vmbr0",
  };
  return { config, image, firewall: emptyFirewall() };
}

export class Cluster {
  readonly vms = new Map([
    [9000, template("debian", "sandfleet-lab:debian")],
    [9001, template("debian-gateway", "debian:12-slim")],
  ]);
  pending: Sdn = { zones: {}, vnets: {}, subnets: {} };
  running: Sdn = { zones: {}, vnets: {}, subnets: {} };
  readonly datacenter = emptyFirewall();
  readonly node = emptyFirewall();
  readonly volumes = new Map<string, Fields>();
  readonly pools = new Set<string>();
  readonly roles = new Map<string, string[]>([
    ["NoAccess", []],
    ["PVESDNUser", ["SDN.Audit", "SDN.Use"]],
  ]);
  readonly passwords = new Map<string, string | undefined>();
  readonly tokens = new Map([[ROOT_TOKEN, "lab"]]);
  acl: Fields[] = [];
  readonly tasks = new Map<string, Fields>();
  faults: Fault[] = [];
  /** Every request that changed something, and every start, in order. */
  readonly log: string[] = [];

  vm(id: string | undefined): Vm {
    const vm = this.vms.get(Number(id));
    if (!vm) throw new ApiError(`Configuration file 'nodes/${NODE}/qemu-server/${id}.conf' does not exist`);
    return vm;
  }

  /** Starts a worker, whose failure shows only in its exit status. */
  task(type: string, { params, caller, fault }: Call, work: () => unknown): string {
    const serial = this.tasks.size.toString(16).padStart(8, "0").toUpperCase();
    const upid = `UPID:${NODE}:${serial}:${serial}:00000000:${type}:${params.vmid ?? ""}:${caller}:`;
    this.tasks.set(upid, { upid, type, status: "running" });
    const run = async (): Promise<string> => {
      await sleep(20);
      if (fault?.taskError) return fault.taskError;
      if (!fault?.isLost) await work();
      return "OK";
    };
    run()
      .catch((error: Error) => error.message)
      .then((exitstatus) =>
        this.tasks.set(upid, { upid, type, status: "stopped", exitstatus, endtime: Math.floor(Date.now() / 1000) }),
      );
    return upid;
  }
}

/** Parameters as Proxmox stores them: without those of the path, and with numbers as numbers. */
export function fieldsOf(params: Params, ...without: string[]): Fields {
  const kept = Object.entries(params).filter(([key]) => !["node", "vmid", ...without].includes(key));
  const isText = (key: string): boolean => /^(dport|sport|memory|name|description|comment)$/.test(key);
  return Object.fromEntries(
    kept.map(([key, value]) => [key, /^\d+$/.test(value) && !isText(key) ? Number(value) : value]),
  );
}

/** One value of a list such as `virtio=…,bridge=a`. */
export function setting(list: unknown, key: string): string | undefined {
  return new RegExp(`(?:^|,)${key}=([^,]*)`).exec(`${list}`)?.[1];
}
