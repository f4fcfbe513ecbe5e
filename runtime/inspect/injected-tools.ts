/** Keeps one copy of the tools that a harness unpacks into every sandbox, so that each sample's snapshot need not. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rename, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { HARNESS_TOOLS_FOLDER, type HarnessTools } from "../contract/snapshot.js";
import { privateFolder } from "../system/home.js";
import { untarred } from "../system/tar-streams.js";

/** Each becomes an argument of the program that packs a snapshot. Any more are saved with their sample. */
const MOST_FILES = 2000;

async function filesIn(archive: Buffer, folder: string): Promise<HarnessTools["files"]> {
  const files = new Map<string, HarnessTools["files"][number]>();
  for await (const { header, content } of untarred(Readable.from([archive]).pipe(createGunzip()))) {
    if (header.type !== "file") continue;
    const hash = createHash("sha256");
    for await (const chunk of content) hash.update(chunk);
    const path = posix.join(folder, header.name);
    // The plain header may have been rounded up, and tar uses the extended one.
    const { mtime: exact } = (header.pax ?? {}) as { mtime?: string };
    const modified = Math.floor(exact === undefined ? (header.mtime?.getTime() ?? 0) / 1000 : Number(exact));
    files.set(path, { path, sha256: hash.digest("hex"), mode: header.mode ?? 0, modified });
  }
  return [...files.values()].slice(0, MOST_FILES);
}

export class InjectedTools {
  private readonly kept = new Map<string, Promise<HarnessTools | undefined>>();

  constructor(private readonly runFolder: string) {}

  /** `archive` is a .tar.gz on this machine. Undefined if it cannot be kept, and the snapshot then holds every file. */
  async keep({ archive, folder }: { archive: string; folder: string }): Promise<HarnessTools | undefined> {
    const key = JSON.stringify([archive, folder]);
    const keeping = this.kept.get(key) ?? this.copy(archive, posix.resolve("/", folder)).catch(() => undefined);
    this.kept.set(key, keeping);
    const tools = await keeping;
    return tools && existsSync(join(this.runFolder, tools.archive)) ? tools : undefined;
  }

  private async copy(source: string, folder: string): Promise<HarnessTools> {
    const content = await readFile(source);
    const files = await filesIn(content, folder);
    const archive = posix.join(HARNESS_TOOLS_FOLDER, `${createHash("sha256").update(content).digest("hex")}.tar.gz`);
    privateFolder(join(this.runFolder, HARNESS_TOOLS_FOLDER));
    // Another of the run's guards may be writing the same file.
    const draft = join(this.runFolder, `${archive}.${process.pid}.partial`);
    await writeFile(draft, content, { mode: 0o600, flush: true });
    await rename(draft, join(this.runFolder, archive));
    return { archive, folder, files };
  }
}
