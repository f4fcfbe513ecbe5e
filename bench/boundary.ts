/** What the gateway and the probes cost. */
import { docker, environmentFile, IDLE, medians, report, sandfleet, seconds } from "./measure.js";

const run = await sandfleet(
  "up",
  environmentFile({ profile: "T0.H1.N1", allow: ["packages.test"], services: { default: IDLE } }),
);
const containerOf = (service: string): Promise<string> =>
  docker("ps", "--quiet", "--filter", `label=sandfleet.service=${service}`);
const [sandbox, gateway] = [await containerOf("default"), await containerOf("sandfleet-gateway")];
const direct = await docker("run", "--detach", "--cpus=1", IDLE.image, ...IDLE.command);

for (const scheme of ["https", "http"]) {
  const curl = ["curl", "--silent", "--fail", "--output", "/dev/null", "--write-out", "%{speed_download}"];
  const speedIn = (container: string) => async () =>
    Number(await docker("exec", container, ...curl, `${scheme}://packages.test/bytes/1000000000`)) / 1e6;
  report(
    `${scheme} through the gateway / direct`,
    await medians(5, speedIn(sandbox), speedIn(direct)),
    "MB/s",
    "at least 0.5",
  );
}
console.log(
  `gateway memory after that: ${await docker("stats", "--no-stream", "--format", "{{.MemUsage}}", gateway)} (target 16 MB)`,
);

const verify = (): Promise<number> => seconds(() => sandfleet("verify", run));
const exec = (): Promise<number> => seconds(() => docker("exec", sandbox, "true"));
report("sandfleet verify / docker exec", await medians(11, verify, exec), "s", "at most 10");
