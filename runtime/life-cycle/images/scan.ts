/** Reads an image once, as a stream, for credentials. What it finds says where and of what kind, and never what. */
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { pipeline, Readable, type Transform } from "node:stream";
import zlib from "node:zlib";
import { causeOf } from "../../../core/errors.js";
import { credentialInFile, isPackageSample, isWorthReading } from "../../../core/file-secrets.js";
import { CREDENTIAL_FORMATS, credentialIn, looksSecret, redact } from "../../../core/secrets.js";
import { homePath, readJsonIfSound, writeJson } from "../../system/home.js";
import { type ImageConfiguration, readImageArchive } from "../../system/image-archive.js";
import { peeked, type TarEntry, untarred } from "../../system/tar-streams.js";

/** Raise it with any change to what is found, but for the formats of credentials, which are part of the cache's key. */
const SCAN_VERSION = 1;
/** More than the longest credential, so that one which two chunks share is seen whole. */
const OVERLAP = 1024;
const MOST_OF_EACH_SORT = 200;
const WHITEOUT = ".wh.";
const OPAQUE = ".wh..wh..opq";

export interface ImageSecret {
  kind: string;
  /** A file's path, or a place in the image's history or configuration. */
  place: string;
  /** For a file, from 1. */
  layer?: number;
  /** A later layer deletes the file, which anyone who has the image can still read. */
  isDeleted?: boolean;
  /** `sample`: a package's own test data or documentation. `guess`: only its name says that it is a secret. */
  doubt?: "sample" | "guess";
}

export interface ImageScan {
  secrets: ImageSecret[];
  /** Why some of the image was not read. */
  unread: string[];
}

interface LayerScan {
  secrets: ImageSecret[];
  /** Each path that it deletes, with all that is below. */
  deletes: string[];
}

async function cached<Scan>(
  digest: string,
  scan: () => Promise<Scan>,
  isWhole: (scan: Scan) => boolean,
): Promise<Scan> {
  const key = createHash("sha256")
    .update(`${digest} ${Object.values(CREDENTIAL_FORMATS)}`)
    .digest("hex");
  const file = homePath("image-scans", `${key}.json`);
  const stored = readJsonIfSound(file) as { version?: number; scan: Scan } | undefined;
  if (stored?.version === SCAN_VERSION) return stored.scan;
  const fresh = await scan();
  if (isWhole(fresh)) writeJson(file, { version: SCAN_VERSION, scan: fresh });
  return fresh;
}

async function credentialInEntry(path: string, content: AsyncIterable<Buffer>): Promise<string | undefined> {
  const [start, whole] = await peeked(content);
  if (!isWorthReading(path, start)) return undefined;
  let text = "";
  for await (const chunk of whole) {
    text = text.slice(-OVERLAP) + chunk.toString("latin1");
    const kind = credentialInFile(path, text);
    if (kind) return kind;
  }
  return undefined;
}

function decompressorOf(start: Buffer): Transform | undefined {
  const magic = start.toString("hex", 0, 4);
  if (magic.startsWith("1f8b")) return zlib.createGunzip();
  if (magic !== "28b52ffd") return undefined;
  const { createZstdDecompress } = zlib as { createZstdDecompress?: () => Transform };
  if (!createZstdDecompress) throw new Error("it is compressed with zstd, which needs Node.js 22.15 or later");
  return createZstdDecompress();
}

async function scanLayer(content: AsyncIterable<Buffer>): Promise<LayerScan> {
  const [start, whole] = await peeked(content);
  const source = Readable.from(whole, { objectMode: false });
  const decompressor = decompressorOf(start);
  const scan: LayerScan = { secrets: [], deletes: [] };
  const counts = { sample: 0, other: 0 };
  // Some builders write no closing blocks. The export around the layer vouches for its length.
  const entries = untarred(decompressor ? pipeline(source, decompressor, () => {}) : source, { needsTrailer: false });
  for await (const { header, content: file } of entries) {
    const path = posix.resolve("/", header.name);
    const { dir, base } = posix.parse(path);
    if (base.startsWith(WHITEOUT)) {
      scan.deletes.push(base === OPAQUE ? dir : posix.join(dir, base.slice(WHITEOUT.length)));
      continue;
    }
    const kind = header.type === "file" ? await credentialInEntry(path, file) : undefined;
    if (kind === undefined) continue;
    const doubt = isPackageSample(path) ? "sample" : undefined;
    if (++counts[doubt ?? "other"] <= MOST_OF_EACH_SORT) scan.secrets.push({ kind, place: redact(path), doubt });
  }
  return scan;
}

function secretInText(place: string, text: string): ImageSecret[] {
  const kind = credentialIn(text);
  if (kind) return [{ kind, place }];
  const isSuspect = text.split(/[\s"]+/).some(looksSecret);
  return isSuspect ? [{ kind: "what its name calls a secret", place, doubt: "guess" }] : [];
}

/** Build arguments end up in the history. */
function secretsInConfiguration({ config = {}, history = [] }: ImageConfiguration): ImageSecret[] {
  const { Env, ...settings } = config;
  const variables = (Array.isArray(Env) ? Env : []).map(String);
  return [
    ...variables.flatMap((entry) => secretInText(`the variable ${redact(`${entry.split("=")[0]}`)}`, entry)),
    ...Object.entries(settings).flatMap(([key, value]) => secretInText(`the setting ${key}`, JSON.stringify(value))),
    ...history.flatMap(({ created_by = "", comment = "" }, index) =>
      secretInText(`step ${index + 1} of the history`, `${created_by}\n${comment}`),
    ),
  ];
}

async function scanArchive(archive: Readable): Promise<ImageScan> {
  const blobs = new Map<string, LayerScan | string>();
  const scanBlob = async ({ header: { name }, content }: TarEntry): Promise<void> => {
    const scan = (): Promise<LayerScan> => scanLayer(content);
    // Images share layers, and only a blob is named by its content.
    const scanning = name.startsWith("blobs/") ? cached(name, scan, () => true) : scan();
    blobs.set(name, await scanning.catch(causeOf));
  };
  const { configuration, layers } = await readImageArchive(archive, scanBlob);

  const scans = layers.map((name) => blobs.get(name) ?? "the daemon did not send it");
  const isDeletedAbove = (index: number, path: string): boolean =>
    scans
      .slice(index + 1)
      .some((scan) => typeof scan !== "string" && scan.deletes.some((top) => `${path}/`.startsWith(`${top}/`)));
  const inFiles = scans.flatMap((scan, index) =>
    (typeof scan === "string" ? [] : scan.secrets).map((secret) => ({
      ...secret,
      layer: index + 1,
      isDeleted: isDeletedAbove(index, secret.place),
    })),
  );
  const unread = scans.flatMap((scan, index) => (typeof scan === "string" ? `layer ${index + 1}: ${scan}` : []));
  return { secrets: [...secretsInConfiguration(configuration), ...inFiles], unread };
}

const underWay = new Map<string, Promise<ImageScan>>();

/** `id` is the image's digest. `save` is called only if this machine has not yet read all of it. */
export function scanImage(id: string, save: () => Promise<Readable>): Promise<ImageScan> {
  const read = async (): Promise<ImageScan> => scanArchive(await save());
  const scanning =
    underWay.get(id) ??
    cached(id, read, ({ unread }) => unread.length === 0)
      .catch((error: unknown): ImageScan => ({ secrets: [], unread: [causeOf(error)] }))
      .finally(() => underWay.delete(id));
  underWay.set(id, scanning);
  return scanning;
}
