import { Composer, type CST, isAlias, isMap, isScalar, Lexer, LineCounter, type ParsedNode, Parser } from "yaml";
import { InputError, type Position } from "./errors.js";
import { formatBytes, MIB } from "./quantities.js";

/** Far above real files, and low enough that a hostile one is refused in moments. */
export const LIMITS = { yamlCharacters: 16 * MIB, tokens: 1_000_000, depth: 100, aliasedValues: 200_000 } as const;

export type Path = readonly (string | number)[];

/** The outside world as the readers see it, so that they do no I/O themselves. */
export interface Workspace {
  /** A file's text; undefined if there is no such file. */
  read(file: string): string | undefined;
  /** The variables that compose files may refer to. */
  variables: Readonly<Record<string, string | undefined>>;
}

/** A parsed YAML or JSON file that knows where its values stand. */
export interface SourceDocument {
  value: unknown;
  /** The line of the key or item at `path`, or of its nearest ancestor that exists. */
  locate(path: Path): Position;
  /** Compose's merge instruction on the value at `path`. */
  tagAt?(path: Path): string | undefined;
}

/** Text from bytes as editors save them: UTF-8 or UTF-16, with or without a byte order mark. */
export function decodeText(bytes: Uint8Array, file: string): string {
  const [first, second] = bytes;
  let encoding = "utf-8";
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) encoding = "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) encoding = "utf-16be";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new InputError({ file, message: "the file is not UTF-8 or UTF-16 text", fix: "Save it as UTF-8." });
  }
}

type Refuse = (offset: number, message: string, fix: string) => never;

/** Where an entry of a mapping or list was written. An entry that a merge brought in keeps its own mark. */
interface Mark {
  offset: number;
  tag?: string;
}

interface Built {
  value: unknown;
  /** How many values and levels it has once every alias is expanded. */
  size: number;
  depth: number;
  /** It holds a `!reset` or an `!override`. */
  isTagged?: boolean;
}

const MERGE_TAGS = ["!reset", "!override"];
const TAG_AND_ALIAS = [
  "`!reset` or `!override` meets an alias or `<<` here, which versions of Compose read differently",
  "Write the values out.",
] as const;
const TOO_DEEP = [`values are nested more than ${LIMITS.depth} deep`, "Flatten the file."] as const;

/** Builds plain values in one pass. The library's own conversion takes quadratic time over keys and aliases. */
class ValueBuilder {
  readonly marks = new WeakMap<object, Map<string, Mark>>();
  private readonly anchors = new Map<string, Built & { tag?: string }>();
  private aliased = 0;

  constructor(private readonly refuse: Refuse) {}

  build(node: ParsedNode | null): Built & { tag?: string } {
    if (node === null) return { value: null, size: 1, depth: 0 };
    const [offset] = node.range;
    if (isAlias(node)) {
      const target =
        this.anchors.get(node.source) ??
        this.refuse(offset, "an alias has no finished anchor above it", "Define the anchor first, or quote the value.");
      if (target.tag || target.isTagged) this.refuse(offset, ...TAG_AND_ALIAS);
      this.aliased += target.size;
      if (this.aliased > LIMITS.aliasedValues) {
        this.refuse(offset, `aliases expand to more than ${LIMITS.aliasedValues} values`, "Use fewer nested aliases.");
      }
      return target;
    }
    if (node.anchor) this.anchors.delete(node.anchor);
    const built = { ...this.content(node), tag: MERGE_TAGS.find((tag) => tag === node.tag) };
    if (built.depth > LIMITS.depth) this.refuse(offset, ...TOO_DEEP);
    if (node.anchor) this.anchors.set(node.anchor, built);
    return built;
  }

  private content(node: Exclude<ParsedNode, { source: string; resolve: unknown }>): Built {
    if (isScalar(node)) {
      // Docker, Helm and Kubernetes all read 0755 as octal.
      const isOctal = typeof node.value === "number" && /^0[0-7]+$/.test(node.source);
      const value = isOctal ? Number.parseInt(node.source, 8) : node.value;
      return { value, size: 1 + Math.floor(node.source.length / 100), depth: 0 };
    }
    const marks = new Map<string, Mark>();
    const entries = new Map<string, unknown>();
    const total = { size: 1, depth: 1, isTagged: false };
    const add = (child: ParsedNode | null): ReturnType<ValueBuilder["build"]> => {
      const built = this.build(child);
      total.size += built.size;
      total.isTagged ||= Boolean(built.tag || built.isTagged);
      total.depth = Math.max(total.depth, built.depth + 1);
      return built;
    };
    const set = (key: string, value: unknown, mark: Mark): void => {
      entries.set(key, value);
      marks.set(key, mark);
    };

    if (isMap(node)) {
      const written = new Set<string>();
      const inherited: [string, unknown, Mark][] = [];
      for (const pair of node.items) {
        const offset = (pair.key ?? node).range[0];
        const key = this.build(pair.key).value;
        if (typeof key === "object")
          this.refuse(offset, "a key is not text", "Quote it, or render the template first.");
        if (written.has(String(key))) this.refuse(offset, `the key \`${key}\` appears twice`, "Keep one of the two.");
        written.add(String(key));
        const { value, tag } = add(pair.value);
        if (key !== "<<" || !isScalar(pair.key) || pair.key.type !== "PLAIN") set(String(key), value, { offset, tag });
        else for (const entry of this.merged(value, offset)) inherited.push(entry);
      }
      for (const [key, value, mark] of inherited) {
        const own = marks.get(key);
        if (mark.tag || own?.tag === "!reset") this.refuse((own ?? mark).offset, ...TAG_AND_ALIAS);
        if (!own) set(key, value, mark);
      }
    } else {
      for (const [index, item] of (node.items as ParsedNode[]).entries()) {
        const { value, tag } = add(item);
        set(String(index), value, { offset: item.range[0], tag });
      }
    }
    const value = isMap(node) ? Object.fromEntries(entries) : [...entries.values()];
    this.marks.set(value, marks);
    return { value, ...total };
  }

  private *merged(sources: unknown, offset: number): Generator<[string, unknown, Mark]> {
    for (const source of [sources].flat()) {
      if (typeof source !== "object" || source === null || Array.isArray(source)) {
        this.refuse(offset, "`<<` merges something that is not a mapping", "Give it an alias of a mapping.");
      }
      for (const [key, value] of Object.entries(source))
        yield [key, value, this.marks.get(source)?.get(key) ?? { offset }];
    }
  }
}

/** The syntax tree, refused as soon as it is too deep for the recursive steps that follow. */
function* syntaxOf(text: string, lines: LineCounter, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "document") tokens = 0;
      yield token;
    }
    if (++tokens > LIMITS.tokens)
      refuse(parser.offset, `a document has more than ${LIMITS.tokens} tokens`, "Split it.");
    if (parser.stack.length > LIMITS.depth + 2) refuse(parser.offset, ...TOO_DEEP);
  }
  yield* parser.end();
}

/** The library's words for these faults repeat the text at fault, which may be a password. */
const FAULTS: Readonly<Record<string, string>> = {
  TAG_RESOLVE_FAILED: "a value starts with a tag (!) that is not understood",
  BAD_DQ_ESCAPE: "a double-quoted value has a backslash that starts no escape",
  UNEXPECTED_TOKEN: "there is text here that YAML does not expect",
};

/** Every document of a YAML or JSON file that is not empty. */
export function parseSources(written: string, file: string): SourceDocument[] {
  if (written.length > LIMITS.yamlCharacters) {
    throw new InputError({ file, message: `the file is over ${formatBytes(LIMITS.yamlCharacters)}`, fix: "Split it." });
  }
  // Docker's and Helm's parser also ends a line at these, so text after one is not part of a comment to them.
  const text = written.replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
  const hidden = text.search(/[\0\u0085\u2028\u2029]/);
  if (hidden >= 0) {
    const line = text.slice(0, hidden).split("\n").length;
    const message = "there is an invisible character here that YAML parsers read differently";
    throw new InputError({ file, line, message, fix: "Remove it, and save the file as UTF-8." });
  }
  const lines = new LineCounter();
  const at = (offset: number): Position => ({ file, line: lines.linePos(offset).line });
  const refuse: Refuse = (offset, message, fix) => {
    throw new InputError({ ...at(offset), message, fix });
  };

  const composer = new Composer({ schema: "core", merge: false, uniqueKeys: false, resolveKnownTags: false });
  const documents: SourceDocument[] = [];
  const builder = new ValueBuilder(refuse);
  for (const { contents, errors, warnings } of composer.compose(syntaxOf(text, lines, refuse), true, text.length)) {
    const fault = [...errors, ...warnings].find(({ pos }) => !MERGE_TAGS.includes(text.slice(...pos)));
    if (fault) refuse(fault.pos[0], FAULTS[fault.code] ?? fault.message, "Correct the YAML at this line.");
    const { value } = builder.build(contents);
    if (value === null) continue;

    const marksOn = (path: Path): Mark[] => {
      const found: Mark[] = [];
      let parent: unknown = value;
      for (const step of path) {
        const mark = builder.marks.get(parent as object)?.get(String(step));
        if (!mark) break;
        found.push(mark);
        parent = Reflect.get(parent as object, step);
      }
      return found;
    };
    documents.push({
      value,
      locate: (path) => at(marksOn(path).at(-1)?.offset ?? contents?.range[0] ?? 0),
      tagAt: (path) => marksOn(path)[path.length - 1]?.tag,
    });
  }
  return documents;
}

/** A file that holds one document. An empty file's value is null. */
export function parseSource(text: string, file: string): SourceDocument {
  const [first = { value: null, locate: () => ({ file, line: 1 }) }, second] = parseSources(text, file);
  if (second) {
    throw new InputError({ ...second.locate([]), message: "a second document starts here", fix: "Keep one a file." });
  }
  return first;
}
