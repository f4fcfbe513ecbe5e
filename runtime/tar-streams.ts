import { Readable } from "node:stream";
import tar from "tar-stream";

export type Header = Partial<tar.Header> & { name: string };

export interface TarEntry {
  header: Header;
  /** Whatever of it is unread is skipped when the next entry is asked for. */
  content: AsyncIterable<Buffer>;
}

/** The entries of a tar stream. Leaving the loop early closes the stream; a stream that breaks off throws. */
export async function* untarred(archive: Readable): AsyncGenerator<TarEntry> {
  const extract = tar.extract();
  archive.on("error", (error) => extract.destroy(error));
  archive.pipe(extract);
  try {
    for await (const entry of extract) {
      yield { header: entry.header, content: entry as AsyncIterable<Buffer> };
      entry.resume();
    }
  } finally {
    archive.destroy();
  }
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
