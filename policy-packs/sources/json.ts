/** Large JSON files, which the YAML parser would read a hundred times more slowly. */
import { LIMITS, type Path, type SourceDocument } from "../../core/document.js";
import { InputError } from "../../core/errors.js";

function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); ; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text[end - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return end;
  }
}

interface Entry {
  /** Where its key, or the item itself, starts. */
  offset: number;
  value: number;
}

/** The entries of the object or list that starts at `start` in valid JSON, and how deep it goes. */
function scan(text: string, start: number): { entries: Map<string, Entry>; deepest: number } {
  const entries = new Map<string, Entry>();
  const isList = text[start] === "[";
  const significant = /["{}[\],]/g;
  const nextValue = (from: number): number => {
    let offset = from;
    while (" \t\r\n:".includes(text[offset] ?? "}")) offset++;
    return offset;
  };
  let [depth, deepest] = [0, 0];
  significant.lastIndex = start;
  while (significant.test(text)) {
    const at = significant.lastIndex - 1;
    const mark = text[at];
    if (mark === '"') significant.lastIndex = endOfString(text, at) + 1;
    else if (mark === "{" || mark === "[") deepest = Math.max(deepest, ++depth);
    else if (mark !== "," && --depth === 0) break;
    if (depth !== 1 || (mark !== "," && at !== start)) continue;

    const offset = nextValue(at + 1);
    if (isList) entries.set(String(entries.size), { offset, value: offset });
    else if (text[offset] === '"') {
      const end = endOfString(text, offset) + 1;
      entries.set(JSON.parse(text.slice(offset, end)), { offset, value: nextValue(end) });
    }
  }
  return { entries, deepest };
}

function lineFinder(text: string): (offset: number) => number {
  const breaks: number[] = [];
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) breaks.push(at);
  return (offset) => {
    let [low, high] = [0, breaks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((breaks[middle] as number) < offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  };
}

/** Undefined unless the text is a JSON object. Lines are looked up only when they are asked for. */
export function parseJsonSource(text: string, file: string): SourceDocument | undefined {
  const start = text.search(/\S/);
  if (text[start] !== "{") return undefined;
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return undefined;
  }
  const top = scan(text, start);
  if (top.deepest > LIMITS.depth) {
    throw new InputError({
      file,
      message: `values are nested more than ${LIMITS.depth} deep`,
      fix: "Flatten the file.",
    });
  }

  const scanned = new Map([[start, top.entries]]);
  let lineAt: ((offset: number) => number) | undefined;
  function locate(path: Path): { file: string; line: number } {
    let entry: Entry = { offset: start, value: start };
    for (const step of path) {
      if (!"{[".includes(text[entry.value] ?? " ")) break;
      if (!scanned.has(entry.value)) scanned.set(entry.value, scan(text, entry.value).entries);
      const next = scanned.get(entry.value)?.get(String(step));
      if (!next) break;
      entry = next;
    }
    lineAt ??= lineFinder(text);
    return { file, line: lineAt(entry.offset) };
  }
  return { value, locate };
}
