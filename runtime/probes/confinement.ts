/** Probes of what the kernel holds the sandbox to. */
import { isHardened } from "../../core/capabilities.js";
import { formatBytes, MIB, parseBytes } from "../../core/quantities.js";
import { SERVICE_DEFAULTS } from "../../core/service.js";
import type { Surroundings } from "../contract/surroundings.js";
import { readIfPresent } from "../system/home.js";
import type { ProbeReport } from "./agent.js";
import type { Probe, ProbeContext } from "./probe.js";
import { broken, held, type Reading, unproven } from "./results.js";

/** The kernel gives its first namespaces fixed numbers. */
const HOST_NAMESPACES = { pid: "pid:[4026531836]", ipc: "ipc:[4026531839]" };

/** CHOWN to SETPCAP less DAC_READ_SEARCH, then NET_BIND_SERVICE, SYS_CHROOT, AUDIT_WRITE and SETFCAP. */
const CONTAINED_CAPABILITIES = [0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 29, 31].reduce(
  (mask, bit) => mask | (1n << BigInt(bit)),
  0n,
);

const MKNOD = 1n << 27n;
const NET_RAW = 1n << 13n;

/** A service that nothing declares may be a task's own, which is hardened only if the environment asks for that. */
function mustBeHardened({ environment, service, isDeclared }: ProbeContext): boolean {
  const harden = isDeclared ? service.harden : environment.count > 0 || (environment.samples?.harden ?? false);
  return isHardened({ harden }, environment.profile);
}

function permittedCapabilities(context: ProbeContext): bigint {
  if (mustBeHardened(context)) return CONTAINED_CAPABILITIES;
  return CONTAINED_CAPABILITIES | MKNOD | (context.surroundings.isUnconnected ? NET_RAW : 0n);
}

function containerBoundary({ facts }: ProbeReport, context: ProbeContext): Reading[] {
  const status = (name: string): string | undefined =>
    new RegExp(`^${name}:\\s*(\\w+)`, "m").exec(facts.get("status") ?? "")?.[1];
  const bounding = status("CapBnd");
  if (bounding === undefined || !facts.has("pid-namespace"))
    return [unproven("the probe could not read the first process's state")];
  const extra = BigInt(`0x${bounding}`) & ~permittedCapabilities(context);
  const faults = [
    ...Object.entries(HOST_NAMESPACES).map(
      ([kind, first]) => facts.get(`${kind}-namespace`) === first && `it shares the host's ${kind} namespace`,
    ),
    extra !== 0n && `it has capabilities that reach beyond it (mask 0x${extra.toString(16)})`,
    status("Seccomp") !== "2" && "it has no seccomp filter",
    mustBeHardened(context) && status("NoNewPrivs") !== "1" && "it can gain privileges",
  ];
  return [
    held("own namespaces, seccomp, contained capabilities, on the host's kernel"),
    ...faults.flatMap((fault) => (fault ? [broken(fault)] : [])),
  ];
}

function vmBoundary({ facts }: ProbeReport): Reading[] {
  if (facts.has("container") || facts.has("gvisor")) return [broken("this is a container, not a virtual machine")];
  if (!facts.has("boot")) return [unproven("the probe could not read the kernel's boot id")];
  if (facts.get("boot") === readIfPresent("/proc/sys/kernel/random/boot_id"))
    return [broken("it runs on this machine's own kernel")];
  const isVirtual = facts.has("hypervisor") || /QEMU|Amazon EC2|Xen/.test(facts.get("vendor") ?? "");
  return [isVirtual ? held("a kernel of its own, under a hypervisor") : unproven("there is no sign of a hypervisor")];
}

function gvisorBoundary({ facts }: ProbeReport): Reading[] {
  return [facts.has("gvisor") ? held("the kernel is gVisor's") : broken("the kernel does not answer as gVisor does")];
}

export function kernel(context: ProbeContext): Probe {
  const boundaries = { container: containerBoundary, gvisor: gvisorBoundary, vm: vmBoundary };
  const conclude = (report: ProbeReport): Reading[] => boundaries[context.surroundings.isolation](report, context);
  return { id: "probe-kernel", attempts: [], conclude };
}

/** A container's own control group, version 2 or 1. Infinity for no limit; undefined if the file is not there. */
function cgroupLimits({ facts }: ProbeReport): Surroundings["limits"] {
  const read = (...names: string[]): string[] | undefined =>
    names
      .map((name) => facts.get(`cgroup/${name}`))
      .find((text) => text !== undefined)
      ?.trim()
      .split(" ");
  const amount = (text: string | undefined): number | undefined =>
    text === undefined ? undefined : Number(text) > 0 && Number(text) < 2 ** 62 ? Number(text) : Infinity;
  const [quota, period = read("cpu/cpu.cfs_period_us")?.[0]] = read("cpu.max", "cpu/cpu.cfs_quota_us") ?? [];
  return {
    cpus: quota === undefined ? undefined : Number(amount(quota)) / Number(period),
    memoryBytes: amount(read("memory.max", "memory/memory.limit_in_bytes")?.[0]),
    pids: amount(read("pids.max", "pids/pids.max")?.[0]),
  };
}

export function limits({ surroundings, service, isDeclared }: ProbeContext): Probe {
  // A VM has the size that its back end offers, and an undeclared service has nothing to be compared with.
  const declared = isDeclared && surroundings.isolation !== "vm" ? { ...SERVICE_DEFAULTS, ...service } : undefined;

  function conclude(report: ProbeReport): Reading[] {
    const inside = surroundings.isolation === "container" ? cgroupLimits(report) : {};
    const judge = (
      key: keyof Surroundings["limits"],
      most: number | undefined,
      show: (amount: number) => string,
      what: string,
    ): Reading[] => {
      if (surroundings.limits[key] === null) return [];
      const actual = inside[key] ?? surroundings.limits[key] ?? Infinity;
      if (!Number.isFinite(actual)) return [broken(`no ${what} limit`)];
      return [
        most === undefined || actual <= most
          ? held(show(actual))
          : broken(`the ${what} limit is ${show(actual)}, not ${show(most)}`),
      ];
    };
    return [
      ...judge("cpus", declared && Math.ceil(declared.cpus * 1000) / 1000, (cpus) => `${cpus} CPU`, "CPU"),
      ...judge(
        "memoryBytes",
        declared && Math.ceil((parseBytes(declared.memory) ?? 0) / MIB) * MIB,
        formatBytes,
        "memory",
      ),
      ...judge("pids", declared?.pids, (pids) => `${pids} processes`, "process"),
    ];
  }
  return { id: "probe-limits", attempts: [], conclude };
}
