/**
 * `lab/run --with docker,inspect -- npx tsx bench/inspect.ts [--samples 60] [--rounds 3] [--many 200] [--at-once 32]`,
 * after `npm run build`. A count of 0 leaves that part out.
 */
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { loadavg, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { CLI, IDLE, ROOT } from "./measure.js";

const PROFILES = {
  N2: { most: 1.15, environment: { profile: "T0.H1.N2" }, plain: { network_mode: "none" } },
  // Plain Docker has no N1. What a task with a network gets there is Compose's own.
  N1: { most: 1.6, environment: { profile: "T0.H1.N1", allow: ["*.files.test"] }, plain: {} },
};
type Level = keyof typeof PROFILES;

const count = (value: string) => ({ type: "string", default: value }) as const;
const { values } = parseArgs({
  options: { samples: count("60"), rounds: count("3"), many: count("200"), "at-once": count("32") },
});
const [samples = 0, rounds = 0, many = 0, atOnce = 0] = [
  values.samples,
  values.rounds,
  values.many,
  values["at-once"],
].map(Number);
if (![samples, rounds, many, atOnce].every((number) => Number.isInteger(number) && number >= 0))
  throw new Error("counts are whole numbers");
if (!process.env.SANDFLEET_LAB?.includes("inspect")) throw new Error("run this through lab/run --with docker,inspect");

interface Timing {
  /** Inspect's process, which includes the guard, the builds and the verification. */
  inspect: number;
  /** With the stack and the audit. */
  whole: number;
}

/** Throws unless every sample is scored as correct. */
async function evaluate(level: Level, isGuarded: boolean, size: number, flags: string[] = []): Promise<Timing> {
  const cwd = mkdtempSync(join(tmpdir(), "sandfleet-bench-"));
  const write = (name: string, value: unknown): void => writeFileSync(join(cwd, name), JSON.stringify(value));
  const { environment, plain } = PROFILES[level];
  try {
    cpSync(join(ROOT, "test/lab/inspect/tasks.py"), join(cwd, "tasks.py"));
    write(
      "samples.json",
      Array.from({ length: size }, (_, id) => ({ id: id + 1, input: "echo $((6 * 7))", target: "42" })),
    );
    write("env.yaml", { version: 1, name: "bench", ...environment, services: { default: IDLE } });
    if (!isGuarded)
      write("compose.yaml", { services: { default: { ...IDLE, init: true, stop_grace_period: "1s", ...plain } } });

    const timed = ["bash", "-c", 'start=$EPOCHREALTIME; "$@" && echo "$start $EPOCHREALTIME" >times', "bash"];
    const inspect = "inspect eval tasks.py -T samples=samples.json --model mockllm/model --display plain".split(" ");
    const guard = [process.execPath, CLI, ..."run env.yaml --harness --out out --snapshot none --".split(" ")];
    const [program = "", ...args] = [...(isGuarded ? guard : []), ...timed, ...inspect, ...flags];
    const { stdout, durationMs } = await execa(program, args, { cwd, stdin: "ignore" });
    if (!/^accuracy +1\.0+\b/m.test(stdout)) throw new Error(`not every sample was correct:\n${stdout}`);
    const [start = 0, end = 0] = readFileSync(join(cwd, "times"), "utf8").split(" ").map(Number);
    return { inspect: end - start, whole: durationMs / 1000 };
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

function report(title: string, figures: string, isMet: boolean): void {
  console.log(`${isMet ? "met   " : "MISSED"} ${title}: ${figures}; load average ${loadavg()[0]?.toFixed(1)}`);
  if (!isMet) process.exitCode = 1;
}

function median(timings: Timing[], key: keyof Timing): number {
  return timings.map((timing) => timing[key]).sort((a, b) => a - b)[Math.floor(timings.length / 2)] ?? Number.NaN;
}

async function compare(level: Level): Promise<void> {
  const [plain, guarded]: [Timing[], Timing[]] = [[], []];
  await evaluate(level, true, 1);
  for (let round = 0; round < rounds; round++) {
    // Each side goes first in turn, so that a change of load does not favour one.
    for (const isGuarded of round % 2 === 0 ? [false, true] : [true, false])
      (isGuarded ? guarded : plain).push(await evaluate(level, isGuarded, samples));
  }
  const [ours, theirs] = [median(guarded, "inspect") / samples, median(plain, "inspect") / samples];
  const fixed = median(guarded, "whole") - median(guarded, "inspect");
  const figures = `${(ours / theirs).toFixed(2)}× (${ours.toFixed(2)} s / ${theirs.toFixed(2)} s), and ${fixed.toFixed(1)} s a run outside Inspect`;
  const { most } = PROFILES[level];
  report(`${level}, time per sample over ${samples}, at most ${most}× plain Inspect`, figures, ours / theirs <= most);
}

async function inventory(): Promise<string[]> {
  const lists = ["ps --all --quiet", "network ls --quiet", "volume ls --quiet"].map((list) =>
    execa("docker", list.split(" ")),
  );
  return (await Promise.all(lists)).flatMap(({ stdout }) => stdout.split("\n")).filter(Boolean);
}

async function crowd(): Promise<void> {
  const before = await inventory();
  const limits = ["--max-sandboxes", "--max-samples"].flatMap((flag) => [flag, `${atOnce}`]);
  const { whole } = await evaluate("N1", true, many, limits);
  const left = (await inventory()).filter((id) => !before.includes(id));
  report(
    `N1, ${many} samples, ${atOnce} at a time, nothing left`,
    `${whole.toFixed(0)} s, ${left.length} left`,
    left.length === 0,
  );
}

if (samples > 0 && rounds > 0) for (const level of ["N2", "N1"] as const) await compare(level);
if (many > 0) await crowd();
