/**
 * Looks for credentials in text that reaches a guest. cloud-init, MIME, shells and Kubernetes each unwrap such text in
 * their own way, so every wrapping that any of them uses is taken off wherever it is found, with no regard to the syntax.
 */
import { constants, gunzipSync } from "node:zlib";
import { MIB } from "../../core/quantities.js";
import { credentialIn, looksSecret } from "../../core/secrets.js";
import type { Resource } from "../graph.js";
import { advice, exceeds, type Observation, unproven } from "../rule.js";

const MOST_LAYERS = 8;
const MOST_UNPACKED_BYTES = 16 * MIB;
const GZIP_MAGIC = "\x1f\x8b\x08";

/** Base64 of 15 bytes or more, which may go on over indented lines. */
const BASE64 = /[\w+/-]{20,}(?:\r?\n[ \t]*[\w+/-]+)*/g;
const BACKSLASH_ESCAPE = /\\(?:x([0-9a-f]{2})|(?:u|U0000)([0-9a-f]{4})|([0-3][0-7]{2})|(\r?\n[ \t]*)|([nrt"'/]))/gi;
const ESCAPED_LETTERS: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };
const ASSIGNMENT = /(?<!\w)(\w{1,200})=["']?([^\s"']+)/g;

const characterOf = (digits: string, radix: number): string => String.fromCharCode(Number.parseInt(digits, radix));

/** As JSON, YAML and printf read them. */
function withoutBackslashes(text: string): string {
  return text.replace(BACKSLASH_ESCAPE, (_, byte, unit, octal, lineBreak, letter) => {
    if (byte ?? unit) return characterOf(byte ?? unit, 16);
    if (octal) return characterOf(octal, 8);
    return lineBreak ? "" : (ESCAPED_LETTERS[letter] ?? letter);
  });
}

function withoutQuotedPrintable(text: string): string {
  if (!/quoted-printable/i.test(text)) return text;
  return text.replace(/=\r?\n/g, "").replace(/=([0-9A-F]{2})/g, (_, byte) => characterOf(byte, 16));
}

/** What is one layer inside the text, with bytes as Latin-1 characters. Throws if it unpacks to too much. */
function* unwrapped(text: string): Generator<string> {
  if (text.startsWith(GZIP_MAGIC)) {
    const options = { maxOutputLength: MOST_UNPACKED_BYTES, finishFlush: constants.Z_SYNC_FLUSH };
    yield gunzipSync(Buffer.from(text, "latin1"), options).toString("latin1");
    return;
  }
  // PowerShell's encoded commands are UTF-16.
  if (text[1] === "\0" && text[3] === "\0") yield text.replaceAll("\0", "");
  yield withoutBackslashes(withoutQuotedPrintable(text)).replace(/%([0-9a-f]{2})/gi, (_, byte) =>
    characterOf(byte, 16),
  );
  for (const [run] of text.matchAll(BASE64)) {
    yield Buffer.from(run, "base64").toString("latin1");
    // The first line may be a long word that only stands before the encoded ones.
    const lineBreak = run.indexOf("\n");
    if (lineBreak >= 0) yield Buffer.from(run.slice(lineBreak), "base64").toString("latin1");
  }
}

/** The text and all that is wrapped in it. `isWhole` is false if some of it could not be unpacked. */
export function layersOf(text: string): { layers: string[]; isWhole: boolean } {
  const depths = new Map([[text, 0]]);
  let budget = MOST_UNPACKED_BYTES + MOST_LAYERS * text.length;
  let isWhole = true;
  for (const [layer, depth] of depths) {
    try {
      for (const inner of unwrapped(layer)) {
        if (depths.has(inner)) continue;
        budget -= inner.length;
        if (budget < 0 || depth === MOST_LAYERS) return { layers: [...depths.keys()], isWhole: false };
        depths.set(inner, depth + 1);
      }
    } catch {
      isWhole = false;
    }
  }
  return { layers: [...depths.keys()], isWhole };
}

function hasSecretAssignment(text: string): boolean {
  return looksSecret(text) || [...text.matchAll(ASSIGNMENT)].some(([, name, value]) => looksSecret(`${name}=${value}`));
}

/** At most one observation about text that a guest can read. Give it as it is written: there is no need to decode it. */
export function* secretsIn(resource: Resource, path: string, text: string): Generator<Observation> {
  const { layers, isWhole } = layersOf(text);
  const kind = layers.map(credentialIn).find((found) => found !== undefined);
  if (kind) yield exceeds(resource, path, `holds ${kind}`);
  else if (!isWhole) {
    const message = "holds packed text that is damaged, too large or too deeply wrapped to be searched for credentials";
    yield unproven(resource, path, message, "Pass the text as it is, or build it into the image.");
  } else if (layers.some(hasSecretAssignment)) {
    yield advice(resource, path, "looks like a password or key; the agent can read it");
  }
}
