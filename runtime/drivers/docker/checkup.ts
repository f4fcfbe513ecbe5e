import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Environment } from "../../../core/environment/environment.js";
import { formatBytes, parseBytes } from "../../../core/quantities.js";
import { SERVICE_DEFAULTS } from "../../../core/service.js";
import { checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import type { Daemon } from "./daemon.js";

/** The parts of `docker info` that matter here. */
export interface DaemonInfo {
  ServerVersion: string;
  OSType: string;
  NCPU: number;
  MemTotal: number;
  MemoryLimit: boolean;
  PidsLimit: boolean;
  CpuCfsQuota: boolean;
  DockerRootDir: string;
  Runtimes?: Record<string, unknown>;
  SecurityOptions?: string[];
}

/** The oldest engine that Inspect takes, and that has all that the provider asks for. */
const OLDEST_ENGINE = 24;

/** What one sandbox's services may use together. */
export function sandboxMemory({ services }: Environment): number {
  return Object.values(services).reduce(
    (sum, { memory = SERVICE_DEFAULTS.memory }) => sum + (parseBytes(memory) ?? 0),
    0,
  );
}

function* faults(info: DaemonInfo, environment: Environment): Generator<[message: string, fix: string]> {
  const runtime = environment.settings.docker?.runtime;
  const cpus = Math.max(...Object.values(environment.services).map((service) => service.cpus ?? SERVICE_DEFAULTS.cpus));
  if (info.OSType !== "linux") yield ["does not run Linux containers", "Switch it to Linux containers."];
  if (Number.parseInt(info.ServerVersion, 10) < OLDEST_ENGINE)
    yield [`is version ${info.ServerVersion}`, `Upgrade to ${OLDEST_ENGINE} or later.`];
  if (!info.MemoryLimit || !info.PidsLimit || !info.CpuCfsQuota) {
    yield [
      "cannot limit memory, CPU and processes",
      "Enable those control groups; rootless Docker needs them delegated.",
    ];
  }
  if (!info.SecurityOptions?.some((option) => option.includes("seccomp") && !option.includes("unconfined"))) {
    yield ["runs containers without seccomp", "Remove `seccomp-profile` from the daemon's settings."];
  }
  if (runtime && !info.Runtimes?.[runtime])
    yield [`has no runtime ${runtime}`, "Install gVisor and run `runsc install`."];
  if (cpus > info.NCPU) yield [`has ${info.NCPU} CPUs, and a service asks for ${cpus}`, "Lower `cpus`."];
}

export async function checkDaemon(daemon: Daemon, environment: Environment): Promise<Checkup[]> {
  const { name: host, url, capacity } = daemon.host;
  const name = `docker ${host}`;
  let info: DaemonInfo | undefined;
  const reached = await checked(name, async () => {
    info = await daemon.call<DaemonInfo>((docker) => docker.info());
    return { status: "ok", message: `Docker ${info.ServerVersion} at ${url}` };
  });
  if (!info) return [reached];

  const problems = [...faults(info, environment)].map(
    ([fault, fix]): Checkup => ({ name, status: "problem", message: `Docker at ${url} ${fault}`, fix }),
  );
  const needed = capacity * sandboxMemory(environment);
  const message = `The sandboxes on ${host} may use ${formatBytes(needed)} together, and it has ${formatBytes(info.MemTotal)}.`;
  const crowded: Checkup[] =
    needed > info.MemTotal
      ? [{ name, status: "advice", message, fix: "Lower `count` or `memory`, or add a host." }]
      : [];
  return [reached, ...problems, ...crowded];
}

export function checkBuilds({ services }: Environment): Checkup[] {
  return Object.entries(services).flatMap(([service, { build }]): Checkup[] => {
    const file = build && resolve(build.context, build.dockerfile ?? "Dockerfile");
    if (!file || existsSync(file)) return [];
    return [
      {
        name: "build",
        status: "problem",
        message: `${file}, which builds ${service}, does not exist`,
        fix: "Correct `build`.",
      },
    ];
  });
}
