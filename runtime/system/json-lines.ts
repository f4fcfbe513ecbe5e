/** Lists that several processes may add to. */
import { appendFileSync, closeSync, fstatSync, openSync, readSync } from "node:fs";
import { dirname } from "node:path";
import { privateFolder, readIfPresent } from "./home.js";

/** Each batch starts on a line of its own if a crash or a full disk cut the last one short. */
export function appendLines(file: string, entries: readonly unknown[]): void {
  privateFolder(dirname(file));
  const descriptor = openSync(file, "a+", 0o600);
  try {
    const last = Buffer.from("\n");
    readSync(descriptor, last, 0, 1, Math.max(fstatSync(descriptor).size - 1, 0));
    const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`);
    appendFileSync(descriptor, `${last.toString() === "\n" ? "" : "\n"}${lines.join("")}`);
  } finally {
    closeSync(descriptor);
  }
}

export function readLines<Entry>(file: string): Entry[] {
  return parseLines(readIfPresent(file) ?? "");
}

/** A line that was cut short is passed over. */
export function parseLines<Entry>(text: string): Entry[] {
  return text.split("\n").flatMap((line) => {
    try {
      const entry: Entry = JSON.parse(line);
      return typeof entry === "object" && entry !== null ? [entry] : [];
    } catch {
      return [];
    }
  });
}
