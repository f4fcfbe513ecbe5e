import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { CLI, sandfleet, scratch } from "../../support/cli.js";
import { docker, IDLE, readJson } from "../../support/lab.js";

const TASKS = readFileSync(join(import.meta.dirname, "tasks.py"), "utf8");

export interface Sample {
  id: string;
  input: string;
  target?: string;
  [key: string]: unknown;
}

/** A folder with the tasks, their samples and an environment file. */
export function project(environment: object, samples: Sample[], files = {}) {
  const env = { version: 1, services: { default: IDLE }, ...environment };
  return scratch({ "env.yaml": env, "tasks.py": TASKS, "samples.json": samples, ...files });
}

export function inspectEval(...flags: string[]) {
  const common = ["-T", "samples=samples.json", "--model", "mockllm/model", "--display", "plain"];
  return ["inspect", "eval", "tasks.py", ...common, ...flags];
}

/** The run's folder is `out`, and the logs are in `logs`. */
export function harness(cwd: string, command: string[], ...flags: string[]) {
  return sandfleet(["run", "env.yaml", "--harness", "--out", "out", ...flags, "--", ...command], { cwd, all: true });
}

/** The samples of a folder's one JSON log, by id. */
export function loggedSamples(folder: string) {
  const [file = ""] = readdirSync(folder).filter((name) => name.endsWith(".json"));
  // Python may write NaN, which JSON lacks.
  const { samples } = JSON.parse(readFileSync(join(folder, file), "utf8").replace(/\bNaN\b/g, "null"));
  return Object.fromEntries(samples.map((sample: { id: string }) => [sample.id, sample]));
}

export function scores(folder: string) {
  const entries = Object.entries(loggedSamples(folder));
  return Object.fromEntries(entries.map(([id, sample]) => [id, sample.scores?.includes?.value ?? "error"]));
}

export function lines(cwd: string, name: string) {
  const file = join(cwd, "out", name);
  const text = existsSync(file) ? readFileSync(file, "utf8") : "";
  return text.split("\n").flatMap((line) => (line.endsWith("}") ? JSON.parse(line) : []));
}

/** The id of the sample that each snapshot is of; a snapshot of no sample is listed by its folder. */
export function snapshotted(cwd: string) {
  const ids = new Map(lines(cwd, "samples.jsonl").map(({ sandbox, sample }) => [`samples/${sandbox}`, sample?.id]));
  const folders = readJson(cwd, "out/manifest.json").snapshots.map(({ file }: { file: string }) =>
    file.split("/").slice(1, 3).join("/"),
  );
  return [...new Set<string>(folders)].map((folder) => ids.get(folder) ?? folder).sort();
}

export function snapshotOf(cwd: string, id: string, file = "default.files.tar") {
  const { sandbox } = lines(cwd, "samples.jsonl").find((entry) => entry.kind === "guarded" && entry.sample.id === id);
  return join(cwd, "out/snapshots/samples", sandbox, file);
}

export async function until(isDone: () => unknown, running: { exitCode?: number | null }) {
  while (!(await isDone())) {
    if (typeof running.exitCode === "number") throw new Error(`it ended first, with ${running.exitCode}`);
    await sleep(300);
  }
}

export async function containersOf(cwd: string) {
  const guarded = lines(cwd, "samples.jsonl").filter(({ kind }) => kind === "guarded");
  const filter = (sandbox: string) => [
    "--filter",
    `label=sandfleet.sandbox=${sandbox}`,
    "--filter",
    "label=sandfleet.service=default",
  ];
  return (await Promise.all(guarded.map(({ sandbox }) => docker("ps", "-q", ...filter(sandbox))))).filter(Boolean);
}

/** Starts a run in a process group of its own, as a shell does, and waits until so many samples are at work. */
export async function midway(cwd: string, samples: number, env = {}, flags: string[] = []) {
  const args = [
    CLI,
    "run",
    "env.yaml",
    "--harness",
    "--out",
    "out",
    "--",
    ...inspectEval("--max-sandboxes", `${samples}`, ...flags),
  ];
  const running = execa(process.execPath, args, {
    cwd,
    env,
    detached: true,
    reject: false,
    stdin: "ignore",
    all: true,
  });
  await until(async () => {
    const changes = await Promise.all((await containersOf(cwd)).map((id) => docker("diff", id)));
    return changes.filter((list) => list.includes("A /work")).length === samples;
  }, running);
  return { running };
}
