import { LIMITS, type Workspace } from "../document.js";
import { InputError, type Position } from "../errors.js";
import { isSecretName } from "../secrets.js";
import type { Provenance } from "./node.js";

/** A variable as a file sees it. With no `value` it is not set. */
export interface Variable extends Pick<Provenance, "open" | "secret"> {
  value?: string;
}

export interface Scope {
  lookup(name: string): Variable;
  /** The file is being judged, not run: what is not set now may be set later, so `${NAME:?}` is no error. */
  isReview: boolean;
  /** The characters that variables may still add, shared by a whole project. */
  budget: { left: number };
}

const secretIn = (name: string): string[] => (isSecretName(name) ? [name] : []);

/**
 * The process's variables. A review never takes their values: the reviewer's shell is not the one that will start
 * the sandbox, and a file under review must not be able to copy a CI secret into a report.
 */
export function processScope({ variables }: Workspace, isReview: boolean): Scope {
  return {
    isReview,
    budget: { left: LIMITS.yamlCharacters },
    lookup(name) {
      if (isReview) return { open: [name], secret: secretIn(name) };
      const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
      return { value, open: [], secret: value === undefined ? [] : secretIn(name) };
    },
  };
}

/** Adds the variables of a `.env` file, which count only where the outer scope has none. */
export function withDefaults(outer: Scope, defaults: ReadonlyMap<string, Variable>, { variables }: Workspace): Scope {
  return {
    ...outer,
    lookup(name) {
      const [given, fallback] = [outer.lookup(name), defaults.get(name)];
      if (given.value !== undefined || fallback === undefined) return given;
      const isShadowed = Object.hasOwn(variables, name) && variables[name] !== fallback.value;
      const staysOpen = outer.isReview && (name.startsWith("SAMPLE_METADATA_") || isShadowed);
      return {
        value: fallback.value,
        open: staysOpen ? [name, ...fallback.open] : fallback.open,
        secret: [...secretIn(name), ...fallback.secret],
      };
    },
  };
}

const REFERENCE = /\$(?:(\$)|([_a-z]\w*)|\{([_a-z]\w*)(\}|:?[-+?])|\{)/gi;

function closingBrace(text: string, start: number): number {
  for (let index = start, depth = 1; index < text.length; index++) {
    if (text[index] === "{") depth++;
    if (text[index] === "}" && --depth === 0) return index;
  }
  return -1;
}

export interface Interpolated {
  text: string;
  from?: Provenance;
}

/** Replaces `$NAME`, `${NAME}` and the forms with `-`, `+` and `?`, as Compose does. */
export function interpolate(template: string, scope: Scope, at: Position): Interpolated {
  if (!template.includes("$")) return { text: template };
  const open = new Set<string>();
  const blank = new Set<string>();
  const secret = new Set<string>();
  const inserted: string[] = [];
  let text = "";
  let fixedStart: string | undefined;
  const refuse = (message: string, fix: string): never => {
    throw new InputError({ ...at, message, fix });
  };
  const malformed = (): never => refuse("a `${` starts no valid variable", "Write ${NAME}, or $$ for a dollar sign.");

  function append(source: string, depth: number): void {
    if (depth > LIMITS.depth) refuse(`variables are nested more than ${LIMITS.depth} deep`, "Use fewer defaults.");
    const reference = new RegExp(REFERENCE);
    let position = 0;
    for (let match = reference.exec(source); match; match = reference.exec(source)) {
      const [, dollar, bare, braced, operator = "}"] = match;
      text += source.slice(position, match.index) + (dollar ?? "");
      position = reference.lastIndex;
      if (dollar) continue;

      const name = bare ?? braced ?? malformed();
      const end = operator === "}" ? position - 1 : closingBrace(source, position);
      if (end < 0) malformed();
      const argument = source.slice(position, end);
      position = reference.lastIndex = end + 1;

      const { value, ...variable } = scope.lookup(name);
      // Versions of Compose disagree on which brace ends a default that has braces of its own.
      const hasUnsureEnd = scope.isReview && /(?<!\$)\{|\$\$\{/.test(argument);
      if (hasUnsureEnd) open.add(name);
      if (hasUnsureEnd || variable.open.length + variable.secret.length > 0) fixedStart ??= text;
      for (const other of variable.open) open.add(other);
      const isSet = value !== undefined && (value !== "" || !operator.startsWith(":"));
      if (operator.endsWith("+")) {
        if (isSet) append(argument, depth + 1);
        continue;
      }
      for (const other of variable.secret) secret.add(other);
      if (isSet) {
        text += value;
        inserted.push(name);
        scope.budget.left -= value.length;
        if (scope.budget.left < 0) refuse("variables expand to too much text", "Use fewer or shorter variables.");
      } else if (operator.endsWith("-")) append(argument, depth + 1);
      else if (operator.endsWith("?") && !scope.isReview) {
        refuse(`the required variable ${name} has no value`, "Set it, or add it to the .env file beside this one.");
      } else blank.add(name);
    }
    text += source.slice(position);
  }

  append(template, 0);
  return {
    text,
    from: { open: [...open], blank: [...blank], secret: [...secret], fixedStart: fixedStart ?? text, inserted },
  };
}
