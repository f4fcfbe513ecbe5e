import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { ROOT, scratch } from "../../support/cli.js";
import { exampleFile, newCluster, QEMU_TEMPLATE } from "./cluster.js";

/** On two busy cores, the emulated guests take over ten minutes. */
const EMULATED = { timeout: 1_800_000 };

test("two QEMU guests at N2 pass every probe, take commands and files, and can be restored", EMULATED, async () => {
  const cluster = await newCluster();
  const vm = { image: "debian", memory: "256m" };
  const file = exampleFile(
    "n2",
    { services: { default: vm, target: vm }, exceptions: [] },
    { templates: { debian: QEMU_TEMPLATE } },
  );
  await cluster.platformUp(file);
  const id = await cluster.succeed("up", file);
  const [before] = cluster.probeRounds(id);
  expect(before.results).toContainEqual(expect.objectContaining({ probe: "probe-kernel", status: "held" }));

  const data = randomBytes(100_000);
  const folder = scratch({ "sent.bin": data });
  await cluster.succeed("cp", join(folder, "sent.bin"), `${id}:/srv`);
  await cluster.succeed("cp", `${id}:/srv/sent.bin`, join(folder, "back.bin"));
  expect(readFileSync(join(folder, "back.bin")).equals(data)).toBe(true);

  // The first line does what systemd does to the agent's processes when one of them runs out of memory.
  const script =
    "echo 1 >/sys/fs/cgroup/agent/cgroup.kill; uname -r; ip -6 -o address show eth0 >&2; perl - target; exit 7";
  const input = readFileSync(join(ROOT, "scripts/proxmox-tagged-frames.pl"));
  const result = await cluster.run(["exec", id, "--", "sh", "-c", script], { input });
  expect(result.stdout, result.stderr).toMatch(/-cloud-amd64\nanswered with this many tags: 0$/);
  expect([result.exitCode, result.stderr]).toEqual([7, expect.stringContaining("inet6 fe80::")]);

  const listing = "cd /; find etc srv usr/bin -path etc/hosts -o -type f -exec md5sum {} + | sort | md5sum";
  const original = await cluster.shell(id, `rm /etc/issue && ${listing}`);
  await cluster.succeed("snapshot", id);
  await cluster.succeed("destroy", id);
  expect(await cluster.leftovers()).toEqual([]);
  const disks = (await cluster.state()).volumes.map((volume) => `${volume.data}`);
  const saved = await Promise.all(
    disks.map((disk) =>
      execa("debugfs", ["-R", "cat /srv/sent.bin", disk], { encoding: "buffer", stripFinalNewline: false }),
    ),
  );
  expect(saved.map(({ stdout }) => data.equals(stdout))).toEqual([true, false, true, false]);

  const restored = await cluster.succeed("restore", id);
  expect(await cluster.shell(restored, listing)).toMatchObject({ exitCode: 0, stdout: original.stdout });
  expect((await cluster.shell(restored, "grep -cw target /etc/hosts")).stdout).toBe("1");
  const own = Object.entries((await cluster.state()).vms).filter(([, { pool }]) => pool);
  expect(own.map(([, { config }]) => config.unused0)).toEqual([undefined, undefined]);
  await cluster.succeed("destroy", restored, "--discard");
  expect(await cluster.leftovers()).toEqual([]);
});
