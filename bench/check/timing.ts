import { spawnSync } from "node:child_process";

export interface Timing {
  wall: number;
  /** User and system seconds, which a busy machine disturbs less than it does the wall clock. */
  cpu: number;
}

export interface Job {
  command: string[];
  /** The status that shows that it did the work, and did not just fail fast. */
  status: number;
}

function run({ command, status }: Job, env: NodeJS.ProcessEnv = {}): string {
  const script = 'TIMEFORMAT="%R %U %S"; time "$@" >/dev/null';
  const result = spawnSync("bash", ["-c", script, "bench", ...command], {
    encoding: "utf8",
    env: { ...process.env, ...env, LC_NUMERIC: "C" },
  });
  if (result.status !== status) throw new Error(`${command.join(" ")} ended with ${result.status}:\n${result.stderr}`);
  return result.stderr;
}

function timeOnce(job: Job): Timing {
  const [wall = 0, user = 0, system = 0] = (run(job).trim().split("\n").at(-1) ?? "").split(" ").map(Number);
  return { wall, cpu: user + system };
}

const median = (values: number[]): number => values.sort((a, b) => a - b)[values.length >> 1] ?? Number.NaN;

/** The median of each job, run turn about so that all meet the same load. */
export function sideBySide(jobs: Job[], rounds: number): Timing[] {
  const all = Array.from({ length: rounds }, () => jobs.map(timeOnce));
  return jobs.map((_, index) => {
    const own = all.map((round) => round[index] as Timing);
    return { wall: median(own.map(({ wall }) => wall)), cpu: median(own.map(({ cpu }) => cpu)) };
  });
}

/** The most memory that a Node.js job holds, in megabytes. */
export function peakMegabytes(job: Job): number {
  const report = 'process.on("exit", () => console.error("peak", process.resourceUsage().maxRSS))';
  const stderr = run(job, { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(report)}` });
  return (Number(/^peak (\d+)/m.exec(stderr)?.[1]) * 1024) / 1e6;
}
