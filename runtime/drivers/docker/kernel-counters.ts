/** A container's counters, read from this machine's /proc. That costs no request, and the container cannot alter them. */
import { readdirSync, readFileSync } from "node:fs";

const CONTAINER_ID = /[0-9a-f]{64}/g;

/** A process may end at any moment, and not every system has these files. */
function read(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

/** Any other process of the container may be an `exec` that is still in the host's network namespace. */
const isFirstProcess = (pid: string): boolean => /^NSpid:(\s+\d+)+\s+1$/m.test(read(`/proc/${pid}/status`));

function isFirstProcessOf(container: string, pid: string): boolean {
  return read(`/proc/${pid}/cgroup`).includes(container) && isFirstProcess(pid);
}

/** Finds the first process of containers. The number that a daemon gives is of its own PID namespace, which may not be ours. */
export class FirstProcesses {
  /** Whether this machine shows the daemon's containers at all. */
  hasFoundAny = false;
  private known = new Map<string, string>();

  private search(): void {
    this.known = new Map();
    for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
      const container = read(`/proc/${pid}/cgroup`).match(CONTAINER_ID)?.at(-1);
      if (container !== undefined && isFirstProcess(pid)) this.known.set(container, pid);
    }
  }

  /** Undefined if the container has stopped, or runs where this machine's /proc does not show it. */
  of(container: string, daemonsPid?: number): string | undefined {
    if (process.platform !== "linux") return undefined;
    const guess = [daemonsPid?.toString(), this.known.get(container)].find(
      (pid) => pid && isFirstProcessOf(container, pid),
    );
    if (guess === undefined) this.search();
    const pid = guess ?? this.known.get(container);
    this.hasFoundAny ||= pid !== undefined;
    return pid;
  }
}

/** How often something in the process's network namespace had no route to an IPv4 address. */
export function noRouteCount(pid: string): number | undefined {
  const [names = [], values = []] = read(`/proc/${pid}/net/snmp`)
    .split("\n")
    .filter((line) => line.startsWith("Ip: "))
    .map((line) => line.split(" "));
  const count = values[names.indexOf("OutNoRoutes")];
  return count === undefined ? undefined : Number(count);
}

/** Whether the process's control group has refused a fork. */
export function hasRefusedFork(pid: string): boolean {
  const groups = read(`/proc/${pid}/cgroup`);
  const firstVersion = /^\d+:pids:(.*)$/m.exec(groups)?.[1];
  const folder = firstVersion === undefined ? /^0::(.*)$/m.exec(groups)?.[1] : `/pids${firstVersion}`;
  return folder !== undefined && /^max [1-9]/m.test(read(`/sys/fs/cgroup${folder}/pids.events`));
}
