/** Unpacks what a sandbox sends, which is untrusted, and accounts for every entry. */
import { copyFileSync, lstatSync, mkdirSync, renameSync, rmSync, statfsSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import type { Readable } from "node:stream";
import { InfrastructureError, InputError, messageOf, RejectedError } from "../../core/errors.js";
import { formatBytes } from "../../core/quantities.js";
import { type TarEntry, untarred } from "../system/tar-streams.js";

export interface LeftOut {
  name: string;
  why: string;
}

const LONGEST_PATH = 4095;
const LONGEST_NAME = 255;

/** An entry's path below the archive's one top entry. */
function stepsOf(name: string): string[] {
  if (name.startsWith("/") || name.split("/").includes("..")) {
    throw new RejectedError({
      message: `the sandbox sent the path ${name}, which leads outside the copy`,
      fix: "Treat that sandbox as hostile.",
    });
  }
  const [, ...steps] = name.split("/").filter((step, index) => step !== "" && (step !== "." || index === 0));
  return steps;
}

/** Makes a real directory. A link that is in the way is refused, never followed. */
function ensureDirectory(path: string): void {
  const existing = lstatSync(path, { throwIfNoEntry: false });
  if (!existing) mkdirSync(path);
  else if (!existing.isDirectory())
    throw new InputError({ file: path, message: "this is in the way of a folder", fix: "Copy to a new place." });
}

/** A rename replaces a link rather than writing through it, and a broken transfer leaves the old file whole. */
async function replace(path: string, write: (draft: string) => Promise<void> | void): Promise<void> {
  const draft = join(dirname(path), `.sandfleet-${process.pid}.partial`);
  try {
    await write(draft);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Runs of zeros become holes again, as the sender has filled them. */
async function writeSparsely(file: string, { header, content }: TarEntry): Promise<void> {
  const handle = await open(file, "wx", ((header.mode ?? 0) & 0o755) | 0o600);
  try {
    let position = 0;
    for await (const chunk of content) {
      const isHole = chunk.equals(Buffer.alloc(chunk.length));
      for (let done = 0; !isHole && done < chunk.length; )
        done += (await handle.write(chunk, done, chunk.length - done, position + done)).bytesWritten;
      position += chunk.length;
    }
    await handle.truncate(position);
  } finally {
    await handle.close();
  }
}

/** An entry cannot be skipped without reading it, which for a file of holes could take hours. So the copy ends there. */
function requireRoom(path: string, { name, size = 0 }: TarEntry["header"]): void {
  const { bavail, bsize } = statfsSync(dirname(path));
  if (size <= bavail * bsize) return;
  throw new InfrastructureError({
    message: `the copy stopped at ${JSON.stringify(name)}, whose ${formatBytes(size)} are more than the ${formatBytes(bavail * bsize)} free here`,
    fix: "Copy the other paths one by one. If the file is mostly holes, a snapshot saves it without them.",
  });
}

class Unpacker {
  private readonly written = new Set<string>();

  constructor(
    private readonly destination: string,
    private readonly source: string,
  ) {}

  /** Returns why the entry, or something below it, is not in the copy. */
  async add(entry: TarEntry): Promise<string | undefined> {
    const { name, type, linkname } = entry.header;
    const steps = stepsOf(name);
    const original = type === "link" ? this.originalOf(linkname ?? "") : undefined;
    if (type !== "file" && type !== "directory" && !original)
      return "links and devices are not copied out of a sandbox";
    // Two such names could be read as one.
    if (name.includes("\uFFFD")) return "its name is not UTF-8; a snapshot keeps such names";

    for (const depth of steps.keys()) ensureDirectory(join(this.destination, ...steps.slice(0, depth)));
    const path = join(this.destination, ...steps);
    if (type === "directory") {
      ensureDirectory(path);
      // Docker's daemon leaves out what it cannot name, and does not say so.
      const room = LONGEST_PATH - Buffer.byteLength(posix.resolve("/", this.source, ...steps));
      return room <= LONGEST_NAME ? "it is so deep that what it holds may be missing" : undefined;
    }
    requireRoom(path, entry.header);
    await replace(path, (draft) => (original ? copyFileSync(original, draft) : writeSparsely(draft, entry)));
    this.written.add(path);
    return undefined;
  }

  /** A hard link is a second name for a file, and is copied as a file if this copy has written the first. */
  private originalOf(linkname: string): string | undefined {
    const path = join(this.destination, ...linkname.split("/").slice(1));
    return this.written.has(path) ? path : undefined;
  }
}

/**
 * Unpacks an archive's one top entry, which is `source` in the sandbox, as `destination`. Only files and folders are
 * made, with no special mode bits, and only below it. Returns whatever was left out.
 */
export function unpackSafely(archive: Readable, destination: string, source = "/"): Promise<LeftOut[]> {
  return unpackEntries(untarred(archive), destination, source);
}

export async function unpackEntries(
  entries: AsyncIterable<TarEntry>,
  destination: string,
  source: string,
): Promise<LeftOut[]> {
  const unpacker = new Unpacker(destination, source);
  const leftOut: LeftOut[] = [];
  for await (const entry of entries) {
    const { name } = entry.header;
    const why = await unpacker.add(entry).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENAMETOOLONG") return "its path is too long for this machine";
      if (!["ENOSPC", "EDQUOT", "EFBIG", "EACCES", "EROFS", "EISDIR"].includes(`${error.code}`)) throw error;
      throw new InfrastructureError({
        message: `the copy stopped at ${JSON.stringify(name)}: ${messageOf(error)}`,
        fix: "Copy to another place, or copy the other paths one by one.",
      });
    });
    if (why !== undefined) leftOut.push({ name, why });
  }
  return leftOut;
}
