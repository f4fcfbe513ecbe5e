/** How to build a service's image. */
export interface Build {
  /** A folder on the machine that runs Pulumi. */
  context: string;
  /** Relative to the context. @default "Dockerfile" */
  dockerfile?: string;
  args?: Record<string, string>;
  target?: string;
}

export interface Healthcheck {
  /** As in Docker: `["CMD", …]`, `["CMD-SHELL", "…"]` or `["NONE"]`. */
  test?: string[];
  interval?: string;
  timeout?: string;
  startPeriod?: string;
  startInterval?: string;
  retries?: number;
}

export const MountType = { Volume: "volume", Bind: "bind", Tmpfs: "tmpfs" } as const;
export type MountType = (typeof MountType)[keyof typeof MountType];

export interface Mount {
  type: MountType;
  /** A volume's name within its sandbox (none for a private volume), or a bind's path on the host. */
  source?: string;
  target: string;
  readOnly?: boolean;
  /** A tmpfs's mount options. @example "size=64m,mode=1777" */
  options?: string;
}

export const Readiness = { Started: "started", Healthy: "healthy", Completed: "completed" } as const;
export type Readiness = (typeof Readiness)[keyof typeof Readiness];

export interface PublishedPort {
  target: number;
  published?: number;
  hostIp?: string;
  /** @default "tcp" */
  protocol?: string;
}

export interface Ulimit {
  soft: number;
  hard: number;
}

/** A request for the host's GPUs, as in Compose's `deploy.resources.reservations.devices`. */
export interface GpuRequest {
  driver?: string;
  /** @default all of them, unless `deviceIds` names some */
  count?: number;
  deviceIds?: string[];
  /** @default ["gpu"] */
  capabilities?: string[];
}

/** One container or VM of a sandbox. */
export interface Service {
  /** A container image, an AMI or a Proxmox template. */
  image?: string;
  build?: Build;
  platform?: string;
  command?: string[];
  entrypoint?: string[];
  environment?: Record<string, string>;
  /** The variables of `environment` whose values must stay out of logs and plain state. */
  secretVariables?: string[];
  /** @default the image's user at T0, and 65532:65532 at T1 */
  user?: string;
  /** More groups for the user. */
  groupAdd?: string[];
  workingDir?: string;
  hostname?: string;
  /** @default 1 */
  cpus?: number;
  /** The host's CPUs that it may run on. @example "0-3" */
  cpuset?: string;
  /** @default "512m" */
  memory?: string;
  /** Memory and swap together. @default `memory`, which leaves no swap */
  memorySwap?: string;
  /** The most processes and threads. @default 256 */
  pids?: number;
  /** The most that it may write to its own file system and its volumes. A run watches this; a component alone cannot. @default no limit */
  disk?: string;
  shmSize?: string;
  ulimits?: Record<string, Ulimit>;
  healthcheck?: Healthcheck;
  /** What each of these services must have reached before this one starts. */
  dependsOn?: Record<string, Readiness>;
  volumes?: Mount[];
  /** The sandbox's networks that this service joins; none for no network. @default ["default"] */
  networks?: string[];
  /** More names for this service on its networks. */
  aliases?: string[];
  extraHosts?: Record<string, string>;
  labels?: Record<string, string>;
  /** @default false at T0, true at T1 */
  readOnly?: boolean;
  /** @default true */
  init?: boolean;
  tty?: boolean;
  stdinOpen?: boolean;
  restart?: string;
  stopSignal?: string;
  /**
   * At T0, false gives it Docker's default capabilities in place of the minimal set, and lets setuid programs work.
   * It gets NET_RAW only if `networks` is empty. @default true
   */
  harden?: boolean;
  /** Added to the minimal or default set. */
  capAdd?: string[];
  /** Taken from that set; `ALL` leaves only `capAdd`. */
  capDrop?: string[];
  sysctls?: Record<string, string>;
  securityOpt?: string[];
  /** This key and those below open the sandbox: the rules reject them unless an exception covers them. */
  privileged?: boolean;
  networkMode?: string;
  pid?: string;
  ipc?: string;
  dns?: string[];
  ports?: PublishedPort[];
  /** As in Docker: `HOST[:CONTAINER[:PERMISSIONS]]`. */
  devices?: string[];
  gpus?: GpuRequest[];
}

/** A network within one sandbox. */
export interface SandboxNetwork {
  /** Keeps the network away from the gateway at N0 and N1. @default false */
  internal?: boolean;
}

export const SERVICE_DEFAULTS = { cpus: 1, memory: "512m", pids: 256 } as const;
/** Whom a service that names no user runs as at T1. */
export const T1_USER = "65532:65532";
export const DEFAULT_NETWORK = "default";

/** The name that a sandbox's gateway has among its parts. No service may take it. */
export const GATEWAY_SERVICE = "sandfleet-gateway";

export function networksOf(service: Service): string[] {
  return service.networkMode === undefined ? (service.networks ?? [DEFAULT_NETWORK]) : [];
}

/**
 * The entrypoint and command in a form that every back end can pass on. An empty entrypoint takes the image's away,
 * and so does making the command the entrypoint.
 */
export function processOf({ entrypoint, command }: Service): Pick<Service, "entrypoint" | "command"> {
  const isCleared = entrypoint?.length === 0 || (entrypoint?.length === 1 && entrypoint[0] === "");
  return isCleared && command?.length ? { entrypoint: command, command: undefined } : { entrypoint, command };
}

/** Whether a service has no interface but loopback. */
export function isUnconnected(service: Service): boolean {
  return service.networkMode === "none" || (service.networkMode === undefined && service.networks?.length === 0);
}

/** The service that commands run in: the one named `default`, or else the first. */
export function defaultServiceOf(services: Record<string, Service>): string | undefined {
  return Object.hasOwn(services, "default") ? "default" : Object.keys(services)[0];
}

/** Service names with every service after those it depends on. Names that are part of a cycle are left out. */
export function startOrder(services: Record<string, Service>): string[] {
  const order = new Set<string>();
  for (let size = -1; size !== order.size; ) {
    size = order.size;
    for (const [name, service] of Object.entries(services)) {
      if (Object.keys(service.dependsOn ?? {}).every((other) => order.has(other))) order.add(name);
    }
  }
  return [...order];
}
