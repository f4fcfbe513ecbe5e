/** `snapshot cat`, and `cp` out of a run that has ended. */
import { posix } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { InputError } from "../../../core/errors.js";
import type { TarEntry } from "../../system/tar-streams.js";
import { destinationOf } from "../copy.js";
import { type LeftOut, unpackEntries } from "../unpack.js";
import { isAtOrBelow, pathInSandbox, type SavedEntry, type SavedService } from "./saved-service.js";

async function notInSnapshot(saved: SavedService, path: string): Promise<InputError> {
  const { deleted, notSaved } = await saved.state();
  const isUnder = (tops: string[]): boolean => tops.some((top) => isAtOrBelow(path, top));
  let why = "it is as the image has it, or never existed";
  if (isUnder(deleted)) why = "it was deleted";
  else if (isUnder(notSaved)) why = "it could not be saved";
  return new InputError({
    message: `the snapshot of ${saved.sandbox}/${saved.service} has no ${path}: ${why}`,
    fix: "See `sandfleet snapshot diff` for what it has.",
  });
}

/** The place and header of the last entry for a path. */
async function lastEntryOf(saved: SavedService, path: string): Promise<{ index: number; header: TarEntry["header"] }> {
  let found: { index: number; header: TarEntry["header"] } | undefined;
  let index = 0;
  for await (const entry of saved.entries()) {
    if (entry.path === path) found = { index, header: entry.header };
    index++;
  }
  if (found) return found;
  throw await notInSnapshot(saved, path);
}

/** A file's entry, which can be read until the next is asked for. A second name gives the file; a link is not followed. */
async function* fileAt(saved: SavedService, path: string): AsyncGenerator<SavedEntry> {
  const named = await lastEntryOf(saved, path);
  const { index: wanted, header } =
    named.header.type === "link" ? await lastEntryOf(saved, pathInSandbox(named.header.linkname ?? "")) : named;
  if (header.type !== "file") {
    const kind = header.type === "symlink" ? `a link to ${JSON.stringify(header.linkname)}` : `a ${header.type}`;
    throw new InputError({ message: `${path} is ${kind}`, fix: "Name a file." });
  }
  let index = 0;
  for await (const entry of saved.entries()) if (index++ === wanted) return yield entry;
}

export async function printSaved(saved: SavedService, path: string, output: Writable): Promise<void> {
  for await (const { content } of fileAt(saved, pathInSandbox(path))) await pipeline(content, output);
}

/** As `cp -r`, of what the snapshot has: below a folder of the image, that is only what changed. */
export async function copySaved(saved: SavedService, source: string, destination: string): Promise<LeftOut[]> {
  const top = pathInSandbox(source);
  const nameOf = (path: string): string => posix.join(posix.basename(top) || "root", posix.relative(top, path));
  let isFound = false;
  async function* entries(): AsyncGenerator<TarEntry> {
    for await (const { path, header, content } of saved.entries()) {
      if (!isAtOrBelow(path, top)) continue;
      isFound = true;
      const original = header.type === "link" ? pathInSandbox(header.linkname ?? "") : undefined;
      if (original === undefined) yield { header: { ...header, name: nameOf(path) }, content };
      else if (isAtOrBelow(original, top))
        yield { header: { ...header, name: nameOf(path), linkname: nameOf(original) }, content };
      else
        for await (const file of fileAt(saved, path))
          yield { header: { ...file.header, name: nameOf(path) }, content: file.content };
    }
  }
  const leftOut = await unpackEntries(entries(), destinationOf(top, destination), top);
  if (!isFound) throw await notInSnapshot(saved, top);
  const missing = (await saved.state()).notSaved.filter((path) => isAtOrBelow(path, top));
  return [...leftOut, ...missing.map((path) => ({ name: nameOf(path), why: "it is not in the snapshot" }))];
}
