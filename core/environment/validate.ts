import type { z } from "zod";
import type { Path, SourceDocument } from "../document.js";
import { InputError, type Problem } from "../errors.js";
import { closest } from "../suggest.js";

/** A problem at a path of a document, not yet given its line. */
export interface Fault {
  path: Path;
  message: string;
  fix: string;
}

type Issue = z.core.$ZodIssue;

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a mapping of keys to values",
  record: "a mapping of keys to values",
};

const isWrongKind = (issues: Issue[]): boolean =>
  issues.some((issue) => issue.path.length === 0 && ["invalid_type", "invalid_union"].includes(issue.code));

/** A fault of the schema, with what it takes to see that two of them are one misspelt key. */
interface SchemaFault extends Fault {
  isMissing?: boolean;
  /** For an unknown key: the path of the known one that it resembles. */
  meant?: Path;
}

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce((parent, step) => Reflect.get(Object(parent), step), value);
}

function* faultsOf(issue: Issue, parent: Path, value: unknown): Generator<SchemaFault> {
  const path = [...parent, ...issue.path.map((step) => (typeof step === "number" ? step : String(step)))];
  if (issue.code === "unrecognized_keys") {
    const known: string[] = JSON.parse(issue.message);
    for (const key of issue.keys) {
      const guess = closest(key, known);
      const fix = guess ? `Did you mean \`${guess}\`?` : `Remove it. The keys here are: ${known.join(", ")}.`;
      yield { path: [...path, key], message: "is not a known key", fix, meant: guess ? [...path, guess] : undefined };
    }
  } else if (issue.code === "invalid_key") {
    for (const inner of issue.issues) yield* faultsOf(inner, path, value);
  } else if (issue.code === "invalid_union") {
    const meant = issue.errors.find((branch) => !isWrongKind(branch));
    for (const inner of meant ?? []) yield* faultsOf(inner, path, value);
    if (!meant) yield { path, message: "has the wrong form", fix: "See docs/environment-file.md for its forms." };
  } else {
    const given = issue.code === "custom" ? issue.params?.fix : undefined;
    const isMissing = issue.code === "invalid_type" && valueAt(value, path) === undefined;
    const fix = isMissing ? "Add it." : "Correct the value; see docs/environment-file.md.";
    yield { path, message: issue.message, fix: given ?? fix, isMissing };
  }
}

/** Messages that name the cause and never repeat the value, which may be a secret. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "unrecognized_keys":
      // Zod gives a finished issue no link to its schema, and no room for data but this.
      return JSON.stringify(Object.keys((issue.inst as z.ZodObject).shape));
    case "invalid_type":
      return issue.input === undefined ? "is missing" : `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be one of: ${issue.values.join(", ")}`;
    case "too_small":
      return issue.origin === "string" ? "must not be empty" : `must be at least ${issue.minimum}`;
    case "too_big":
      return `must be at most ${issue.maximum}${issue.origin === "array" ? " entries" : ""}`;
    default:
      return undefined;
  }
}

export function problemOf({ path, message, fix }: Fault, locate: SourceDocument["locate"]): Problem {
  return { ...locate(path), message: `${path.length > 0 ? `\`${path.join(".")}\`` : "the file"} ${message}`, fix };
}

/** The document's value as the schema reads it. Throws every problem at once, each with its line. */
export function validate<Value>(schema: z.ZodType<Value>, { value, locate }: SourceDocument): Value {
  const result = schema.safeParse(value, { error: wording });
  if (result.success) return result.data;

  const faults = result.error.issues.flatMap((issue) => [...faultsOf(issue, [], value)]);
  // A misspelt key is one mistake, not an unknown key and a missing one.
  const meant = new Set(faults.map((fault) => JSON.stringify(fault.meant)));
  const isMisspelt = ({ path, isMissing }: SchemaFault): boolean =>
    isMissing === true && meant.has(JSON.stringify(path));
  throw new InputError(faults.filter((fault) => !isMisspelt(fault)).map((fault) => problemOf(fault, locate)));
}
