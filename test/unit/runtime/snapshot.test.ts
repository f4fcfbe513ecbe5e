/** The archiver with this machine's own Perl and tar, and the life cycle's part of a snapshot. */
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { ArchiverUnsupported, archiveTrees } from "../../../runtime/drivers/shared/archive.js";
import { RunFolder } from "../../../runtime/evidence/run-folder.js";
import { snapshotSandbox } from "../../../runtime/life-cycle/snapshot.js";
import { packedFiles } from "../../../runtime/system/tar-streams.js";
import { scratch } from "../../support/cli.js";

const sh = async (cwd: string, script: string) => (await execa("sh", ["-ec", script], { cwd })).stdout;

function perlHere(env = {}) {
  return async (program: string, args: string[], { stdout, stderr }) => {
    const child = execa("perl", ["-e", program, "--", ...args], { reject: false, buffer: false, env });
    child.stdout.pipe(stdout, { end: false });
    child.stderr.pipe(stderr, { end: false });
    await child;
  };
}

/** A run whose one sandbox is a folder that `script` fills. */
async function sandboxMadeBy(script: string, beforeFiles = async (_sink) => {}) {
  const root = scratch();
  // Node cannot remove a tree that is too deep to name.
  onTestFinished(async () => void (await sh(root, "rm -rf ./*")));
  await sh(root, script);
  const driver = {
    async snapshot(_sandbox, sink) {
      await beforeFiles(sink);
      await sink.part({ service: "default", name: "files" }, (resumeFrom) =>
        archiveTrees(
          perlHere(),
          { root, paths: ["/"], mountPoints: ["/mnt/data"] },
          { sink, name: "files.tar", resumeFrom },
        ),
      );
    },
  };
  const record = { folder: scratch(), created: "then", environment: { snapshot: { maxBytes: 2 ** 20 } } };
  const run = { id: "r", driver, record, workFolder: scratch() };
  const folder = join(record.folder, "snapshots/final/box");
  return {
    root,
    folder,
    run,
    save: (maxBytes?: number) =>
      snapshotSandbox(run, { name: "box", services: [{ id: "1" }] }, { label: "final", last: true, maxBytes }),
    names: async () => (await sh(folder, "tar -tf files.tar")).split("\n"),
    notSaved: () => JSON.parse(readFileSync(join(folder, "not-saved.json"), "utf8")),
  };
}

test("names stay bytes, holes stay holes, and a mount point is no change", async () => {
  const box = await sandboxMadeBy(String.raw`printf a >"$(printf 'caf\351')"; printf b >"$(printf 'caf\350')"
    printf c >'-x\n'; truncate -s 1T holes; printf end >>holes; mkdir -m 700 private; mkdir -p mnt/data; chmod 755 mnt`);
  await box.save();

  expect(statSync(join(box.folder, "files.tar")).size).toBeLessThan(100_000);
  const unpacked = scratch();
  const listing = String.raw`cat "$(printf 'caf\351')" "$(printf 'caf\350')" './-x\n'; tail -c 3 holes; stat -c ' %s' holes; stat -c %a private`;
  expect(await sh(unpacked, `tar -xpf ${box.folder}/files.tar; ${listing}; rm caf*`)).toBe(
    `abcend ${2 ** 40 + 3}\n700`,
  );
  if (process.getuid?.() === 0) expect(await box.names()).not.toContain("mnt/");
  expect(await box.names()).not.toContain("mnt/data/");
});

test("a file that is too large is listed while the rest is saved, and a retry adds only that file", async () => {
  const box = await sandboxMadeBy("head -c 3M /dev/urandom >a-large; head -c 600K /dev/urandom >b; echo c >c");
  await expect(box.save()).rejects.toThrow(/lacks default's "\/a-large" .*over the limit of 1 MiB.*The rest is saved/);
  expect(box.notSaved()).toEqual({
    version: 1,
    notSaved: [{ service: "default", part: "files", path: "/a-large", reason: "too-large" }],
    unlisted: 0,
  });

  const { mtimeMs } = statSync(join(box.folder, "files.tar"));
  await expect(box.save()).rejects.toThrow("a-large");
  expect(statSync(join(box.folder, "files.tar")).mtimeMs).toBe(mtimeMs);

  await box.save(2 ** 22);
  expect(await box.names()).toEqual(["b", "c", "a-large"]);
  await sh(box.root, `tar --compare -f ${box.folder}/files.tar`);
  expect(await box.save(2 ** 22)).toEqual([]);
  expect([readdirSync(box.folder), readdirSync(join(box.folder, ".."))]).toEqual([["files.tar"], ["box"]]);
  expect(new RunFolder(box.run.record.folder).snapshots()).toMatchObject([
    { file: "snapshots/final/box/files.tar", bytes: statSync(join(box.folder, "files.tar")).size },
  ]);
});

test("a retry saves everything again if the files have changed, or the earlier archive is gone", async () => {
  const box = await sandboxMadeBy("head -c 3M /dev/urandom >large; echo old >small");
  await expect(box.save()).rejects.toThrow("large");
  await sh(box.root, "rm large; echo new >small");
  await box.save();
  expect(await sh(scratch(), `tar -xf ${box.folder}/files.tar; cat small`)).toBe("new");

  await sh(box.folder, "rm files.tar");
  expect(await box.save()).toMatchObject([{ file: "snapshots/final/box.2/files.tar" }]);
});

test("a path that is too deep is listed, and what lies above it is saved", async () => {
  const box = await sandboxMadeBy(
    `echo r >result; perl -e 'for (1..30) { mkdir "d" x 200; chdir "d" x 200 } open my $f, ">", "bottom"'`,
  );
  await expect(box.save()).rejects.toThrow("longer than the 4,095 bytes");
  expect(box.notSaved().notSaved).toMatchObject([{ reason: "too-deep", path: `/${"d".repeat(200)}`.repeat(21) }]);
  expect(await box.names()).toContain("result");
});

test("very many files that do not fit are counted, and the limit holds", async () => {
  const box = await sandboxMadeBy("seq 2500 | xargs touch");
  await expect(box.save()).rejects.toThrow(/and \d+ more/);
  const { notSaved, unlisted } = box.notSaved();
  expect([notSaved.length, notSaved.length + unlisted + (await box.names()).length]).toEqual([1000, 2500]);
  expect(statSync(join(box.folder, "files.tar")).size).toBeLessThanOrEqual(2 ** 20);
});

test("a part that fails or passes the limit leaves no file, and costs the others nothing", async () => {
  const box = await sandboxMadeBy("echo r >result", async (sink) => {
    const large = { large: Buffer.alloc(2 ** 21) };
    await sink.part({ service: "db", name: "files" }, () => sink.write("db.tar", packedFiles(large)));
    await sink.part({ service: "db", name: "logs" }, () => sink.write("logs.tar", packedFiles(large), { isLog: true }));
  });
  await expect(box.save()).rejects.toThrow("lacks db's files (it is over the limit of 1 MiB");
  expect(readdirSync(box.folder).sort()).toEqual(["files.tar", "logs.tar", "not-saved.json"]);
  expect(await box.names()).toEqual(["result"]);
});

test("an archiver that dies is a failure, and one without GNU tar says so", async () => {
  const sink = { bytesLeft: 2 ** 20, write: (_name, tar) => tar.toArray() };
  const save = (run) => archiveTrees(run, { root: scratch(), paths: ["/"] }, { sink, name: "a.tar" });
  await expect(save(async () => {})).rejects.toThrow("broke off");

  const bin = scratch();
  writeFileSync(join(bin, "tar"), "#!/bin/sh\necho BusyBox\n", { mode: 0o755 });
  await expect(save(perlHere({ PATH: `${bin}:${process.env.PATH}` }))).rejects.toThrow(ArchiverUnsupported);
});
