/** What the benchmarks of live runs share. Run each with `lab/run -- npx tsx bench/NAME.ts`. */
import { mkdtempSync, writeFileSync } from "node:fs";
import { loadavg } from "node:os";
import { join } from "node:path";
import { execa } from "execa";

if (!process.env.SANDFLEET_LAB_DIR) throw new Error("run this through lab/run");

export const ROOT: string = join(import.meta.dirname, "..");
export const CLI: string = join(ROOT, "dist/scripts/sandfleet.js");
export const IDLE = { image: "sandfleet-lab:debian", command: ["sleep", "infinity"] };

/** A new folder, which goes with the lab. Objects are written as JSON. */
export function folderWith(files: Record<string, string | object> = {}): string {
  const folder = mkdtempSync(join(`${process.env.SANDFLEET_LAB_DIR}`, "bench-"));
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return folder;
}

export function environmentFile(environment: object): string {
  return join(
    folderWith({ "env.yaml": { version: 1, name: "bench", profile: "T0.H1.N2", ...environment } }),
    "env.yaml",
  );
}

export async function output(program: string, args: string[], cwd?: string): Promise<string> {
  return (await execa(program, args, { stdin: "ignore", cwd })).stdout;
}

export const sandfleet = (...args: string[]): Promise<string> => output(process.execPath, [CLI, ...args]);
export const docker = (...args: string[]): Promise<string> => output("docker", args);

export async function seconds(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** Takes the measurements in turn, round after round, so that all meet the same noise. Returns each one's median. */
export async function medians(rounds: number, ...measurements: (() => Promise<number>)[]): Promise<number[]> {
  const samples = measurements.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, measure] of measurements.entries()) samples[index]?.push(await measure());
  }
  return samples.map(median);
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

export function report(
  title: string,
  [ours = Number.NaN, reference = Number.NaN]: number[],
  unit: string,
  target: string,
): void {
  const figures = `${ours.toPrecision(3)} / ${reference.toPrecision(3)} ${unit} = ${(ours / reference).toFixed(2)}`;
  console.log(`${title}: ${figures} (target ${target}; load ${loadavg()[0]?.toFixed(1)})`);
}
