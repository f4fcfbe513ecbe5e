import { isRecord } from "../values.js";

const INDENT = "  ";
const PLAIN_KEY = /^[A-Za-z_][\w.]*$/;
const PRINTABLE_LINES = /^[ -~\n]*$/;

/** The lines of a list, a mapping or a text of several lines; none for any other value, or an empty one. */
function blockOf(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => entry("-", item));
  if (isRecord(value)) {
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    return keys.sort().flatMap((key) => entry(`${PLAIN_KEY.test(key) ? key : JSON.stringify(key)}:`, value[key]));
  }
  const isMultiline = typeof value === "string" && value.includes("\n") && PRINTABLE_LINES.test(value);
  return isMultiline ? value.split("\n").map((line) => `|${line}`) : [];
}

function entry(label: string, value: unknown): string[] {
  const block = blockOf(value);
  if (block.length > 0) return [label, ...block.map((line) => INDENT + line)];
  return [`${label} ${JSON.stringify(value) ?? "unknown"}`];
}

/** A list or mapping as lines that read well in a diff. Two have one outline only if they differ in no more than key order. */
export function outlineOf(value: unknown): string {
  return `${blockOf(value).join("\n")}\n`;
}
