import type * as docker from "@pulumi/docker";
import type { Unwrap } from "@pulumi/pulumi";
import { capabilitiesOf, capabilityName, isHardened } from "../../core/capabilities.js";
import type { Profile } from "../../core/profile.js";
import { MIB, parseBytes, parseDuration } from "../../core/quantities.js";
import {
  type Healthcheck,
  type Mount,
  processOf,
  SERVICE_DEFAULTS,
  type Service,
  T1_USER,
} from "../../core/service.js";

/** A container's inputs as plain values, less its name, image and networks, and with the process limit that the provider lacks. */
export type ContainerSpec = Omit<Unwrap<docker.ContainerArgs>, "image"> & { pids: number };

/** What every container gets, gateways too. */
export const BASELINE = {
  init: true,
  securityOpts: ["no-new-privileges:true"],
  // The daemon's default may ship logs elsewhere, or let them fill the disk.
  logDriver: "json-file",
  logOpts: { "max-size": "20m", "max-file": "2" },
} satisfies Partial<ContainerSpec>;

export const NO_IPV6 = { "net.ipv6.conf.all.disable_ipv6": "1", "net.ipv6.conf.default.disable_ipv6": "1" };

const EVERY_DEVICE = -1;

const megabytes = (size: string): number => Math.ceil((parseBytes(size) ?? 0) / MIB);

/** As the provider reads it back. */
export const cpuText = (cpus: number): string => (/^[1-9]+$/.test(String(cpus)) ? cpus.toFixed(1) : String(cpus));

export function labelList(labels: Record<string, string>): { label: string; value: string }[] {
  return Object.entries(labels).map(([label, value]) => ({ label, value }));
}

/** In the daemon's own spelling, so that a second `pulumi up` sees no change. */
export function capabilitySet(names: readonly string[]): ContainerSpec["capabilities"] {
  const adds = [...new Set(names.map(capabilityName))].sort();
  return { drops: ["ALL"], adds: adds.map((name) => (name === "ALL" ? name : `CAP_${name}`)) };
}

/** A duration as Go prints it, which is how the provider reads it back. */
function goDuration(duration: string | undefined): string | undefined {
  if (duration === undefined) return undefined;
  const total = Math.round((parseDuration(duration) ?? 0) * 1000);
  if (total > 0 && total < 1000) return `${total}ms`;
  const [hours, minutes] = [Math.floor(total / 3_600_000), Math.floor(total / 60_000) % 60];
  return `${hours ? `${hours}h` : ""}${hours || minutes ? `${minutes}m` : ""}${(total % 60_000) / 1000}s`;
}

function healthcheckOf(check: Healthcheck): ContainerSpec["healthcheck"] {
  return {
    tests: check.test,
    retries: check.retries,
    interval: goDuration(check.interval),
    timeout: goDuration(check.timeout),
    startPeriod: goDuration(check.startPeriod),
    startInterval: goDuration(check.startInterval),
  };
}

/** How long a service may take to become healthy, by its own schedule and Docker's defaults. */
export function secondsUntilHealthy({ healthcheck = {} }: Service): number {
  const { interval = "30s", timeout = "30s", startPeriod = "0s", retries = 3 } = healthcheck;
  const seconds = (duration: string): number => parseDuration(duration) ?? 0;
  return Math.ceil(seconds(startPeriod) + (retries + 1) * (seconds(interval) + seconds(timeout)));
}

export function isReadOnly(service: Service, profile: Profile): boolean {
  return service.readOnly ?? profile.tooling === "T1";
}

/** A read-only root gets a private volume at /tmp, not a tmpfs, so that what is written there can be snapshotted. */
export function mountsOf(service: Service, profile: Profile): Mount[] {
  const { volumes = [] } = service;
  const needsTmp = isReadOnly(service, profile) && !volumes.some(({ target }) => target === "/tmp");
  return needsTmp ? [...volumes, { type: "volume", target: "/tmp" }] : volumes;
}

/** The container of a service. Keys that weaken it are passed on as written, for the rules to judge. */
export function containerSpec(service: Service, profile: Profile, labels: Record<string, string>): ContainerSpec {
  const memory = megabytes(service.memory ?? SERVICE_DEFAULTS.memory);
  const mounts = mountsOf(service, profile);
  const givesOwnOption = service.securityOpt?.some((option) => option.startsWith("no-new-privileges"));
  const needsBaselineOption = isHardened(service, profile) && !givesOwnOption;
  const { entrypoint, command } = processOf(service);
  const hasInterfaces = service.networkMode === undefined;
  const needsHome = profile.tooling === "T1" && service.user === undefined;
  return {
    ...BASELINE,
    command,
    entrypoints: entrypoint,
    envs: Object.entries({ ...(needsHome && { HOME: "/tmp" }), ...service.environment }).map((pair) => pair.join("=")),
    user: service.user ?? (profile.tooling === "T1" ? T1_USER : undefined),
    groupAdds: service.groupAdd,
    workingDir: service.workingDir,
    hostname: service.hostname,
    labels: labelList({ ...service.labels, ...labels }),
    init: service.init ?? BASELINE.init,
    tty: service.tty,
    stdinOpen: service.stdinOpen,
    restart: service.restart,
    stopSignal: service.stopSignal,
    healthcheck: service.healthcheck && healthcheckOf(service.healthcheck),

    cpus: cpuText(service.cpus ?? SERVICE_DEFAULTS.cpus),
    cpuSet: service.cpuset,
    memory,
    memorySwap: service.memorySwap === undefined ? memory : megabytes(service.memorySwap),
    pids: service.pids ?? SERVICE_DEFAULTS.pids,
    shmSize: service.shmSize === undefined ? undefined : megabytes(service.shmSize),
    ulimits: service.ulimits && Object.entries(service.ulimits).map(([name, limit]) => ({ name, ...limit })),

    readOnly: isReadOnly(service, profile),
    tmpfs: Object.fromEntries(
      mounts
        .filter(({ type }) => type === "tmpfs")
        .map(({ target, options, readOnly }) => [target, [options, readOnly && "ro"].filter(Boolean).join(",")]),
    ),
    mounts: mounts
      .filter(({ type }) => type !== "tmpfs")
      .map(({ type, source, target, readOnly }) => ({
        type,
        source,
        target,
        readOnly,
        volumeOptions: type === "volume" && source === undefined ? { labels: labelList(labels) } : undefined,
      })),

    capabilities: capabilitySet(capabilitiesOf(service, profile)),
    securityOpts: [...(needsBaselineOption ? BASELINE.securityOpts : []), ...(service.securityOpt ?? [])],
    privileged: service.privileged,
    pidMode: service.pid,
    ipcMode: service.ipc,
    devices: service.devices?.map((device) => {
      const [hostPath = "", containerPath = hostPath, permissions = "rwm"] = device.split(":");
      return { hostPath, containerPath, permissions };
    }),
    deviceRequests: service.gpus?.map(({ driver, count, deviceIds, capabilities = ["gpu"] }) => ({
      driver,
      count: deviceIds ? undefined : (count ?? EVERY_DEVICE),
      deviceIds,
      capabilities,
    })),

    networkMode: service.networkMode,
    sysctls: { ...(hasInterfaces && NO_IPV6), ...service.sysctls },
    dns: service.dns,
    hosts: service.extraHosts && Object.entries(service.extraHosts).map(([host, ip]) => ({ host, ip })),
    ports: service.ports?.map(({ target, published, hostIp, protocol }) => ({
      internal: target,
      external: published,
      ip: hostIp,
      protocol,
    })),
  };
}
