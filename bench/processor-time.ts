/** Who used the processors during some work. It reads all of the machine's processes, so nothing else should run. */
import { readdirSync, readFileSync } from "node:fs";

const TICKS_A_SECOND = 100;
const SAMPLE_EVERY_MS = 250;

/** By command line; the first that matches. */
const PARTS: [name: string, pattern: RegExp][] = [
  ["the policy pack", /policy-launcher/],
  ["the lab's bridge and language host", /lab\/dist\//],
  ["the Terraform provider", /terraform-provider/],
  ["sandfleet", /sandfleet\.js/],
  ["Pulumi's engine", /^\S*pulumi\0/],
  ["Compose", /docker-compose/],
];
const REST = "the daemon, runc and the kernel";

function busyTicks(): number {
  const [, user, nice, system, , , irq, softIrq] = readFileSync("/proc/stat", "utf8").split(/\s+/);
  return [user, nice, system, irq, softIrq].reduce((sum, ticks) => sum + Number(ticks), 0);
}

function sample(seen: Map<string, { part: string; ticks: number }>): void {
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, "utf8");
      const part = PARTS.find(([, pattern]) => pattern.test(command))?.[0];
      if (part === undefined) continue;
      const afterName = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/^.*\) /s, "");
      const [user, system] = afterName.split(" ").slice(11, 13);
      seen.set(pid, { part, ticks: Number(user) + Number(system) });
    } catch {
      // It has just ended.
    }
  }
}

/** Seconds of processor time for each part. A process is counted up to its last sample. */
export async function processorSeconds(work: () => Promise<unknown>): Promise<Map<string, number>> {
  const seen = new Map<string, { part: string; ticks: number }>();
  const busyBefore = busyTicks();
  const ownBefore = process.cpuUsage();
  const timer = setInterval(() => sample(seen), SAMPLE_EVERY_MS);
  await work().finally(() => clearInterval(timer));

  const seconds = new Map<string, number>();
  for (const { part, ticks } of seen.values()) seconds.set(part, (seconds.get(part) ?? 0) + ticks / TICKS_A_SECOND);
  const { user, system } = process.cpuUsage(ownBefore);
  const named = [...seconds.values()].reduce((sum, value) => sum + value, (user + system) / 1e6);
  return seconds.set(REST, (busyTicks() - busyBefore) / TICKS_A_SECOND - named);
}
