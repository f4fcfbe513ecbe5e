import { Option } from "commander";
import { messageOf, SandfleetError } from "../core/errors.js";
import { printableLines } from "../core/printable.js";
import { redact } from "../core/secrets.js";

export interface FormatOption {
  format: string;
}

export function formatOption(...more: string[]): Option {
  return new Option("--format <format>", "how to print the result").choices(["text", "json", ...more]).default("text");
}

/** JSON that is safe for a terminal: JSON.stringify leaves DEL, C1 controls and direction marks as they are. */
export function asJson(value: unknown, indent?: number): string {
  const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069]/g, escapeUnit);
}

/** Prints a result on stdout, as JSON or as text that is safe for a terminal. */
export function print({ format }: FormatOption, json: unknown, text: () => string): void {
  const output = format === "json" ? asJson(json, 2) : printableLines(text());
  if (output !== "") process.stdout.write(`${output}\n`);
}

/** Prints why a command failed, and returns its exit status. */
export function reportFailure(error: unknown): number {
  const isExpected = error instanceof SandfleetError;
  const hint = isExpected
    ? ""
    : "\n  fix: This was not foreseen. Set SANDFLEET_DEBUG=1 for a stack trace, and report it.";
  const text = process.env.SANDFLEET_DEBUG && error instanceof Error ? `${error.stack}` : `${messageOf(error)}${hint}`;
  process.stderr.write(`sandfleet: ${printableLines(redact(text))}\n`);
  return isExpected ? error.exitStatus : 3;
}
