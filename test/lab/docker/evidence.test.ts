import { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { containerOf, docker, environmentFile, IDLE, leftovers, readJson, requireLab } from "../../support/lab.js";

requireLab("docker");

/** Starts an N1 run in a home of its own, and has it ask for a refused name and an allowed one. */
async function usedRun(name: string) {
  const home = join(scratch(), "my home #1 é%20");
  const out = join(scratch(), "out");
  const env = { SANDFLEET_HOME: home, BUILDX_BUILDER: "another", DOCKER_CONTEXT: "default" };
  const command = (...args: string[]) => sandfleet(args, { env });
  const file = environmentFile({ name, profile: "T0.H1.N1", allow: ["ok.test"], services: { default: IDLE } });
  const started = await command("up", file, "--out", out);
  expect(started.exitCode, started.stderr).toBe(0);
  const run = started.stdout;
  await command("exec", run, "--", "sh", "-c", "curl -s https://refused.test; curl -s https://ok.test");
  return { run, home, out, command, stack: join(home, `state/.pulumi/stacks/sandfleet/${run}.json`) };
}

describe.concurrent("the evidence of a run", () => {
  test("names a rotated log, a removed gateway and a damaged state, and the run still ends", async () => {
    const { run, out, command, stack } = await usedRun("spoilt");
    expect((await command("denied", run)).stdout).toMatch(/^SANDBOX.*\n.* 1 +refused\.test/);

    const gateway = await containerOf(run, "spoilt-0", GATEWAY_SERVICE);
    await docker("exec", gateway, "sh", "-c", "yes $(printf %04000d 0) | head -c 62000000 > /proc/1/fd/2");
    expect((await command("denied", run)).stdout).toMatch(/oldest lines were dropped.* 1 +refused\.test/s);

    await docker("rm", "--force", gateway);
    expect(await command("verify", run)).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining("the gateway is not running"),
    });

    truncateSync(stack, 500);
    const ended = await command("destroy", run);
    expect(ended).toMatchObject({ exitCode: 0, stderr: expect.stringContaining(`${stack} is damaged`) });
    expect(await leftovers("spoilt-")).toEqual([]);
    const { stage, verdict } = readJson(out, "manifest.json");
    expect([stage, verdict.status]).toEqual(["ended", "unproven"]);
    expect(new Set(verdict.missing.map(({ kind }) => kind))).toEqual(new Set(["probe", "egress-log"]));
    expect(readFileSync(join(out, "report.html"), "utf8")).toMatch(/oldest lines were dropped.*refused\.test/s);
  });

  test("outlives a lost record and a discard, and leaves nothing in Pulumi's state", async () => {
    const { run, home, out, command } = await usedRun("unrecorded");
    rmSync(join(home, "records", `${run}.json`));
    const ended = await command("destroy", run, "--discard");
    expect(ended).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("was refused 1 name") });

    expect(JSON.parse((await command("denied", run, "--format", "json")).stdout)).toMatchObject({
      denied: [{ name: "refused.test", count: 1 }],
      unavailable: [],
    });
    expect(readJson(out, "manifest.json").verdict.headline).toBe("Held at the start, and not tested at the end");
    const state = readdirSync(join(home, "state"), { recursive: true, encoding: "utf8" });
    expect(state.filter((path) => path.includes(run))).toEqual([]);
  });

  test("is sealed although a killed engine left its lock and empty sidecars, which ours never writes", async () => {
    const { run, home, command, stack } = await usedRun("sidecars");
    const state = join(home, "state/.pulumi");
    const stateFiles = () => readdirSync(state, { recursive: true, encoding: "utf8" });
    expect(stateFiles().filter((path) => path.endsWith(".attrs"))).toEqual([]);

    const lock = join(state, `locks/organization/sandfleet/${run}/killed.json`);
    const pidOfNoProcess = 2 ** 22 + 1;
    mkdirSync(join(lock, ".."), { recursive: true });
    writeFileSync(
      lock,
      JSON.stringify({ pid: pidOfNoProcess, username: "root", hostname: hostname(), timestamp: new Date() }),
    );
    for (const file of [stack, lock, join(state, "meta.yaml")]) writeFileSync(`${file}.attrs`, "");

    const ended = await command("destroy", run);
    expect(ended).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining("damaged") });
    expect(await leftovers("sidecars-")).toEqual([]);
    expect(stateFiles().filter((path) => path.includes(run))).toEqual([]);
  });
});
