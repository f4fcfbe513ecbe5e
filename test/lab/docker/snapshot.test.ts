/** Workloads that try to spoil their snapshot. The group docker-28 runs this file on the other engine. */
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, fromTar, IDLE, leftovers, readJson, requireLab, shell, up } from "../../support/lab.js";

requireLab("docker");

const sh = async (cwd: string, script: string) => (await execa("sh", ["-ec", script], { cwd })).stdout;

const HIDE = String.raw`set -e
  cp -p /etc/passwd /tmp/time; sed 's/^games/gamez/' /etc/passwd >/tmp/new; cat /tmp/new >/etc/passwd
  touch -r /tmp/time /etc/passwd; rm /tmp/new /tmp/time
  printf a >"$(printf '/root/caf\351')"; printf b >"$(printf '/root/caf\350')"
  python3 -c 'import os; open("/root/marked", "w"); os.setxattr("/root/marked", "user.note", b"hidden")'
  chown 3000000:3000001 /root/marked
  truncate -s 1T /root/holes /data/holes; echo end >>/data/holes
  chmod 1777 /srv; touch /srv/new
  rm -r /etc/issue /etc/skel; mkdir /etc/skel
  echo '192.0.2.1 planted.test' >>/etc/hosts`;

const SPOIL = `head -c 30M /dev/urandom >/root/large
  cd /tmp; perl -e 'for (1..30) { mkdir "d" x 200; chdir "d" x 200 } open my $f, ">", "bottom"'; echo r >/tmp/result`;

test("a snapshot finds what was hidden, names what it lacks, and copies nothing twice", async () => {
  const out = join(scratch(), "out");
  const file = environmentFile({
    name: "spoil",
    profile: "T0.H1.N2",
    count: 2,
    snapshot: { maxSize: "20m" },
    services: { default: { ...IDLE, volumes: ["data:/data"] } },
  });
  const run = await up(file, "--out", out);
  expect(await shell(run, HIDE, "--sandbox", "spoil-0")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await shell(run, SPOIL, "--sandbox", "spoil-1")).toMatchObject({ exitCode: 0, stderr: "" });

  const live = await sandfleet(["snapshot", run]);
  expect(live).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("spoil-1 lacks") });
  const [label] = readdirSync(join(out, "snapshots"));
  expect(await fromTar(join(out, "snapshots", label, "spoil-0/default.files.tar"), "etc/passwd")).toContain("gamez");

  const first = await sandfleet(["destroy", run]);
  expect(first.exitCode, first.stderr).toBe(3);
  expect(first.stderr).toMatch(/spoil-1 lacks.*4,095 bytes.*"\/root\/large".*stopped and kept/);
  expect(first.stderr).not.toContain("warning: default");

  const whole = join(out, "snapshots/final/spoil-0");
  const unpacked = scratch();
  await sh(unpacked, `for part in ${whole}/*.tar; do tar --xattrs --numeric-owner -xpf $part; done`);
  const findings = String.raw`grep -c gamez etc/passwd; cat "$(printf 'root/caf\351')" "$(printf 'root/caf\350')"; echo; rm root/caf*
    stat -c %u:%g root/marked; stat -c %s root/holes; tail -c 4 data/holes; stat -c %a srv; grep -c planted etc/hosts`;
  expect((await sh(unpacked, findings)).split("\n")).toEqual([
    "1",
    "ab",
    "3000000:3000001",
    `${2 ** 40}`,
    "end",
    "1777",
    "1",
  ]);
  expect(await sh(whole, "tar --xattrs -tvvf default.files.tar root/marked")).toContain("user.note");
  expect(readJson(unpacked, "state.json")).toMatchObject({
    deleted: expect.arrayContaining(["/etc/issue", "/etc/skel/.bashrc"]),
    notSaved: ["/dev", "/dev/shm"],
  });
  expect(existsSync(join(whole, "not-saved.json"))).toBe(false);

  const partial = join(out, "snapshots/final/spoil-1");
  const reasons = () => readJson(partial, "not-saved.json").notSaved.map(({ reason }) => reason);
  expect(reasons()).toEqual(["too-deep", "too-large"]);
  expect(await fromTar(join(partial, "default.files.tar"), "tmp/result")).toBe("r");
  expect(JSON.parse(await fromTar(join(partial, "default.logs.tar"), "state.json")).notSaved).toContain("/root/large");

  const copy = await sandfleet(["cp", `${run}:/tmp`, join(scratch(), "t"), "--sandbox", "spoil-1"]);
  expect(copy).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/may be missing|too long/) });
  const holes = await sandfleet(["cp", `${run}:/root/holes`, scratch(), "--sandbox", "spoil-0"]);
  expect(holes).toMatchObject({ exitCode: 3, stderr: expect.stringContaining('stopped at "holes"') });

  const written = statSync(join(whole, "default.files.tar")).mtimeMs;
  expect((await sandfleet(["destroy", run, "--max-size", "40m"])).exitCode).toBe(3);
  expect(reasons()).toEqual(["too-deep"]);
  expect(await sh(partial, "tar -tf default.files.tar | grep -c -e root/large -e tmp/result")).toBe("2");
  expect(statSync(join(whole, "default.files.tar")).mtimeMs).toBe(written);
  expect(readdirSync(join(out, "snapshots/final"))).toEqual(["spoil-0", "spoil-1"]);

  expect((await sandfleet(["destroy", run, "--discard"])).exitCode).toBe(0);
  expect(await leftovers("spoil-")).toEqual([]);
  expect((await sandfleet(["evidence", out])).exitCode).toBe(0);
  expect(reasons()).toEqual(["too-deep"]);

  const { stdout, stderr } = await sandfleet(["snapshot", "diff", run]);
  expect(stdout, stderr).toMatch(
    /deleted +\/etc\/issue\n+changed +\/etc\/passwd .*added +\/root\/marked .*\n-games.*\n\+gamez/s,
  );
  expect((await sandfleet(["snapshot", "cat", out, "/tmp/result", "--sandbox", "1"])).stdout).toBe("r");
});
