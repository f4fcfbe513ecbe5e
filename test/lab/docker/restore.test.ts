import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { sandfleet, scratch } from "../../support/cli.js";
import { docker, environmentFile, IDLE, IMAGE, leftovers, readJson, shell, up } from "../../support/lab.js";

const DOCKERFILE = `FROM ${IMAGE}
RUN mkdir -p /srv/own/data /srv/tree/old /srv/becomes-link && cd /srv && touch own/data/seed tree/old/file becomes-link/file \\
 && chown -R 1234:1234 own && chmod 700 own
VOLUME /srv/implied`;

const WORK = String.raw`set -e; cd /srv
rm /etc/issue own/data/seed; rm -r tree becomes-link; mkdir tree; echo new >tree/file; ln -s /etc becomes-link
sed -i s/games/gamez/ /etc/passwd; echo implied >implied/file; echo shared >own/data/file
echo odd >"$(printf 'not\377utf8')"; echo set >setuid; chown 7:8 setuid; chmod 4750 setuid; mkfifo pipe
truncate -s 3M holes; echo end >>holes; ln -s ../../../../etc/shadow out
mkdir -p ~/.aws; echo 'aws_secret_access_key = made by the agent' >~/.aws/credentials`;

/** Every path with its type, owner, mode and target, and each file's time and content. Docker writes the four files itself. */
const LISTING = String.raw`cd /; find . \( -path ./proc -o -path ./sys -o -path ./dev -o -path ./.dockerenv -o -path ./etc/hosts -o -path ./etc/hostname -o -path ./etc/resolv.conf \) -prune \
  -o -printf '%p %y %U:%G %m %l\n' -type f -printf '%p %Ts\n' -exec md5sum {} + | LC_ALL=C sort | cat -v`;

async function listing(run: string, service: string) {
  const { stdout, stderr, exitCode } = await shell(run, LISTING, "--service", service);
  expect(exitCode, stderr).toBe(0);
  return stdout.split("\n");
}

test("a restored sandbox matches the original file for file, under the same profile, and setup does not run again", async () => {
  const services = {
    default: { build: "app", command: IDLE.command, volumes: ["shared:/srv/own/data"], capAdd: ["FSETID"] },
    reader: { ...IDLE, volumes: ["shared:/etc/apt:ro"], dependsOn: ["default"] },
  };
  const setup = { command: ["sh", "-c", "echo once >>/srv/setups"] };
  const file = environmentFile(
    { name: "relive", profile: "T0.H1.N2", services, setup },
    { "app/Dockerfile": DOCKERFILE },
  );
  const first = join(scratch(), "first");
  const original = await up(file, "--out", first);
  expect(await shell(original, WORK)).toMatchObject({ exitCode: 0, stderr: "" });
  const before = [await listing(original, "default"), await listing(original, "reader")];
  expect(before[0]).toContain("./srv/setuid f 7:8 4750 ");
  expect((await sandfleet(["destroy", original])).exitCode).toBe(0);

  const second = join(scratch(), "second");
  const restored = await sandfleet(["restore", original, "--out", second]);
  expect(restored.exitCode, restored.stderr).toBe(0);
  expect([await listing(restored.stdout, "default"), await listing(restored.stdout, "reader")]).toEqual(before);
  expect((await sandfleet(["destroy", restored.stdout])).exitCode).toBe(0);
  expect(readJson(second, "manifest.json")).toMatchObject({
    profile: "T0.H1.N2",
    restoredFrom: { folder: first, sandbox: "relive-0" },
    verdict: { status: "held" },
  });
  expect(await leftovers("relive-")).toEqual([]);
  expect(await docker("images", "--quiet", "--filter", `label=sandfleet.run=${restored.stdout}`)).toBe("");
  const again = await sandfleet(["restore", restored.stdout]);
  expect(again).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("restore the first run again") });

  // Someone else's copy of the folder, on a machine that has no record of the run.
  const copy = join(scratch(), "copy");
  cpSync(first, copy, { recursive: true });
  const env = { SANDFLEET_HOME: scratch() };
  const refusal = async (...flags: string[]) => {
    const { exitCode, stderr } = await sandfleet(["restore", copy, ...flags], { env });
    expect(exitCode, stderr).toBe(2);
    return stderr;
  };
  expect(await refusal()).toContain("--under");
  const wider = environmentFile({ ...JSON.parse(readFileSync(file, "utf8")), profile: "T0.H1.N0" });
  expect(await refusal("--under", wider)).toContain("the snapshot was taken under T0.H1.N2");

  const archive = join(copy, "snapshots/final/relive-0/default.files.tar");
  const cwd = scratch({ file: "" });
  await execa("sh", ["-c", 'truncate -s 1T holes && tar --format=posix -cSf "$0" holes', archive], { cwd });
  expect(await refusal("--under", file)).toContain("counting the holes");
  await execa("tar", ["-cPf", archive, "--transform", "s,^,../../,", "file"], { cwd });
  expect(await refusal("--under", file)).toContain("leads out of the sandbox");
});
