/** The state of one simulated cluster of one node. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Seed } from "./cloud-init.js";
import type { NodeNetwork } from "./node-network.js";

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
  image?: string;
  /** Or the file that is its template's disk, which QEMU boots. */
  disk?: string;
  hasCloudInit?: boolean;
  pool?: string;
  container?: string;
  started?: number;
}

export interface Nic {
  /** Its key in the configuration, such as `net0`. */
  name: string;
  /** How the names of its interfaces on the node end, such as `100i0`. */
  port: string;
  bridge: string;
  mac: string;
  hasFirewall: boolean;
  /** With its prefix length. */
  address?: string;
  gateway?: string;
}

/** What runs as a VM, and its agent. */
export interface Guest {
  /** Makes `interfaces`, one for each NIC, in the lab's network namespace, and then calls `plug`. */
  start(seed: Seed, interfaces: string[], plug: () => Promise<void>): Promise<void>;
  powerOff(): Promise<void>;
  discard(): Promise<void>;
  /** What tests can read of a backup. */
  archive(): Promise<string>;
  ping(): Promise<void>;
  exec(command: string[], input?: string): Promise<number>;
  execStatus(pid: number): Promise<Fields>;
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
  /** Goes with `status`. */
  message?: string;
  /** The request is carried out, and only then fails with `status`. */
  isCarriedOut?: boolean;
  delayMs?: number;
  times?: number;
}

export interface Call {
  params: Params;
  /** The one array parameter of the API. */
  command: string[];
  caller: string;
  fault?: Fault;
  /** What the answer has beside its `data`. */
  extras: Fields;
}

export type Routes = Record<string, (call: Call) => unknown>;

/** As docs/proxmox.md has an operator prepare it. Its disk is larger than the provider's default. */
function template(id: number, name: string, body: Partial<Vm>): [number, Vm] {
  const config = { name, template: 1, memory: "2048", cores: 2, scsi0: `local-lvm:base-${id}-disk-0,size=10G` };
  const firewall = { ...emptyFirewall(), options: { layer2_protocols: "ARP,IPv4" } };
  return [id, { config, firewall, ...body }];
}

function templates(labFolder: string): [number, Vm][] {
  const withCloudInit = join(labFolder, "cloud-init.raw");
  return [
    template(9000, "debian", { image: "sandfleet-lab:debian" }),
    template(9001, "debian-gateway", { image: "debian:12-slim" }),
    template(9002, "qemu", { disk: join(labFolder, "small.raw") }),
    ...(existsSync(withCloudInit) ? [template(9003, "cloud-init", { disk: withCloudInit, hasCloudInit: true })] : []),
  ];
}

export class Cluster {
  readonly folder: string;
  readonly vms: Map<number, Vm>;
  readonly network: NodeNetwork;
  /** The node has changes to its interfaces that nobody has applied. */
  hasPendingInterfaces = false;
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

  constructor(
    readonly number: number,
    labFolder: string,
    networkOf: (cluster: Cluster) => NodeNetwork,
  ) {
    this.folder = join(labFolder, `cluster-${number}`);
    this.vms = new Map(templates(labFolder));
    this.network = networkOf(this);
  }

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

export const isDrive = (key: string): boolean => /^(ide|sata|scsi|virtio)\d+$/.test(key);
export const volumeOf = (drive: unknown): string => `${`${drive}`.split(",")[0]}`;

export function nicsOf(id: number, { config }: Vm): Nic[] {
  const names = Object.keys(config).filter((key) => /^net\d+$/.test(key));
  return names.sort().map((name) => {
    const slot = name.slice("net".length);
    return {
      name,
      port: `${id}i${slot}`,
      bridge: `${setting(config[name], "bridge")}`,
      mac: `${setting(config[name], "virtio")}`,
      hasFirewall: setting(config[name], "firewall") === "1",
      address: setting(config[`ipconfig${slot}`], "ip"),
      gateway: setting(config[`ipconfig${slot}`], "gw"),
    };
  });
}
