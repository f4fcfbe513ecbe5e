/** What sandfleet adds to Pulumi and Docker. Name the parts to run: run, compose, shares, scale, memory. */
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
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
import { processorSeconds } from "./processor-time.js";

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

const upFleet = (count: number): Promise<string> => sandfleet("up", environmentFile({ count, services: PAIR }));

async function discard(run: string): Promise<void> {
  await sandfleet("destroy", run, "--discard");
  await requireNothingLeft();
}

const COMPOSE_PROJECT = folderWith({ "compose.yaml": composeOf(50, Object.keys(PAIR)) });
const compose = (...words: string[]): Promise<string> => output("docker", ["compose", ...words], COMPOSE_PROJECT);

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
    const up = async (): Promise<number> => {
      let run = "";
      const elapsed = await seconds(async () => {
        run = await upFleet(50);
      });
      await discard(run);
      return elapsed;
    };
    const composeUp = async (): Promise<number> => {
      const elapsed = await seconds(() => compose("up", "--detach"));
      await compose("down", "--timeout", "0");
      return elapsed;
    };
    report("up of 50 two-service sandboxes / docker compose up", await medians(3, up, composeUp), "s", "at most 1.5");
  },

  async shares() {
    const show = (title: string, parts: Map<string, number>): void =>
      console.log(
        `processor seconds of ${title}: ${[...parts].map(([part, time]) => `${part} ${time.toFixed(1)}`).join("; ")}`,
      );
    let run = "";
    const ours = await processorSeconds(async () => {
      run = await upFleet(50);
    });
    show("up", ours);
    await discard(run);
    show("docker compose up", await processorSeconds(() => compose("up", "--detach")));
    await compose("down", "--timeout", "0");
  },

  async scale() {
    const total = async (count: number): Promise<number> => {
      const elapsed = await seconds(async () => sandfleet("destroy", await upFleet(count)));
      await requireNothingLeft();
      return elapsed;
    };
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
      await sandfleet("exec", run, "--", "sh", "-c", `yes | head --bytes ${size} >/root/big`);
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
