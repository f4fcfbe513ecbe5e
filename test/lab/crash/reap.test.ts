/** This file restarts the daemon, so it has a lab to itself. */
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import {
  docker,
  environmentFile,
  fromTar,
  IDLE,
  IMAGE,
  leftovers,
  readJson,
  requireLab,
  shell,
  up,
  whenPrinted,
} from "../../support/lab.js";

requireLab("docker");

const environment = (name: string, more = {}) =>
  environmentFile({
    name,
    profile: "T0.H1.N2",
    services: { default: { ...IDLE, volumes: ["data:/data"] }, other: IDLE },
    ...more,
  });
const WRITE = "echo precious > /root/note";
const noteIn = (folder: string, name: string) =>
  fromTar(join(folder, `snapshots/final/${name}-0/default.files.tar`), "root/note");
const reap = async (...flags: string[]) => {
  const result = await sandfleet(["reap", "--format", "json", ...flags]);
  expect(result.exitCode, result.stderr).toBe(0);
  return JSON.parse(result.stdout).reaped;
};

/** Starts a run and kills its process as soon as it has printed the text. */
async function killAt(name: string, text: string, script: string, options = {}) {
  const out = join(scratch(), "out");
  const running = sandfleet(["run", environment(name), "--out", out, "--", "sh", "-c", script], options);
  await whenPrinted(running, text);
  if (name === "in-up") await expect.poll(() => leftovers(name), { timeout: 200_000, interval: 200 }).not.toEqual([]);
  running.kill("SIGKILL");
  expect((await running).signal).toBe("SIGKILL");
  return out;
}

let bystander = "";
let stranger = "";
beforeAll(async () => {
  stranger = await docker("run", "--detach", "--label=sandfleet.run=in-workload", IMAGE, "sleep", "infinity");
  bystander = await up(environment("bystander"));
});

test("after SIGKILL in the engine, the workload and the snapshot, racing reaps leave nothing but the snapshots, and touch nothing else", async () => {
  const lostHome = scratch();
  const live = sandfleet(["run", environment("living"), "--", "sh", "-c", "echo begun; cat; echo finished"], {
    stdin: "pipe",
  });
  onTestFinished(async () => {
    live.stdin?.end();
    await live;
  });
  const [, , workload, snapshot] = await Promise.all([
    whenPrinted(live, "begun"),
    killAt("in-up", "Creating", WRITE),
    killAt("in-workload", "begun", `${WRITE}; echo begun; sleep infinity`),
    killAt("in-snapshot", "Taking the snapshot", `${WRITE}; head -c 200M /dev/zero > /root/big`),
    killAt("in-amnesia", "begun", `${WRITE}; echo begun; sleep infinity`, { env: { SANDFLEET_HOME: lostHome } }),
  ]);
  rmSync(lostHome, { recursive: true });

  const planned = await reap("--dry-run");
  expect(planned.map(({ run, reason }) => `${run.replace(/-\w+$/, "")} ${reason}`).sort()).toEqual(
    ["amnesia", "snapshot", "up", "workload"].map((stage) => `in-${stage} orphaned`),
  );
  expect(await leftovers("in-workload-")).not.toEqual([]);

  const plannedAt = (stage: string) => planned.find(({ run }) => run.startsWith(`in-${stage}`));
  await Promise.all([reap(), reap(), sandfleet(["destroy", plannedAt("snapshot").run])]);
  expect(await leftovers("in-")).toEqual([expect.stringMatching(/^in-workload \w+$/)]);
  const amnesia = plannedAt("amnesia").folder;
  for (const [name, folder] of Object.entries({ workload, snapshot, amnesia })) {
    expect(await noteIn(folder, `in-${name}`)).toBe("precious");
    expect((await sandfleet(["evidence", folder])).exitCode).toBe(0);
  }
  expect(readJson(workload, "manifest.json").outcome.kind).toBe("reaped");
  expect(readJson(amnesia, "manifest.json").verdict.status).toBe("unproven");
  const stacks = readdirSync(`${process.env.SANDFLEET_HOME}/state/.pulumi/stacks/sandfleet`);
  expect(stacks.filter((name) => name.startsWith("in-"))).toEqual([]);
  expect(await reap()).toEqual([]);

  expect(await docker("inspect", "--format", "{{.State.Running}}", stranger)).toBe("true");
  expect((await shell(bystander, "echo here")).stdout).toBe("here");
  live.stdin?.end();
  expect(await live).toMatchObject({ exitCode: 0, stdout: "begun\nfinished" });
});

test("a full disk loses nothing, and snapshots go when their retention ends", async () => {
  const disk = scratch();
  await execa("mount", ["-t", "tmpfs", "-o", "size=1m", "small", disk]);
  try {
    const out = join(disk, "out");
    const file = environment("full", { snapshot: { retain: "1s" }, services: { default: IDLE } });
    const result = await sandfleet([
      "run",
      file,
      "--out",
      out,
      "--",
      "sh",
      "-c",
      `${WRITE}; head -c 5M /dev/zero > /root/big`,
    ]);
    expect(result).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/no space left.*stopped and kept/) });

    await execa("mount", ["-o", "remount,size=50m", disk]);
    expect((await sandfleet(["destroy", readJson(out, "manifest.json").run])).exitCode).toBe(0);
    expect(await noteIn(out, "full")).toBe("precious");

    await expect.poll(reap, { timeout: 60_000 }).toMatchObject([{ reason: "snapshots-expired" }]);
    expect(readdirSync(out)).not.toContain("snapshots");
    expect((await sandfleet(["evidence", out])).exitCode).toBe(0);
  } finally {
    await execa("umount", [disk]);
  }
});

test("a run whose daemon stops under it fails clearly, and is reaped once the daemon is back", async () => {
  const out = join(scratch(), "out");
  const running = sandfleet([
    "run",
    environment("outage"),
    "--out",
    out,
    "--",
    "sh",
    "-c",
    `${WRITE}; echo begun; sleep infinity`,
  ]);
  await whenPrinted(running, "begun");
  await execa(join(ROOT, "lab/daemon"), ["stop"]);
  expect(await running).toMatchObject({ exitCode: 125, stderr: expect.stringMatching(/does not answer.*kept/s) });
  expect((await sandfleet(["reap"])).exitCode).toBe(3);

  await execa(join(ROOT, "lab/daemon"), ["start"]);
  expect(await reap()).toMatchObject([{ reason: "orphaned" }]);
  expect(await noteIn(out, "outage")).toBe("precious");
  expect(await leftovers("outage-")).toEqual([]);
  expect(await leftovers("bystander-")).toHaveLength(4);
  expect(await docker("inspect", "--format", "{{.Id}}", stranger)).toBe(stranger);
  expect((await sandfleet(["doctor"])).stdout).toMatch(/ok +reaper/);
});

test("`stop --all` freezes every run before it saves and destroys any", async () => {
  const out = join(scratch(), "out");
  const script = `${WRITE}; echo begun; sleep infinity`;
  const running = sandfleet(["run", environment("halted"), "--out", out, "--", "sh", "-c", script]);
  await whenPrinted(running, "begun");

  const { exitCode, stdout, stderr } = await sandfleet(["stop", "--all", "--format", "json"]);
  expect(exitCode, stderr).toBe(0);
  expect(stderr).toMatch(/^Frozen: .*\nFrozen: /);
  expect(JSON.parse(stdout).stopped).toMatchObject([
    { run: bystander, state: "ended" },
    { state: "ended", frozen: ["halted-0"] },
  ]);
  expect(await running).toMatchObject({ exitCode: 125, stderr: expect.stringContaining("stopped on request") });
  expect(await noteIn(out, "halted")).toBe("precious");
  expect([await leftovers("halted-"), await leftovers("bystander-")]).toEqual([[], []]);
  expect(await docker("inspect", "--format", "{{.Id}}", stranger)).toBe(stranger);
});
