/** How soon `stop` has frozen a fleet, against `docker pause` and the start of Node. The argument is the fleet's size. */
import { execa } from "execa";
import { CLI, docker, environmentFile, IDLE, medians, output, report, sandfleet, seconds } from "./measure.js";

const count = Number(process.argv[2] ?? 20);
const run = await sandfleet("up", environmentFile({ count, services: { default: IDLE } }));
const containers = (await docker("ps", "--quiet", "--filter", `label=sandfleet.run=${run}`)).split("\n");

/** `docker unpause` fails unless every one of them is paused. */
const thaw = (): Promise<string> => docker("unpause", ...containers);

async function untilFrozen(): Promise<number> {
  const started = performance.now();
  const child = execa(process.execPath, [CLI, "stop", run, "--keep"], { stdin: "ignore" });
  let elapsed = Number.NaN;
  for await (const line of child.iterable({ from: "stderr" }))
    if (line.startsWith("Frozen")) elapsed = (performance.now() - started) / 1000;
  await thaw();
  return elapsed;
}

async function paused(): Promise<number> {
  const elapsed = await seconds(() => docker("pause", ...containers));
  await thaw();
  return elapsed;
}

const nodeStart = (): Promise<number> => seconds(() => output(process.execPath, ["-e", ""]));
const [ours = Number.NaN, pause = Number.NaN, node = Number.NaN] = await medians(7, untilFrozen, paused, nodeStart);
report(
  `stop, until ${count} sandboxes are frozen / twice docker pause, plus Node's start`,
  [ours, 2 * pause + node],
  "s",
  "at most 1",
);
await sandfleet("destroy", run, "--discard");
