/** Which of a folder's files are a sandbox's. Where a file can be parsed its keys decide, so this is about the others. */
import { closeSync, existsSync, openSync, readSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { COMPOSE_KEYS, isUnderstood } from "../core/compose/keys.js";
import { kindByName } from "./kinds.js";

/** A file of one of our kinds has one of these keys at its top. */
const KEYS = "services|apiVersion|allow(?:Domains(?:Ports)?|CIDR|Entities)|additionalResources|changeSummary";
const WEAKER_KEYS = "include|profile|newState|steps|deployment|diagnostics";
/** An escape can spell any of them. A tag, such as `!include`, is no key. */
const MENTION = new RegExp(String.raw`(?<!!)\b(?:${KEYS}|${WEAKER_KEYS})\b|\\[xuU\r\n]`);
const OUR_KEY = new RegExp(`^(?:${KEYS})$`, "i");
const OUR_VALUE = /\bprofile["']?\s*:\s*["']?[THN]\d|urn:pulumi:/i;
const KEY_ANYWHERE = new RegExp(
  String.raw`\b(?:${KEYS})["']?\s*:|["']include["']\s*:\s*\[[^\]]{0,200}\.ya?ml|\\[xuU]00|\\x`,
);
const PLAIN_KEY = /^["']?([\w.$/][^"'\\:]*?)["']?\s*:/;
const HEAD_BYTES = 65_536;

/** False only for a text that cannot be of one of our kinds, which then need not be parsed. */
export function mayBeOurs(file: string, text: string): boolean {
  return kindByName(file) !== undefined || /values/i.test(file) || MENTION.test(text);
}

/** The lines that start an entry of the top mapping or list, in any of the text's documents. */
function topLines(text: string): string[] {
  return text.split(/^(?:---|\.\.\.)(?=\s|$)/m).flatMap((document) => {
    const lines = document.split(/\r\n?|[\n\u0085\u2028\u2029]/).filter((line) => !/^\s*(#|%|```|\/\/|$)/.test(line));
    const indent = lines[0]?.search(/\S/) ?? 0;
    return lines.filter((line) => line.search(/\S/) <= indent).map((line) => line.trim());
  });
}

/** A chart's templates are not YAML until Helm has rendered them. With `services`, one may be a compose file unless a chart is there. */
function isChartTemplate(file: string, text: string): boolean {
  const folders = dirname(resolve(file)).split(sep);
  const isOfChart = (name: string, index: number): boolean =>
    name === "templates" && existsSync(join(folders.slice(0, index).join(sep) || sep, "Chart.yaml"));
  return (
    text.includes("{{") && (/\bservices["']?\s*:/.test(text) ? folders.some(isOfChart) : folders.includes("templates"))
  );
}

/** Whether a text that we cannot parse may be one of ours. Its own tool may well parse it. */
export function looksOurs(file: string, text: string): boolean {
  if (kindByName(file)) return true;
  if (isChartTemplate(file, text)) return false;
  const lines = topLines(text);
  if (/\.json$/i.test(file) || /^[{[]/.test(lines[0] ?? "")) return KEY_ANYWHERE.test(text) || OUR_VALUE.test(text);

  const keys = lines.flatMap((line) => PLAIN_KEY.exec(line)?.[1] ?? []);
  if (keys.some((key) => OUR_KEY.test(key)) || lines.some((line) => OUR_VALUE.test(line))) return true;
  // A merge, an alias, a tag or an escape at the top can stand for any key.
  if (lines.some((line) => /^(<<|[?*&!]|"[^"]*\\)/.test(line))) return MENTION.test(text);
  return keys.includes("include") && keys.every((key) => key.startsWith("x-") || isUnderstood(COMPOSE_KEYS.file, key));
}

/** The start of a file that is too large to read; undefined if that cannot be read either. */
export function headOf(file: string): string | undefined {
  try {
    const descriptor = openSync(file, "r");
    const head = Buffer.alloc(HEAD_BYTES);
    const length = readSync(descriptor, head);
    closeSync(descriptor);
    return head.toString("utf8", 0, length);
  } catch {
    return undefined;
  }
}
