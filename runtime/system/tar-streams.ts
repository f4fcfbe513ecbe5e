import { Readable } from "node:stream";
import tar from "tar-stream";

export type Header = Partial<tar.Header> & { name: string };

export interface TarEntry {
  header: Header;
  /** Whatever of it is unread is skipped when the next entry is asked for. */
  content: AsyncIterable<Buffer>;
}

/** The entries of a tar stream. Leaving the loop early closes the stream; a stream that breaks off throws. */
export async function* untarred(archive: Readable, { needsTrailer = true } = {}): AsyncGenerator<TarEntry> {
  const extract = tar.extract();
  const source = Readable.from(needsTrailer ? untilTrailer(archive) : archive, { objectMode: false });
  let current: { destroy(error: Error): void } | undefined;
  source.on("error", (error) => {
    current?.destroy(error);
    extract.destroy(error);
  });
  source.pipe(extract);
  try {
    for await (const entry of extract) {
      current = entry.on("error", () => {});
      yield { header: entry.header, content: whole(entry as AsyncIterable<Buffer>, entry.header) };
      entry.resume();
    }
  } finally {
    source.destroy();
    archive.destroy();
  }
}

const BROKE_OFF = "the archive broke off";
const TRAILER_BYTES = 1024;

/** A sender that fails halfway may close its stream as if all were well, but then the closing zeros are missing. */
async function* untilTrailer(archive: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let [tail, length] = [Buffer.alloc(0), 0];
  for await (const chunk of archive) {
    tail = Buffer.concat([tail, chunk.subarray(-TRAILER_BYTES)]).subarray(-TRAILER_BYTES);
    length += chunk.length;
    yield chunk;
  }
  if (length % 512 !== 0 || !tail.equals(Buffer.alloc(TRAILER_BYTES))) throw new Error(BROKE_OFF);
}

async function* whole(content: AsyncIterable<Buffer>, { type, size }: Header): AsyncGenerator<Buffer> {
  let length = 0;
  for await (const chunk of content) {
    length += chunk.length;
    yield chunk;
  }
  if (type === "file" && length !== size) throw new Error(BROKE_OFF);
}

/** The first chunk of some content, and all of it again. */
export async function peeked(content: AsyncIterable<Buffer>): Promise<[start: Buffer, whole: AsyncIterable<Buffer>]> {
  const chunks = content[Symbol.asyncIterator]();
  const first = await chunks.next();
  async function* whole(): AsyncGenerator<Buffer> {
    for (let next = first; !next.done; next = await chunks.next()) yield next.value;
  }
  return [first.value ?? Buffer.alloc(0), whole()];
}

/** A tar stream that `fill` writes while it is read. If `fill` throws, so does the stream. */
export function packed(fill: (pack: tar.Pack) => Promise<void>): Readable {
  const pack = tar.pack();
  async function* chunks(): AsyncGenerator<Buffer> {
    fill(pack).then(
      () => pack.finalize(),
      (error: Error) => pack.destroy(error),
    );
    yield* pack as AsyncIterable<Buffer>;
  }
  return Readable.from(chunks(), { objectMode: false });
}

/** A tar stream of small files, by name. */
export function packedFiles(files: Record<string, Buffer | string>): Readable {
  return packed(async (pack) => {
    for (const [name, content] of Object.entries(files))
      await addEntry(pack, { name, size: Buffer.byteLength(content) }, [Buffer.from(content)]);
  });
}

/** Adds an entry and waits until the reader has taken it, so that memory stays flat. */
export function addEntry(
  pack: tar.Pack,
  header: Header,
  content: AsyncIterable<Buffer> | Iterable<Buffer> = [],
): Promise<void> {
  return new Promise((resolve, reject) => {
    const sink = pack.entry(header, (error) => (error ? reject(error) : resolve())).on("error", reject);
    if ((header.type ?? "file") !== "file") return;
    const source = Readable.from(content, { objectMode: false }).on("error", reject);
    sink.on("close", () => source.destroy());
    source.pipe(sink);
  });
}

/**
 * Fails a stream that stalls or trickles, as one that a sandbox writes can. Only time spent waiting for the sender counts:
 * it may fall `graceMs` behind a pace of 32 KiB a second.
 */
export function paced(source: Readable, graceMs = 120_000): Readable {
  async function* chunks(): AsyncGenerator<Buffer> {
    let [left, since] = [graceMs, Date.now()];
    const giveUp = (): unknown => source.destroy(new Error("the sandbox sends its files too slowly, or not at all"));
    let timer = setTimeout(giveUp, left);
    try {
      for await (const chunk of source as AsyncIterable<Buffer>) {
        clearTimeout(timer);
        left = Math.min(graceMs, left - (Date.now() - since) + (chunk.length * 1000) / 2 ** 15);
        yield chunk;
        since = Date.now();
        timer = setTimeout(giveUp, Math.max(left, 0));
      }
    } finally {
      clearTimeout(timer);
    }
  }
  // The source may fail before anything reads it, and reading then throws that failure.
  source.on("error", () => {});
  return Readable.from(chunks(), { objectMode: false }).on("close", () => source.destroy());
}
