/** Reads Inspect's two formats: `.eval`, a zip file of deflate or zstd entries, and plain JSON; and Harbor's results. */
import { constants } from "node:buffer";
import { createHash } from "node:crypto";
import { createReadStream, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { Decompress } from "fzstd";
import yauzl from "yauzl";
import type { z } from "zod";
import { InputError, messageOf } from "../../../core/errors.js";
import { formatBytes } from "../../../core/quantities.js";
import { HARBOR_RESULT, HARBOR_TRIAL_LOG, harborResultSchema } from "./harbor-result.js";
import { headerSchema, type LogHeader, type LogSample, sampleSchema } from "./log-format.js";

const ZSTD = 93;
const LARGEST_TEXT = constants.MAX_STRING_LENGTH;

/** Only what `headerSchema` and `sampleSchema` name is kept, so a large log takes little memory. */
export interface Log {
  sha256: string;
  header: LogHeader;
  samples: LogSample[];
}

function parse<Value>(schema: z.ZodType<Value>, value: unknown, what: string): Value {
  const { data, error } = schema.safeParse(value);
  if (error) throw new Error(`${what} has no usable \`${error.issues[0]?.path.join(".")}\``);
  return data;
}

/** Python writes NaN and Infinity, which JSON lacks. A parser's own message would quote the log. */
function parseJson(bytes: Buffer): Record<string, unknown> {
  const text = bytes.toString();
  try {
    return JSON.parse(text);
  } catch {
    let isQuoted = false;
    const mended = text.replace(/\\.|"|NaN|-?Infinity/g, (token) => {
      if (token === '"') isQuoted = !isQuoted;
      return isQuoted || token === '"' ? token : "null";
    });
    try {
      return JSON.parse(mended);
    } catch {
      throw new Error("it is not JSON");
    }
  }
}

function requireReadable(bytes: number, what: string): void {
  if (bytes > LARGEST_TEXT) throw new Error(`${what} is over ${formatBytes(LARGEST_TEXT)}`);
}

async function unzstd(zip: yauzl.ZipFile, entry: yauzl.Entry): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  const decoder = new Decompress((chunk) => {
    size += chunk.length;
    if (size > entry.uncompressedSize) throw new Error(`${entry.fileName} is larger than it says`);
    chunks.push(Buffer.from(chunk));
  });
  for await (const chunk of await zip.openReadStreamPromise(entry, { decodeFileData: false })) decoder.push(chunk);
  decoder.push(new Uint8Array(), true);
  return Buffer.concat(chunks);
}

async function readEntry(zip: yauzl.ZipFile, entry: yauzl.Entry): Promise<Record<string, unknown>> {
  requireReadable(entry.uncompressedSize, entry.fileName);
  const bytes = await (entry.compressionMethod === ZSTD
    ? unzstd(zip, entry)
    : zip.openReadStreamPromise(entry).then(buffer));
  if (crc32(bytes) !== entry.crc32) throw new Error(`${entry.fileName} is damaged`);
  return parseJson(bytes);
}

async function readArchive(file: string): Promise<Omit<Log, "sha256">> {
  // Nothing is unpacked, and a sample's id may make any name, so the names are taken as they are.
  const zip = await yauzl.openPromise(file, { autoClose: false, decodeStrings: false });
  try {
    const entries: [string, yauzl.Entry][] = [];
    for await (const entry of zip.eachEntry()) entries.push([String(entry.fileName), entry]);
    const latest = new Map(entries);
    const head = latest.get("header.json") ?? latest.get("_journal/start.json");
    if (!head) throw new Error("it has no header");
    const header = parse(headerSchema, await readEntry(zip, head), "its header");

    // A sample that was written twice has two entries of one name, and both count.
    const samples: LogSample[] = [];
    for (const [name, entry] of entries) {
      const [, stem, isChunked] = /^(samples\/.*_epoch_\d+)(\/sample)?\.json$/s.exec(name) ?? [];
      if (stem === undefined) continue;
      const sample = await readEntry(zip, entry);
      if (isChunked) sample.events = await readChunks(zip, latest, `${stem}/events/`);
      samples.push(parse(sampleSchema, sample, name));
    }
    return { header, samples };
  } finally {
    zip.close();
  }
}

/** Each chunk is named after the index of its first event. With one missing, the sample has no events to go by. */
async function readChunks(zip: yauzl.ZipFile, entries: Map<string, yauzl.Entry>, folder: string): Promise<unknown[]> {
  const starts = [...entries.keys()]
    .filter((name) => name.startsWith(folder) && /^\d+\.json$/.test(name.slice(folder.length)))
    .map((name) => Number.parseInt(name.slice(folder.length), 10))
    .sort((a, b) => a - b);
  let events: unknown[] = [];
  for (const start of starts) {
    const entry = entries.get(`${folder}${start}.json`);
    if (!entry || start !== events.length) return [];
    events = events.concat(await readEntry(zip, entry));
  }
  return events;
}

function readPlain(file: string): Omit<Log, "sha256"> {
  requireReadable(statSync(file).size, "the file");
  const log = parseJson(readFileSync(file));
  if ("trial_name" in Object(log)) return parse(harborResultSchema, log, "it");
  const header = parse(headerSchema, log, "it");
  return { header, samples: parse(sampleSchema.array(), log.samples ?? [], "a sample") };
}

export async function readLog(file: string): Promise<Log> {
  try {
    const content = file.endsWith(".json") ? readPlain(file) : await readArchive(file);
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(file)) hash.update(chunk);
    return { ...content, sha256: hash.digest("hex") };
  } catch (error) {
    const message = `this cannot be read as an Inspect log: ${messageOf(error)}`;
    throw new InputError({ file, message, fix: "Name a whole .eval or .json log." });
  }
}

/** The file itself, or a folder's logs at any depth. Inspect's JSON logs start with a time, unlike its other JSON files. */
export function findLogs(path: string): string[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) {
    const fix = path.includes("://") ? "Download the logs, and run `sandfleet audit` on them." : "Check the path.";
    throw new InputError({ file: path, message: "there is no such file or folder on this machine", fix });
  }
  if (!stats.isDirectory()) return [path];
  const names = new Set(readdirSync(path, { recursive: true, encoding: "utf8" }));
  const isInspectLog = (name: string): boolean => /\.eval$|(^|\/)\d{4}-\d\d-\d\dT[^/]*\.json$/.test(name);
  const trials = [...names].filter((name) => basename(name) === HARBOR_TRIAL_LOG).map(dirname);
  // What lies below a trial came from its sandbox, whatever it is called.
  const isTrial = new Set(trials);
  const isFromSandbox = (name: string): boolean =>
    name !== "." && (isTrial.has(dirname(name)) || isFromSandbox(dirname(name)));
  const results = trials.filter((trial) => !isFromSandbox(trial)).map((trial) => join(trial, HARBOR_RESULT));
  const logs = [...[...names].filter((name) => isInspectLog(name) && !isFromSandbox(name)), ...results]
    .filter((name) => names.has(name))
    .map((name) => join(path, name));
  if (logs.length > 0) return logs.sort();
  throw new InputError({
    file: path,
    message: "this folder has no Inspect logs or Harbor results",
    fix: "Name Inspect's --log-dir, or a Harbor job's folder.",
  });
}
