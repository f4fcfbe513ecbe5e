/** GNU tar stores a file with holes as a map of its data, in decimal lines, and then that data alone. */
import { MIB } from "../../core/quantities.js";
import type { TarEntry } from "./tar-streams.js";

const BLOCK = 512;
const MOST_MAP_BYTES = 16 * MIB;
const ZEROS = Buffer.alloc(MIB);

interface Extent {
  offset: number;
  length: number;
}

/** The map, and its size in the archive; undefined while `start` holds only part of it. */
function parseMap(start: Buffer): { extents: Extent[]; bytes: number } | undefined {
  const text = start.toString("latin1");
  const count = Number.parseInt(text, 10);
  const lines = text.split("\n", 2 * count + 2);
  if (!(count >= 0) || start.length > MOST_MAP_BYTES) throw new Error("a file's map of holes is damaged");
  if (lines.length < 2 * count + 2) return undefined;
  const bytes = Math.ceil((lines.slice(0, -1).join("\n").length + 1) / BLOCK) * BLOCK;
  const extents = Array.from({ length: count }, (_, index) => ({
    offset: Number(lines[2 * index + 1]),
    length: Number(lines[2 * index + 2]),
  }));
  return start.length < bytes ? undefined : { extents, bytes };
}

function* zeros(length: number): Generator<Buffer> {
  for (let left = length; left > 0; left -= ZEROS.length) yield ZEROS.subarray(0, Math.min(left, ZEROS.length));
}

async function* filled(content: AsyncIterable<Buffer>, size: number): AsyncGenerator<Buffer> {
  const chunks = content[Symbol.asyncIterator]();
  const more = async (): Promise<Buffer> => {
    const { done, value } = await chunks.next();
    if (done) throw new Error("a file with holes broke off");
    return value;
  };
  let pending = await more();
  let map = parseMap(pending);
  while (!map) {
    pending = Buffer.concat([pending, await more()]);
    map = parseMap(pending);
  }
  pending = pending.subarray(map.bytes);

  let position = 0;
  for (const { offset, length } of map.extents) {
    if (!(offset >= position && length >= 0 && offset + length <= size))
      throw new Error("a file's map of holes is damaged");
    yield* zeros(offset - position);
    for (position = offset; position < offset + length; ) {
      if (pending.length === 0) pending = await more();
      const data = pending.subarray(0, offset + length - position);
      pending = pending.subarray(data.length);
      position += data.length;
      yield data;
    }
  }
  yield* zeros(size - position);
}

/** The entry under its true name and size. Its holes become zeros only as they are read. */
export function withHolesFilled(entry: TarEntry): TarEntry {
  const pax = (entry.header.pax ?? {}) as Record<string, string | undefined>;
  const name = pax["GNU.sparse.name"];
  const size = Number(pax["GNU.sparse.realsize"]);
  if (name === undefined || !Number.isSafeInteger(size)) return entry;
  return { header: { ...entry.header, name, size, pax: undefined }, content: filled(entry.content, size) };
}
