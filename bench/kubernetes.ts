/**
 * Applies the API objects of 50 and of 500 sandboxes, with pods that no node takes, and compares the times.
 * Run it with `lab/run --with kubernetes -- npx tsx bench/kubernetes.ts [SMALL_COUNT]`.
 */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ceilingOf } from "../dist/core/ceiling.js";
import { loadEnvironment } from "../dist/core/environment/load.js";
import { Engine } from "../dist/runtime/pulumi/engine.js";
import { currentStateUrl } from "../dist/runtime/pulumi/state-store.js";
import { backendDriver } from "../dist/runtime/runs/find-runs.js";
import { deployRun } from "../dist/stacks/deploy.js";

const MOST_RATIO = 12;

/** Seconds for the gated update alone. The objects go with the lab. */
async function apply(count: number, folder: string): Promise<number> {
  const written = {
    version: 1,
    name: `bench-${count}`,
    profile: "T0.H2.N1",
    allow: ["packages.test"],
    count,
    services: { default: { image: "sandfleet-lab:debian" } },
    kubernetes: { nodeSelector: { "no-such": "node" } },
  };
  const { environment } = loadEnvironment("bench.json", { read: () => JSON.stringify(written), variables: {} });
  const ownership = { run: `${environment.name}-${process.pid}`, owner: "bench" };
  const engine = await Engine.create(ownership.run, {
    folder: join(folder, ownership.run),
    stateUrl: currentStateUrl(),
    driver: await backendDriver(environment),
  });
  const start = performance.now();
  await engine.up({ program: () => deployRun({ environment, ownership }), ceiling: ceilingOf(environment) });
  const seconds = (performance.now() - start) / 1000;
  const pods = (await engine.resources()).filter(({ type }) => type.endsWith(":Pod")).length;
  if (pods !== count) throw new Error(`${pods} of ${count} pods were created`);
  console.log(`${count} sandboxes: ${seconds.toFixed(1)} s`);
  return seconds;
}

if (!process.env.SANDFLEET_LAB?.includes("kubernetes")) throw new Error("run this through lab/run --with kubernetes");
const folder = mkdtempSync(join(tmpdir(), "sandfleet-bench-"));
try {
  const count = Number(process.argv[2] ?? 50);
  const small = await apply(count, folder);
  const ratio = (await apply(count * 10, folder)) / small;
  console.log(`ten times the sandboxes: ${ratio.toFixed(1)} times the time (at most ${MOST_RATIO})`);
  process.exitCode = ratio <= MOST_RATIO ? 0 : 1;
} finally {
  rmSync(folder, { recursive: true, force: true });
}
