import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { InputError, type Position } from "./errors.js";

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

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && `${key.value}` === `${step}`) : undefined;
    const item = isSeq(node) ? node.items[Number(step)] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}

export function parseSource(text: string, file: string): SourceDocument {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false });
  const at = (offset: number): Position => ({ file, line: lineCounter.linePos(offset).line });

  const [fault] = [...document.errors, ...document.warnings];
  if (fault) {
    throw new InputError({ ...at(fault.pos[0]), message: fault.message, fix: "Correct the YAML at this line." });
  }
  try {
    return { value: document.toJS({ maxAliasCount: 10_000 }), locate: (path) => at(offsetOf(document, path)) };
  } catch (error) {
    throw new InputError({ file, message: (error as Error).message, fix: "Correct the file's anchors and aliases." });
  }
}
