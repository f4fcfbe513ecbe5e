/** What sandfleet adds to Pulumi and Docker. Name the parts to run: run, compose, scale, memory. */
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import {
  CLI,
  docker,
  environmentFile,
  folderWith,
  IDLE,
  medians,
  output,
  ROOT,
  report,
  sandfleet,
  seconds,
} from "./measure.js";

const PAIR = { default: IDLE, other: IDLE };

/** The same topology for Compose: each sandbox's services on an internal network of their own, with the same limits. */
function composeOf(count: number, names: string[]): object {
  const sandboxes = Array.from({ length: count }, (_, index) => index);
  const hardened = {
    ...IDLE,
    init: true,
    cap_drop: ["ALL"],
    security_opt: ["no-new-privileges:true"],
    cpus: 1,
    mem_limit: "512m",
    pids_limit: 256,
  };
  const network = (index: number): object => ({
    internal: true,
    driver_opts: { "com.docker.network.bridge.inhibit_ipv4": "true" },
    ipam: { config: [{ subnet: `10.70.${index}.0/29` }] },
  });
  return {
    services: Object.fromEntries(
      sandboxes.flatMap((index) => names.map((name) => [`${name}${index}`, { ...hardened, networks: [`n${index}`] }])),
    ),
    networks: Object.fromEntries(sandboxes.map((index) => [`n${index}`, network(index)])),
  };
}

async function requireNothingLeft(): Promise<void> {
  const left = [
    await docker("ps", "--all", "--quiet"),
    await docker("network", "ls", "--quiet", "--filter", "type=custom"),
  ];
  if (left.join("") !== "") throw new Error(`left behind: ${left}`);
}

/** In seconds. `created` is the part of `up` that comes before its verification. */
async function upAndDestroy(count: number): Promise<{ created: number; up: number; whole: number }> {
  const started = performance.now();
  const elapsed = (): number => (performance.now() - started) / 1000;
  const child = execa(process.execPath, [CLI, "up", environmentFile({ count, services: PAIR })], { stdin: "ignore" });
  let created: number | undefined;
  for await (const line of child.iterable({ from: "stderr" })) if (line.startsWith("Verifying")) created ??= elapsed();
  const up = elapsed();
  await sandfleet("destroy", (await child).stdout);
  const whole = elapsed();
  await requireNothingLeft();
  return { created: created ?? Number.NaN, up, whole };
}

const PARTS: Record<string, () => Promise<void>> = {
  async run() {
    const args = { profile: "T0.H1.N2", services: { default: IDLE } };
    const project = folderWith({
      "Pulumi.yaml": { name: "bare", runtime: { name: "nodejs", options: { typescript: false } }, main: "index.mjs" },
      "index.mjs": `import { DockerFleet } from "${ROOT}/dist/components/docker/index.js"; new DockerFleet("bare", ${JSON.stringify(args)});`,
    });
    symlinkSync(join(ROOT, "node_modules"), join(project, "node_modules"));
    const pulumi = (...words: string[]): Promise<string> => output("pulumi", [...words, "--non-interactive"], project);
    await pulumi("stack", "init", "bench");
    const bare = (): Promise<number> => seconds(() => pulumi("up", "--yes").then(() => pulumi("destroy", "--yes")));
    const whole = (): Promise<number> => seconds(() => sandfleet("run", environmentFile(args), "--", "true"));
    report("a whole run of one N2 sandbox / pulumi up and destroy", await medians(7, whole, bare), "s", "at most 1.5");
  },

  async compose() {
    const project = folderWith({ "compose.yaml": composeOf(50, Object.keys(PAIR)) });
    const { created, up } = await upAndDestroy(50);
    const theirs = await seconds(() => output("docker", ["compose", "up", "--detach"], project));
    await output("docker", ["compose", "down", "--timeout", "0"], project);
    report("up of 50 two-service sandboxes / docker compose up", [up, theirs], "s", "at most 1.5");
    report("the same, less the verification", [created, theirs], "s", "none");
  },

  async scale() {
    const total = async (count: number): Promise<number> => (await upAndDestroy(count)).whole;
    report(
      "up, verify and destroy of 100 two-service sandboxes / of 10",
      [await total(100), await total(10)],
      "s",
      "at most 12",
    );
  },

  async memory() {
    const run = await sandfleet("up", environmentFile({ services: { default: IDLE } }));
    const folder = folderWith({
      "peak.cjs":
        'process.on("exit", () => require("fs").writeFileSync(__dirname + "/peak", `${process.resourceUsage().maxRSS}`));',
    });
    const peakWith = async (size: string): Promise<number> => {
      await sandfleet("exec", run, "--", "truncate", "--size", size, "/root/big");
      await output(process.execPath, ["--require", join(folder, "peak.cjs"), CLI, "snapshot", run]);
      return Number(readFileSync(join(folder, "peak"), "utf8")) / 1024;
    };
    report(
      "peak memory of a 2 GB snapshot / of a 200 MB one",
      [await peakWith("2G"), await peakWith("200M")],
      "MiB",
      "about 1",
    );
    await sandfleet("destroy", run, "--discard");
  },
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS)) {
  const part = PARTS[name];
  if (!part) throw new Error(`the parts are: ${Object.keys(PARTS).join(", ")}`);
  await part();
}
