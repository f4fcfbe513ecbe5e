/** The stream of `docker save`, in which what says how the pieces fit together may come last. */
import { posix } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { MIB } from "../../core/quantities.js";
import { peeked, type TarEntry, untarred } from "./tar-streams.js";

const MOST_JSON_BYTES = 16 * MIB;

export interface ImageConfiguration {
  config?: { Labels?: Record<string, string> | null } & Record<string, unknown>;
  history?: { created_by?: string; comment?: string }[];
  rootfs: { diff_ids: string[] };
}

export interface ImageLayout {
  configuration: ImageConfiguration;
  /** The entries that are its layers, from the bottom up. */
  layers: string[];
}

function parsed(bytes: Buffer): unknown {
  try {
    return JSON.parse(`${bytes}`);
  } catch {
    return undefined;
  }
}

/** `onBlob` gets each entry that is not JSON, and so each layer. */
export async function readImageArchive(
  archive: Readable,
  onBlob: (entry: TarEntry) => Promise<void>,
): Promise<ImageLayout> {
  const documents = new Map<string, unknown>();
  // A layer that the image has twice may be a link the second time.
  const links = new Map<string, string>();
  for await (const { header, content } of untarred(archive)) {
    if (header.type === "symlink") links.set(header.name, posix.join(header.name, "..", header.linkname ?? ""));
    if (header.type !== "file") continue;
    const [start, whole] = await peeked(content);
    const mayBeJson = /^[[{]/.test(start.toString("latin1", 0, 1)) && (header.size ?? 0) <= MOST_JSON_BYTES;
    const bytes = mayBeJson ? await buffer(whole) : undefined;
    const document = bytes && parsed(bytes);
    if (document) documents.set(header.name, document);
    else await onBlob({ header, content: bytes ? Readable.from([bytes]) : whole });
  }
  const [image] = (documents.get("manifest.json") ?? []) as { Config: string; Layers: string[] | null }[];
  const configuration = documents.get(image?.Config ?? "") as ImageConfiguration | undefined;
  if (!image || !configuration) throw new Error("the daemon's export of the image has no manifest");
  return { configuration, layers: (image.Layers ?? []).map((name) => links.get(name) ?? name) };
}
