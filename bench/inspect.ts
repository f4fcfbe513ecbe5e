/** An Inspect evaluation with and without sandfleet. Run it in `lab/run --with docker,inspect`, and name the parts: N2, N1, warm, crowd. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CLI, docker, folderWith, IDLE, median, medians, output, report, seconds } from "./measure.js";

const TASK = readFileSync(join(import.meta.dirname, "inspect-task.py"), "utf8");
const ROUNDS = 3;

const LEVELS = {
  N2: { environment: { profile: "T0.H1.N2" }, network: { network_mode: "none" } },
  // Plain Docker has no N1. What a task with a network gets there is Compose's own.
  N1: { environment: { profile: "T0.H1.N1", allow: ["*.files.test"] }, network: {} },
};

interface Evaluation {
  level: keyof typeof LEVELS;
  /** The task's arguments. */
  size: { samples: number; calls: number; seconds?: number };
  /** Without these `samples` settings, it is plain Inspect. */
  guarded?: object;
  flags?: string[];
}

/** Both sides get the same task and compose file. Returns the folder, and throws unless every sample is correct. */
async function evaluate({ level, size, guarded, flags = [] }: Evaluation): Promise<string> {
  const { environment, network } = LEVELS[level];
  const cwd = folderWith({
    "task.py": TASK,
    "compose.yaml": { services: { default: { ...IDLE, init: true, stop_grace_period: "1s", ...network } } },
    "env.yaml": { version: 1, name: "bench", count: 0, ...environment, samples: { network: "profile", ...guarded } },
  });
  const settings = Object.entries(size).flatMap(([name, value]) => ["-T", `${name}=${value}`]);
  const inspect = ["inspect", "eval", "task.py", "--model", "mockllm/model", "--display", "plain", ...settings];
  const guard = guarded ? [process.execPath, CLI, "run", "env.yaml", "--harness", "--"] : [];
  const [program = "", ...args] = [...guard, ...inspect, ...flags];
  const printed = await output(program, args, cwd);
  if (!/^accuracy +1\.0+\b/m.test(printed)) throw new Error(`not every sample was correct:\n${printed}`);
  return cwd;
}

async function compareWhole(level: Evaluation["level"], target: string): Promise<void> {
  // This builds the gateway and scans the image, which a machine does once.
  await evaluate({ level, size: { samples: 1, calls: 1 }, guarded: {} });
  const size = { samples: 60, calls: 20 };
  const whole = (guarded?: object) => () => seconds(() => evaluate({ level, size, guarded }));
  const title = `${level}, the whole command for 60 samples of 20 tool calls / plain Inspect`;
  report(title, await medians(ROUNDS, whole({}), whole()), "s", target);
}

/** The first samples have nothing ahead of them, so every wait is printed beside the median. */
async function medianWait(guarded?: object): Promise<number> {
  const size = { samples: 12, calls: 3, seconds: 2 };
  const folder = await evaluate({ level: "N2", size, guarded });
  const waits = readFileSync(join(folder, "waits"), "utf8").trim().split("\n").map(Number);
  console.log(`  waits ${guarded ? "warm" : "plain"}: ${waits.map((wait) => wait.toFixed(2)).join(" ")}`);
  return median(waits);
}

async function inventory(): Promise<string[]> {
  const lists = ["ps --all --quiet", "network ls --quiet", "volume ls --quiet"].map((list) =>
    docker(...list.split(" ")),
  );
  return (await Promise.all(lists)).flatMap((list) => list.split("\n")).filter(Boolean);
}

const PARTS: Record<string, () => Promise<void>> = {
  N2: () => compareWhole("N2", "at most 0.8"),
  N1: () => compareWhole("N1", "at most 1"),

  async warm() {
    const waits = await medians(
      ROUNDS,
      () => medianWait({ warm: 4 }),
      () => medianWait(),
    );
    report("a sample's median wait for its sandbox, with 4 warm / plain Inspect", waits, "s", "at most 0.25");
  },

  async crowd() {
    const before = await inventory();
    const flags = ["--max-sandboxes", "32", "--max-samples", "32"];
    const whole = await seconds(() => evaluate({ level: "N1", size: { samples: 200, calls: 1 }, guarded: {}, flags }));
    const left = (await inventory()).filter((id) => !before.includes(id));
    console.log(`N1, 200 samples, 32 at a time: ${whole.toFixed(0)} s, ${left.length} left (target none)`);
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) {
  const part = PARTS[name];
  if (!part) throw new Error(`the parts are: ${Object.keys(PARTS).join(", ")}`);
  await part();
}
