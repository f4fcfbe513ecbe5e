import { InputError } from "../errors.js";
import type { Fields, Node } from "./node.js";
import { interpolate, type Scope, type Variable } from "./variables.js";

const ESCAPES: Readonly<Record<string, string>> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
  $: "$$",
  '"': '"',
  "\\": "\\",
};

const SPACE = String.raw`[ \t\v\f\r\x85\xa0]`;
const STATEMENT = String.raw`[\s\x85]+|#[^\n]*|(?:export${SPACE}+)?([\p{L}\p{N}_.[\]-]+)${SPACE}*(?:([=:])${SPACE}*|(?=\n|$))`;

function unescaped(quoted: string): string {
  return quoted.replace(/\\(?:0([0-3][0-7]{2})|(.))/g, (whole, octal: string | undefined, letter: string) =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : (ESCAPES[letter] ?? whole),
  );
}

export function variableOf({ value, from }: Node): Variable {
  return { value: value === null ? undefined : String(value), open: from?.open ?? [], secret: from?.secret ?? [] };
}

/** A variable that is named without a value, and so takes the one that the scope has. */
export function inherit(node: Node, name: string, scope: Scope): Node {
  const { value, open, secret } = scope.lookup(name);
  return {
    ...node,
    value: value ?? null,
    from: { open, secret, blank: value === undefined ? [name] : [], fixedStart: "" },
  };
}

function closingQuote(text: string, start: number): number {
  for (let index = start + 1; index < text.length; index++) {
    if (text[index] === text[start]) return index;
    if (text[index] === "\\") index++;
  }
  return -1;
}

/** The variables of a `.env` file or an `env_file`, in Compose's dialect. */
export function parseDotenv(written: string, file: string, outer: Scope): Fields {
  const text = written.replaceAll("\r\n", "\n");
  // Read as variables, /proc/self/environ would put the reviewer's whole environment into the first one.
  if (text.includes("\0"))
    throw new InputError({ file, message: "this is not a text file", fix: "Name a file of NAME=value lines." });
  const fields: Fields = new Map();
  const scope: Scope = {
    ...outer,
    lookup(name) {
      const [given, earlier] = [outer.lookup(name), fields.get(name)];
      if (given.value !== undefined || earlier === undefined) return given;
      const own = variableOf(earlier);
      const bySample = name.startsWith("SAMPLE_METADATA_") ? given.open : [];
      return { ...own, open: [...own.open, ...bySample], secret: [...own.secret, ...given.secret] };
    },
  };

  const statement = new RegExp(STATEMENT, "uy");
  for (let position = 0, line = 1; position < text.length; ) {
    const at = { file, line };
    const refuse = (message: string): never => {
      throw new InputError({ ...at, message, fix: "Write one NAME=value a line." });
    };
    statement.lastIndex = position;
    const [, name, separator] = statement.exec(text) ?? refuse("this line does not set a variable");
    let end = statement.lastIndex;

    if (name !== undefined) {
      const node: Node = { value: null, at, path: name };
      const quote = /["']/.test(text[end] ?? "") ? text[end] : undefined;
      const close = quote ? closingQuote(text, end) : text.indexOf("\n", end);
      if (quote && close < 0) refuse("a quoted value does not end");
      const raw = text.slice(quote ? end + 1 : end, close < 0 ? undefined : close);
      end = close < 0 ? text.length : close + 1;

      if (separator === undefined) {
        // A bare name that is not set leaves an earlier line's value, which then may or may not be the one that counts.
        const inherited = inherit(node, name, outer);
        const earlier = inherited.value === null ? fields.get(name) : undefined;
        const from = inherited.from && {
          ...inherited.from,
          blank: [],
          secret: [...inherited.from.secret, ...(earlier?.from?.secret ?? [])],
        };
        fields.set(name, earlier ? { ...earlier, from } : inherited);
      } else if (quote === "'") fields.set(name, { ...node, value: raw.replaceAll("\\'", "'") });
      else {
        const template = quote ? unescaped(raw) : (raw.split(" #")[0] ?? "").trimEnd();
        const { text: value, from } = interpolate(template, scope, at);
        fields.set(name, { ...node, value, from });
      }
    }
    line += text.slice(position, end).split("\n").length - 1;
    position = end;
  }
  return fields;
}
