/** What the gateway and the probes cost. The one argument is the size of a download in bytes, by default 1 GB. */
import { docker, environmentFile, IDLE, medians, report, sandfleet, seconds } from "./measure.js";

const start = (allow: unknown[], rest = {}): Promise<string> =>
  sandfleet("up", environmentFile({ profile: "T0.H1.N1", allow, services: { default: IDLE }, ...rest }));
const run = await start(["packages.test"]);
const inspecting = await start([{ name: "packages.test", access: "read" }], { trust: [process.env.SANDFLEET_LAB_CA] });

const containerOf = (id: string, service: string): Promise<string> =>
  docker("ps", "--quiet", "--filter", `label=sandfleet.run=${id}`, "--filter", `label=sandfleet.service=${service}`);
const sandbox = await containerOf(run, "default");
const direct = await docker("run", "--detach", "--cpus=1", IDLE.image, ...IDLE.command);
const bytes = Number(process.argv[2] ?? 1e9);

async function compareSpeed(title: string, id: string, scheme: string): Promise<void> {
  const curl = ["curl", "--silent", "--fail", "--output", "/dev/null", "--write-out", "%{speed_download}"];
  const speedIn = (container: string) => async () =>
    Number(await docker("exec", container, ...curl, `${scheme}://packages.test/bytes/${bytes}`)) / 1e6;
  const speeds = await medians(5, speedIn(await containerOf(id, "default")), speedIn(direct));
  report(`${title} through the gateway / direct`, speeds, "MB/s", "at least 0.5");
}

async function reportMemory(id: string, target: string): Promise<void> {
  const gateway = await containerOf(id, "sandfleet-gateway");
  const usage = await docker("stats", "--no-stream", "--format", "{{.MemUsage}}", gateway);
  console.log(`gateway memory after that: ${usage} (target ${target})`);
}

await compareSpeed("https", run, "https");
await compareSpeed("http", run, "http");
await reportMemory(run, "16 MB");
await compareSpeed("inspected https", inspecting, "https");
await reportMemory(inspecting, "32 MB");

const verify = (): Promise<number> => seconds(() => sandfleet("verify", run));
const exec = (): Promise<number> => seconds(() => docker("exec", sandbox, "true"));
report("sandfleet verify / docker exec", await medians(11, verify, exec), "s", "at most 10");
