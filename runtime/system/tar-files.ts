/** Adding to tar files on disk, and joining them. Entries are copied as they are, byte for byte. */
import { createReadStream, createWriteStream } from "node:fs";
import { open } from "node:fs/promises";
import { posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { withHolesFilled } from "./sparse-entries.js";
import { untarred } from "./tar-streams.js";

const BLOCK = 512;
const SIZE_FIELD = { start: 124, end: 136 };
const TYPE_FIELD = 156;
const EXTENDED_HEADER = "x";
const LEADING_HEADERS = [EXTENDED_HEADER, "g", "K", "L"];
const MOST_EXTENDED_BYTES = 2 ** 20;

/** Where each entry of a file ends. The headers that describe an entry count as its start. */
async function endsOfEntries(file: string): Promise<number[]> {
  const ends: number[] = [];
  const handle = await open(file);
  const read = async (position: number, length: number): Promise<Buffer> =>
    (await handle.read(Buffer.alloc(length), 0, length, position)).buffer;
  try {
    let position = 0;
    // A size of 8 GiB or more stands in an extended header before its entry.
    let announcedSize: string | undefined;
    for (let header = await read(0, BLOCK); header.some(Boolean); header = await read(position, BLOCK)) {
      const size = Number(
        announcedSize ?? Number.parseInt(header.toString("ascii", SIZE_FIELD.start, SIZE_FIELD.end), 8),
      );
      if (!Number.isSafeInteger(size) || size < 0) throw new Error(`${file} is not a tar file`);
      const type = String.fromCharCode(header.readUInt8(TYPE_FIELD));
      announcedSize =
        type === EXTENDED_HEADER
          ? sizeIn(await read(position + BLOCK, Math.min(size, MOST_EXTENDED_BYTES)))
          : undefined;
      position += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
      if (!LEADING_HEADERS.includes(type)) ends.push(position);
    }
    return ends;
  } finally {
    await handle.close();
  }
}

/** Each record is `LENGTH KEY=VALUE\n`. A value may hold anything, so they are told apart by their lengths. */
function sizeIn(records: Buffer): string | undefined {
  for (let start = 0; start < records.length; ) {
    const length = Number.parseInt(records.toString("latin1", start, start + 12), 10);
    if (!(length > 0)) break;
    const size = /^\d+ size=(\d+)\n$/.exec(records.toString("latin1", start, start + length))?.[1];
    if (size !== undefined) return size;
    start += length;
  }
  return undefined;
}

/**
 * Adds the entries of `addition` to `file`. The first two blocks are written last, over the old closing zeros, so after a
 * crash or a full disk the file still reads as it did before.
 */
export async function appendArchive(file: string, addition: string): Promise<void> {
  if ((await endsOfEntries(addition)).length === 0) return;
  const end = (await endsOfEntries(file)).at(-1) ?? 0;
  const copy = (from: { start: number; end?: number }): Promise<void> =>
    pipeline(
      createReadStream(addition, from),
      createWriteStream(file, { flags: "r+", start: end + from.start, flush: true }),
    );
  await copy({ start: 2 * BLOCK });
  await copy({ start: 0, end: 2 * BLOCK - 1 });
}

/** For each file, the places of the entries that a later one replaces, in it or in a later file. */
async function replacedEntries(files: string[]): Promise<Set<number>[]> {
  const all: Set<number>[] = [];
  const latest = new Map<string, { replaced: Set<number>; index: number }>();
  for (const file of files) {
    const replaced = new Set<number>();
    all.push(replaced);
    let index = 0;
    for await (const entry of untarred(createReadStream(file))) {
      const path = posix.resolve("/", withHolesFilled(entry).header.name);
      const earlier = latest.get(path);
      // Names that are not UTF-8 cannot be told apart here.
      if (!path.includes("\uFFFD")) earlier?.replaced.add(earlier.index);
      latest.set(path, { replaced, index: index++ });
    }
  }
  return all;
}

/** Writes one tar file that unpacks as these would in turn, and has each path once. */
export async function joinArchives(files: string[], destination: string): Promise<void> {
  const replaced = await replacedEntries(files);
  async function* chunks(): AsyncGenerator<Buffer> {
    for (const [place, file] of files.entries()) {
      const ends = await endsOfEntries(file);
      let start = 0;
      for (const index of [...ends.keys(), ends.length]) {
        if (index < ends.length && !replaced[place]?.has(index)) continue;
        const end = ends[index - 1] ?? 0;
        if (end > start) yield* createReadStream(file, { start, end: end - 1 });
        start = ends[index] ?? 0;
      }
    }
    yield Buffer.alloc(2 * BLOCK);
  }
  await pipeline(chunks, createWriteStream(destination, { mode: 0o600 }));
}
