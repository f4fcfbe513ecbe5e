import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type YAMLError,
  type YAMLMap,
  type YAMLSeq,
} from "yaml";
import { InputError, type Position } from "./errors.js";
import { formatBytes, MIB } from "./quantities.js";
import { type Dialect, SLASH_COMMENT, scalarIn, slipIn, slipInScalar } from "./yaml-dialects.js";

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
  /** The file as another tool reads it; absent if every tool reads it alike. */
  readAs?(dialect: Dialect): SourceDocument;
}

/** A path names something other than a file, such as a folder. */
export class NotAFileError extends InputError {}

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
  /** Its own `!reset` or `!override`, and whether anything below it has one. */
  tag: string | undefined;
  isTagged: boolean;
}

const MERGE_TAGS = ["!reset", "!override"];
const TAG_AND_ALIAS = [
  "`!reset` or `!override` meets an alias or `<<` here, which versions of Compose read differently",
  "Write the values out.",
] as const;
const READ_DIFFERENTLY = "which YAML readers take differently";
const COMMENTED_VALUE = /^(-?[\d.]+|true|false|null)\s*\/[/*]\s/;
const TOO_DEEP = [`values are nested more than ${LIMITS.depth} deep`, "Flatten the file."] as const;

function put(mapping: Record<string, unknown>, key: string, value: unknown): void {
  // Assigning to this key would change the object's prototype.
  if (key === "__proto__")
    Object.defineProperty(mapping, key, { value, enumerable: true, writable: true, configurable: true });
  else mapping[key] = value;
}

/** Builds plain values in one pass. The library's own conversion takes quadratic time over keys and aliases. */
class ValueBuilder {
  readonly marks = new Map<unknown, Map<string, Mark>>();
  private readonly anchors = new Map<string, Built>();
  private aliased = 0;
  /** Whether some dialect would build other values. */
  dependsOnDialect = false;

  constructor(
    private readonly refuse: Refuse,
    private readonly dialect: Dialect,
  ) {}

  build(node: ParsedNode | null, isKey = false): Built {
    const built: Built = { value: null, size: 1, depth: 0, tag: undefined, isTagged: false };
    if (node === null) return built;
    if (isAlias(node)) return this.expand(node.source, node.range[0]);
    if (node.anchor && /[?:%@`]/.test(node.anchor))
      this.refuse(node.range[0], `an anchor has punctuation, ${READ_DIFFERENTLY}`, "Use letters, digits, - and _.");
    if (node.tag === "!") this.refuse(node.range[0], `a value has the tag \`!\`, ${READ_DIFFERENTLY}`, "Quote it.");
    if (node.anchor) this.anchors.delete(node.anchor);
    if (node.tag && MERGE_TAGS.includes(node.tag)) built.tag = node.tag;

    if (isScalar(node)) {
      const slip = slipInScalar(node, isKey);
      if (slip) this.refuse(node.range[0], ...slip);
      built.value = scalarIn(this.dialect, node);
      this.dependsOnDialect ||= !Object.is(scalarIn("standard", node), scalarIn("kubectl", node));
      built.size += Math.floor(node.source.length / 100);
    } else {
      const marks = new Map<string, Mark>();
      built.value = isMap(node) ? this.mapping(node, built, marks) : this.list(node, built, marks);
      this.marks.set(built.value, marks);
      if (++built.depth > LIMITS.depth) this.refuse(node.range[0], ...TOO_DEEP);
      if (built.tag === "!override" && built.isTagged)
        this.refuse(
          node.range[0],
          "a value within `!override` has a tag, which Compose ignores there",
          "Remove the inner tag.",
        );
    }
    if (node.anchor) this.anchors.set(node.anchor, built);
    return built;
  }

  private expand(anchor: string, offset: number): Built {
    const target =
      this.anchors.get(anchor) ??
      this.refuse(offset, "an alias has no finished anchor above it", "Define the anchor first, or quote the value.");
    if (target.tag || target.isTagged) this.refuse(offset, ...TAG_AND_ALIAS);
    this.aliased += target.size;
    if (this.aliased > LIMITS.aliasedValues) {
      this.refuse(offset, `aliases expand to more than ${LIMITS.aliasedValues} values`, "Use fewer nested aliases.");
    }
    return target;
  }

  private below(parent: Built, node: ParsedNode | null): Built {
    const built = this.build(node);
    parent.size += built.size;
    parent.depth = Math.max(parent.depth, built.depth);
    parent.isTagged ||= built.isTagged || built.tag !== undefined;
    return built;
  }

  /** Within brackets or braces, Go's readers take a leading `?` for the mark of a key. */
  private requireNoKeyMark(parent: YAMLMap.Parsed | YAMLSeq.Parsed, node: ParsedNode | null): void {
    if (parent.flow && isScalar(node) && node.type === "PLAIN" && node.source.startsWith("?"))
      this.refuse(node.range[0], `a value starts with \`?\`, ${READ_DIFFERENTLY}`, "Quote it.");
  }

  private list(node: YAMLSeq.Parsed, built: Built, marks: Map<string, Mark>): unknown[] {
    return node.items.map((item, index) => {
      this.requireNoKeyMark(node, item);
      const { value, tag } = this.below(built, item);
      marks.set(String(index), { offset: item.range[0], tag });
      return value;
    });
  }

  private mapping(node: YAMLMap.Parsed, built: Built, marks: Map<string, Mark>): object {
    const mapping: Record<string, unknown> = {};
    let inherited: [string, unknown, Mark][] | undefined;
    let mergeOffset = 0;
    for (const pair of node.items) {
      const offset = (pair.key ?? node).range[0];
      this.requireNoKeyMark(node, pair.key);
      const written = this.build(pair.key, true).value;
      if (typeof written === "object")
        this.refuse(offset, "a key is not text", "Quote it, or render the template first.");
      const key = String(written);
      const isMerge = key === "<<";
      if (isMerge && !(isScalar(pair.key) && pair.key.type === "PLAIN" && pair.key.tag === undefined))
        this.refuse(
          offset,
          `\`<<\` is quoted, tagged or an alias, ${READ_DIFFERENTLY}`,
          "Write it plainly, or rename it.",
        );
      if (isMerge ? inherited : marks.has(key))
        this.refuse(offset, `the key \`${key}\` appears twice`, "Keep one of the two.");
      const { value, tag } = this.below(built, pair.value);
      // In JSON a value with no quotes is a number or a word, and nothing may follow it.
      if (node.flow && isScalar(pair.value) && pair.value.type === "PLAIN" && COMMENTED_VALUE.test(pair.value.source))
        this.refuse(offset, ...SLASH_COMMENT);
      if (isMerge && tag) this.refuse(offset, ...TAG_AND_ALIAS);
      if (isMerge) {
        inherited = [...this.merged(value, offset)];
        mergeOffset = offset;
      } else {
        put(mapping, key, value);
        marks.set(key, { offset, tag });
      }
    }
    const merged = new Set<string>();
    for (const [key, value, mark] of inherited ?? []) {
      const own = marks.get(key);
      if (mark.tag || own?.tag === "!reset") this.refuse((own ?? mark).offset, ...TAG_AND_ALIAS);
      if (merged.has(key)) continue;
      merged.add(key);
      const standsAbove = own !== undefined && own.offset < mergeOffset;
      this.dependsOnDialect ||= standsAbove;
      if (own && !(standsAbove && this.dialect === "kubectl")) continue;
      put(mapping, key, value);
      marks.set(key, mark);
    }
    return mapping;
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
export function parseSources(written: string, file: string, dialect: Dialect = "standard"): SourceDocument[] {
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
  const builder = new ValueBuilder(refuse, dialect);
  const readings = new Map([[dialect, documents]]);
  function readAs(other: Dialect, index: number): SourceDocument {
    if (!readings.has(other)) readings.set(other, parseSources(written, file, other));
    return readings.get(other)?.[index] as SourceDocument;
  }
  /** Names a slip on the line at fault or the two before it, where there is one, in place of the parser's words. */
  function refuseSyntax({ pos, code, message }: YAMLError): never {
    const first = Math.max(lines.linePos(pos[0]).line - 3, 0);
    const last = lines.linePos(pos[1]).line;
    const slip = slipIn(text.split("\n", last).slice(first));
    if (!slip) return refuse(pos[0], FAULTS[code] ?? message, "Correct the YAML at this line.");
    const [cause, fix] = slip.cause;
    throw new InputError({ file, line: first + slip.index + 1, message: cause, fix });
  }

  for (const { contents, errors, warnings } of composer.compose(syntaxOf(text, lines, refuse), true, text.length)) {
    const fault = [...errors, ...warnings].find(({ pos }) => !MERGE_TAGS.includes(text.slice(...pos)));
    if (fault) refuseSyntax(fault);
    const { value } = builder.build(contents);
    if (value === null) continue;

    const marksOn = (path: Path): Mark[] => {
      const found: Mark[] = [];
      let parent: unknown = value;
      for (const step of path) {
        const mark = builder.marks.get(parent)?.get(String(step));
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
  if (builder.dependsOnDialect) {
    for (const [index, document] of documents.entries()) document.readAs = (other) => readAs(other, index);
  }
  return documents;
}

/** A document as one tool reads it. */
export function inDialect(document: SourceDocument, dialect: Dialect): SourceDocument {
  return document.readAs?.(dialect) ?? document;
}

/** A file that holds one document. An empty file's value is null. */
export function parseSource(text: string, file: string): SourceDocument {
  const [first = { value: null, locate: () => ({ file, line: 1 }) }, second] = parseSources(text, file);
  if (second) {
    throw new InputError({ ...second.locate([]), message: "a second document starts here", fix: "Keep one a file." });
  }
  return first;
}
