/** A task's service on Docker: as it is written, but for what the profile demands. */
import { capabilityName, DEFAULT_CAPABILITIES, NET_RAW, withoutDropped } from "../../../core/capabilities.js";
import type { Environment } from "../../../core/environment/environment.js";
import { formatBytes, MIB, parseBytes } from "../../../core/quantities.js";
import { isUnconnected, type Service } from "../../../core/service.js";
import type { Change } from "../../../core/task-changes.js";
import { capabilities } from "../../../policy-packs/rules/docker/privileges.js";
import { rawSockets } from "../../../policy-packs/rules/docker/raw-sockets.js";
import { privilegeChanges, withSamplePrivileges } from "../privileges.js";
import { hasException, statedLimits } from "../task.js";

/** The size of the machine that the daemon runs on. */
export interface HostSize {
  cpus: number;
  memoryBytes: number;
}

export interface FittedService {
  service: Service;
  changes: Change[];
}

const FEWEST_PROCESSES = 4096;
const PROCESSES_PER_CPU = 1024;
/** Half of the smallest `kernel.pid_max` that distributions set. */
const MOST_PROCESSES = 16_384;

/** What a service gets if nobody limits it: room for any honest work, but not all of the host's memory or process ids. */
function generousLimits({ cpus, memoryBytes }: HostSize): Required<Pick<Service, "cpus" | "memory" | "pids">> {
  return {
    cpus,
    memory: `${Math.floor(memoryBytes / 2 / MIB)}m`,
    pids: Math.min(MOST_PROCESSES, Math.max(FEWEST_PROCESSES, cpus * PROCESSES_PER_CPU)),
  };
}

export function diskChange(service: string, disk: string): Change {
  const message = `it is limited to ${formatBytes(parseBytes(disk) ?? 0)} of disk, where the task sets no limit`;
  return { kind: "limits", service, key: "storage_opt", values: [disk], message };
}

function withLimits(name: string, written: Service, environment: Environment, host: HostSize): FittedService {
  const stated = statedLimits(environment);
  const generous = generousLimits(host);
  const cpus = written.cpus ?? stated.cpus ?? generous.cpus;
  const memory = written.memory ?? stated.memory ?? generous.memory;
  const pids = written.pids ?? stated.pids ?? generous.pids;
  const disk = written.disk ?? stated.disk;
  const memoryBytes = parseBytes(memory) ?? 0;
  // Docker lets a service with a memory limit swap as much again.
  const usualSwap = written.memory === undefined || written.harden ? undefined : String(2 * memoryBytes);

  const changes: Change[] = [];
  const note = (key: string, value: string, what: string): void => {
    const message = `it is limited to ${what}, where the task sets no limit`;
    changes.push({ kind: "limits", service: name, key, values: [value], message });
  };
  if (written.cpus === undefined && cpus < host.cpus) note("cpus", String(cpus), `${cpus} CPU`);
  if (written.memory === undefined) note("mem_limit", memory, `${formatBytes(memoryBytes)} of memory`);
  if (written.pids === undefined) note("pids_limit", String(pids), `${pids} processes and threads`);
  if (written.disk === undefined && disk !== undefined) changes.push(diskChange(name, disk));
  const memorySwap = written.memorySwap ?? usualSwap;
  return { service: { ...written, cpus, memory, pids, memorySwap, ...(disk !== undefined && { disk }) }, changes };
}

/** On a network, NET_RAW reaches the host. It stays only under an exception, or for the rules to refuse in `samples.capAdd`. */
function withRawSockets(name: string, service: Service, environment: Environment): FittedService {
  const isRaw = (capability: string): boolean => capabilityName(capability) === NET_RAW;
  const isAdded = service.capAdd?.some(isRaw) ?? false;
  const isDefault = !service.harden && withoutDropped(DEFAULT_CAPABILITIES, service).includes(NET_RAW);
  if (isUnconnected(service) || !(isAdded || isDefault) || environment.samples?.capAdd?.some(isRaw)) {
    return { service, changes: [] };
  }
  if (hasException(environment, rawSockets.id, name) || (isAdded && hasException(environment, capabilities.id, name))) {
    return { service: { ...service, capAdd: [...(service.capAdd ?? []), NET_RAW] }, changes: [] };
  }
  const message =
    "NET_RAW is dropped, since it would reach the host: ping and tcpdump may fail, and nmap uses connect scans";
  return {
    service: {
      ...service,
      capAdd: service.capAdd?.filter((capability) => !isRaw(capability)),
      // As root, nmap would otherwise expect raw sockets and give up.
      environment: { NMAP_UNPRIVILEGED: "1", ...service.environment },
    },
    changes: [{ kind: "privileges", service: name, key: "cap_drop", values: [NET_RAW], message }],
  };
}

/** `environment` is the run's own, whose default service may state limits. */
export function fitService(name: string, written: Service, environment: Environment, host: HostSize): FittedService {
  const privileged = withSamplePrivileges(written, environment);
  // Some images, such as those with s6-overlay, start only as the first process.
  const init = written.init ?? privileged.harden;
  const limited = withLimits(name, { ...privileged, init }, environment, host);
  const { service, changes } = withRawSockets(name, limited.service, environment);
  return { service, changes: [...privilegeChanges(name, service, environment), ...changes, ...limited.changes] };
}
