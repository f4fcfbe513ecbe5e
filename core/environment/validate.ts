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

function* faultsOf(issue: Issue, parent: Path): Generator<Fault> {
  const path = [...parent, ...issue.path.map((step) => (typeof step === "number" ? step : String(step)))];
  if (issue.code === "unrecognized_keys") {
    const known = issue.message.split(", ");
    for (const key of issue.keys) {
      const guess = closest(key, known);
      const fix = guess ? `Did you mean \`${guess}\`?` : `Remove it. The keys here are: ${issue.message}.`;
      yield { path: [...path, key], message: "is not a known key", fix };
    }
  } else if (issue.code === "invalid_key") {
    for (const inner of issue.issues) yield* faultsOf(inner, path);
  } else if (issue.code === "invalid_union") {
    const meant = issue.errors.find((branch) => !isWrongKind(branch));
    for (const inner of meant ?? []) yield* faultsOf(inner, path);
    if (!meant) yield { path, message: "has the wrong form", fix: "See docs/environment-file.md for its forms." };
  } else {
    const given = issue.code === "custom" ? issue.params?.fix : undefined;
    const fix = issue.message === "is missing" ? "Add it." : "Correct the value; see docs/environment-file.md.";
    yield { path, message: issue.message, fix: given ?? fix };
  }
}

/** Messages that name the cause and never repeat the value, which may be a secret. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "unrecognized_keys":
      return Object.keys((issue.inst as z.ZodObject).shape).join(", ");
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

  const faults = result.error.issues.flatMap((issue) => [...faultsOf(issue, [])]);
  // A misspelt key is one mistake, not an unknown key and a missing one.
  const isMisspelt = ({ path, message }: Fault): boolean =>
    message === "is missing" && faults.some(({ fix }) => fix === `Did you mean \`${path.at(-1)}\`?`);
  throw new InputError(faults.filter((fault) => !isMisspelt(fault)).map((fault) => problemOf(fault, locate)));
}
