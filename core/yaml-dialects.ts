/** Where the YAML readers of the tools that take our inputs differ from YAML 1.2, and from one another. */
import type { Scalar } from "yaml";

/**
 * Whose reading to follow. `standard` is sandfleet's own. `kubectl` is Helm's too: there a `<<` overrides the keys above
 * it. `kustomize` is as `kubectl`, except that a written key always wins.
 */
export type Dialect = "standard" | "compose" | "kubectl" | "kustomize";

const TRUE_WORD = /^(y|Y|yes|Yes|YES|on|On|ON)$/;
const FALSE_WORD = /^(n|N|no|No|NO|off|Off|OFF)$/;
const OCTAL = /^0[0-7]+$/;
const GO_INTEGER = /^([+-]?)(0x[0-9a-f]+|0o[0-7]+|0b[01]+|\d+)$/i;
const GO_FLOAT = /^[+-]?(\.\d+|\d+(\.\d*)?)(e[+-]?\d+)?$/i;

/** Go's readers ignore underscores, and take a sign before any base. An integer too long for JavaScript stays digits. */
function numberInGo(source: string): number | string | undefined {
  if (!/^[\d+.-]/.test(source)) return undefined;
  const plain = source.replaceAll("_", "");
  const [, sign, digits] = GO_INTEGER.exec(plain) ?? [];
  if (digits === undefined) return GO_FLOAT.test(plain) ? Number(plain) : undefined;
  if (digits.length > 64) return undefined;
  const magnitude = BigInt(OCTAL.test(digits) ? `0o${digits}` : digits);
  const integer = sign === "-" ? -magnitude : magnitude;
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : String(integer);
}

export function scalarIn(dialect: Dialect, { value, source, type, tag }: Scalar.Parsed): unknown {
  const standard = typeof value === "number" && OCTAL.test(source) ? Number.parseInt(source, 8) : value;
  if (dialect === "standard" || type !== "PLAIN" || tag !== undefined) return standard;
  if (dialect !== "compose" && TRUE_WORD.test(source)) return true;
  if (dialect !== "compose" && FALSE_WORD.test(source)) return false;
  return numberInGo(source) ?? standard;
}

export type Cause = readonly [message: string, fix: string];

const NO_BREAK_SPACE: Cause = [
  "there is a no-break space here, which YAML does not take for a space",
  "Type an ordinary space; this one probably came from a web page or a chat.",
];
const CODE_FENCE: Cause = ["this line is a Markdown code fence", "Remove the lines of backticks or tildes."];
export const SLASH_COMMENT: Cause = [
  "there is a `//` or `/*` comment here, which neither JSON nor YAML has",
  "Remove it. In YAML a comment starts with #.",
];
const SLIPS: readonly [RegExp, Cause][] = [
  [/^[ \t]*(```|~~~)/, CODE_FENCE],
  [/^[ \t-]*[\u00a0\u202f]|:[\u00a0\u202f]|[\u00a0\u202f]:/, NO_BREAK_SPACE],
  [/(^|[\s,{[])(\/\/|\/\*[\s*])/, SLASH_COMMENT],
];

/** The first of these lines that has a slip of pasting or of habit, which a parser's message would not name. */
export function slipIn(lines: readonly string[]): { index: number; cause: Cause } | undefined {
  for (const [index, line] of lines.entries()) {
    const unquoted = line.slice(0, 1000).replace(/"(?:[^"\\]|\\.)*"|'[^']*'|(?:^|\s)#.*/g, '""');
    const slip = SLIPS.find(([pattern]) => pattern.test(unquoted));
    if (slip) return { index, cause: slip[1] };
  }
  return undefined;
}

/** A slip that YAML accepts, by making it a part of an unquoted key or value. */
export function slipInScalar({ source, type }: Scalar.Parsed, isKey: boolean): Cause | undefined {
  if (type !== "PLAIN") return undefined;
  if (isKey && /^\/[/*]\s/.test(source)) return SLASH_COMMENT;
  const hidesSeparator = /^[\u00a0\u202f]*([\w-]+:|-)[\u00a0\u202f]/.test(source);
  return hidesSeparator || (isKey && /^[\u00a0\u202f]|[\u00a0\u202f]$/.test(source)) ? NO_BREAK_SPACE : undefined;
}
