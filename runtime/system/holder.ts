/** Names a process so that another can later prove that it is dead, even after its pid is reused or the machine restarts. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

function attempt(read: () => string): string | undefined {
  try {
    return read().trim();
  } catch {
    return undefined;
  }
}

const short = (...facts: unknown[]): string => createHash("sha256").update(facts.join()).digest("hex").slice(0, 10);
const file = (path: string): string | undefined => attempt(() => readFileSync(path, "utf8"));

/** A pid means something only within its own namespace, so that counts as part of the machine. */
const machine = (): string =>
  short(
    hostname(),
    file("/etc/machine-id"),
    attempt(() => readlinkSync("/proc/self/ns/pid")),
  );
const boot = (): string => short(file("/proc/sys/kernel/random/boot_id"));

/** When the process started; `gone` if there is none; undefined if it exists but cannot be looked at. */
function startOf(pid: number): string | undefined {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return "gone";
  }
  if (process.platform !== "linux") {
    const env = { ...process.env, LC_ALL: "C", TZ: "UTC" };
    const started = attempt(() => execFileSync("ps", ["-o", "lstart=", "-p", `${pid}`], { encoding: "utf8", env }));
    return started && short(started);
  }
  // The command's name, in brackets, may hold anything; the fields after it start with the state.
  const fields = file(`/proc/${pid}/stat`)
    ?.replace(/^.*\) /s, "")
    .split(" ");
  return fields?.[0] === "Z" ? "gone" : fields?.[19];
}

export function holderOf(pid: number = process.pid): string {
  return [machine(), boot(), pid, startOf(pid)].join(".");
}

/** True only with proof. A process on another machine is never provably dead. */
export function isProvablyDead(holder: string): boolean {
  const [itsMachine, itsBoot, pid, start] = holder.split(".");
  if (itsMachine !== machine() || !(Number(pid) > 0)) return false;
  if (itsBoot !== boot()) return true;
  const now = startOf(Number(pid));
  return now !== undefined && now !== start;
}

export function isAliveHere(holder: string): boolean {
  return holder.startsWith(`${machine()}.`) && !isProvablyDead(holder);
}
