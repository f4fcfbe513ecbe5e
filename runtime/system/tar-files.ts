/** Adding to a tar file on disk. */
import { createReadStream, createWriteStream } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline } from "node:stream/promises";

const BLOCK = 512;
const SIZE_FIELD = { start: 124, end: 136 };
const TYPE_FIELD = 156;
const EXTENDED_HEADER = "x";
const MOST_EXTENDED_BYTES = 2 ** 20;

/** Where the entries of a file in the POSIX format end, and its closing zeros begin. */
async function endOfEntries(file: string): Promise<number> {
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
      if (!Number.isSafeInteger(size)) throw new Error(`${file} is not a tar file`);
      const isExtended = String.fromCharCode(header.readUInt8(TYPE_FIELD)) === EXTENDED_HEADER;
      announcedSize = isExtended
        ? sizeIn(await read(position + BLOCK, Math.min(size, MOST_EXTENDED_BYTES)))
        : undefined;
      position += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
    }
    return position;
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
  if ((await endOfEntries(addition)) === 0) return;
  const end = await endOfEntries(file);
  const copy = (from: { start: number; end?: number }): Promise<void> =>
    pipeline(
      createReadStream(addition, from),
      createWriteStream(file, { flags: "r+", start: end + from.start, flush: true }),
    );
  await copy({ start: 2 * BLOCK });
  await copy({ start: 0, end: 2 * BLOCK - 1 });
}
