/** A sandbox's plan as a compose file, for a harness that starts its sandboxes with Docker Compose. */
import { GATEWAY_SERVICE, type Readiness, type Service } from "../../core/service.js";
import type { ContainerSpec } from "./container-spec.js";
import { imageName } from "./image-spec.js";
import type { ContainerPlan, NetworkPlan, SandboxPlan } from "./sandbox-plan.js";

/** The gateway's second network. A sandbox's own names cannot start with an underscore. */
export const UPLINK = "_uplink";

type Labels = Record<string, string>;

export interface ComposeNetwork {
  driver: string;
  internal: boolean;
  driver_opts: Record<string, string>;
  ipam: { config: { subnet: string; gateway: string }[] };
  labels: Labels;
}

export interface ComposeService {
  image: string;
  build?: Service["build"];
  volumes: { type: string; source: string }[];
  networks?: Record<string, { ipv4_address?: string; aliases?: string[]; priority?: number }>;
  [key: string]: unknown;
}

/** Its values are as they are meant: `composeText` escapes them. */
export interface ComposeTemplate {
  services: Record<string, ComposeService>;
  networks: Record<string, ComposeNetwork>;
  volumes: Record<string, { labels: Labels }>;
}

export interface TemplateOptions {
  /** For the networks and volumes. The plan has the containers' own. */
  labels: Labels;
  defaultService?: string;
  /** Needed if the plan has a gateway. */
  uplink?: ComposeNetwork;
}

const CONDITIONS: Record<Readiness, string> = {
  started: "service_started",
  healthy: "service_healthy",
  completed: "service_completed_successfully",
};

const megabytes = (size: number | undefined): string | undefined => (size === undefined ? undefined : `${size}m`);

function mapping<Item, Value>(
  items: readonly Item[] | undefined,
  entry: (item: Item) => readonly [string, Value],
): Record<string, Value> | undefined {
  return items?.length ? Object.fromEntries(items.map(entry)) : undefined;
}

export function composeNetwork({ subnet, gateway, internal, options }: NetworkPlan, labels: Labels): ComposeNetwork {
  return { driver: "bridge", internal, driver_opts: options, ipam: { config: [{ subnet, gateway }] }, labels };
}

/** Compose cannot label an anonymous volume, so each gets a name, which the project makes private. */
function mountsOf(name: string, { mounts = [] }: ContainerSpec): { type: string; source: string }[] {
  return mounts.map(({ type, source, target, readOnly }, index) => ({
    type,
    source: source ?? `_${name}-${index}`,
    target,
    read_only: readOnly,
  }));
}

function processOf(spec: ContainerSpec): Record<string, unknown> {
  const { healthcheck: check } = spec;
  return {
    entrypoint: spec.entrypoints,
    command: spec.command,
    environment: mapping(spec.envs, (entry) => [
      entry.slice(0, entry.indexOf("=")),
      entry.slice(entry.indexOf("=") + 1),
    ]),
    user: spec.user,
    group_add: spec.groupAdds,
    working_dir: spec.workingDir,
    hostname: spec.hostname,
    labels: mapping(spec.labels, ({ label, value }) => [label, value]),
    init: spec.init,
    tty: spec.tty,
    stdin_open: spec.stdinOpen,
    restart: spec.restart,
    stop_signal: spec.stopSignal,
    // The sample is over and saved by the time that Compose stops it.
    stop_grace_period: "0s",
    healthcheck: check && {
      test: check.tests,
      retries: check.retries,
      interval: check.interval,
      timeout: check.timeout,
      start_period: check.startPeriod,
      start_interval: check.startInterval,
    },
    logging: { driver: spec.logDriver, options: spec.logOpts },
  };
}

function confinementOf(spec: ContainerSpec): Record<string, unknown> {
  const devices = spec.deviceRequests?.map(({ deviceIds, ...request }) => ({ ...request, device_ids: deviceIds }));
  return {
    cpus: spec.cpus,
    cpuset: spec.cpuSet,
    mem_limit: megabytes(spec.memory),
    memswap_limit: megabytes(spec.memorySwap),
    pids_limit: spec.pids,
    storage_opt: spec.storageOpts,
    shm_size: megabytes(spec.shmSize),
    ulimits: mapping(spec.ulimits, ({ name, soft, hard }) => [name, { soft, hard }]),
    read_only: spec.readOnly,
    tmpfs: Object.entries(spec.tmpfs ?? {}).map(([target, options]) => (options ? `${target}:${options}` : target)),
    cap_drop: spec.capabilities?.drops,
    cap_add: spec.capabilities?.adds,
    security_opt: spec.securityOpts,
    privileged: spec.privileged,
    pid: spec.pidMode,
    ipc: spec.ipcMode,
    runtime: spec.runtime,
    devices: spec.devices?.map((device) => [device.hostPath, device.containerPath, device.permissions].join(":")),
    deploy: devices && { resources: { reservations: { devices } } },
    sysctls: spec.sysctls,
  };
}

function connectionsOf(name: string, { spec, endpoints }: ContainerPlan): Record<string, unknown> {
  const own = mapping(endpoints, ({ network, address, aliases }) => [network, { ipv4_address: address, aliases }]);
  return {
    network_mode: spec.networkMode,
    networks: name === GATEWAY_SERVICE ? { [UPLINK]: { priority: 1 }, ...own } : own,
    dns: spec.dns,
    dns_search: spec.dnsSearches,
    extra_hosts: spec.hosts?.map(({ host, ip }) => `${host}:${ip}`),
    ports: spec.ports?.map(({ internal, external, ip, protocol }) => ({
      target: internal,
      published: external?.toString(),
      host_ip: ip,
      protocol,
    })),
  };
}

export function composeTemplate(
  plan: SandboxPlan,
  { labels, defaultService, uplink }: TemplateOptions,
): ComposeTemplate {
  const template: ComposeTemplate = { services: {}, networks: {}, volumes: {} };
  for (const [name, network] of Object.entries(plan.networks))
    template.networks[name] = composeNetwork(network, labels);
  const hasGateway = Object.hasOwn(plan.containers, GATEWAY_SERVICE);
  if (hasGateway && uplink) template.networks[UPLINK] = uplink;

  for (const [name, container] of Object.entries(plan.containers)) {
    const { service, spec } = container;
    const volumes = mountsOf(name, spec);
    for (const { type, source } of volumes) if (type === "volume") template.volumes[source] = { labels };
    const gateway: Service["dependsOn"] =
      hasGateway && name !== GATEWAY_SERVICE ? { [GATEWAY_SERVICE]: "started" } : {};
    const earlier = Object.entries<Readiness>({ ...gateway, ...service.dependsOn });
    template.services[name] = {
      image: imageName(service),
      build: service.build,
      platform: service.platform,
      "x-default": name === defaultService || undefined,
      depends_on: mapping(earlier, ([other, readiness]) => [other, { condition: CONDITIONS[readiness] }]),
      volumes,
      ...processOf(spec),
      ...confinementOf(spec),
      ...connectionsOf(name, container),
    };
  }
  return template;
}

/** JSON, which YAML 1.1 and 1.2 read alike, with nothing left for Compose to interpolate. */
export function composeText(file: object): string {
  const escaped = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? value.replaceAll("$", () => "$$") : value;
  // YAML refuses some characters that JSON leaves bare, and takes others for line breaks.
  const text = JSON.stringify(file, escaped, 2).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  return `${text}\n`;
}
