import { InputError, type Position } from "../errors.js";

/** How variables shaped a value. */
export interface Provenance {
  /** Variables that whoever starts the sandbox, or a sample, can still set. */
  open: readonly string[];
  /** Variables that have no value and no default, and so left a blank. */
  blank: readonly string[];
  /** Variables that are secret by their name. */
  secret: readonly string[];
  /** The start of the text, up to the first open or secret variable. */
  fixedStart: string;
  /** Variables whose own values are in the text. */
  inserted?: readonly string[];
}

export type Fields = Map<string, Node>;

/** A value of a compose file, which keeps its place through short forms, `extends` and `include`. */
export interface Node {
  value: string | number | boolean | null | Node[] | Fields;
  at: Position;
  /** As written, such as `services.default.volumes.0`. */
  path: string;
  from?: Provenance;
  /** A mapping that Compose still holds as the list that it was written as. */
  isList?: boolean;
  /** For a path that was made absolute: whether it was written from the root or from a home folder. */
  isRooted?: boolean;
}

/** A problem with one value, which `init` can mend by leaving the value out. */
export class NodeError extends InputError {
  constructor(
    readonly node: Node,
    readonly reason: string,
    fix: string,
  ) {
    super({ ...node.at, message: `${node.path ? `\`${node.path}\`` : "the file"} ${reason}`, fix });
  }
}

export function refuse(node: Node, reason: string, fix: string): never {
  throw new NodeError(node, reason, fix);
}

const SEE_SPECIFICATION = "Write it as the Compose specification does; `docker compose config` checks a file.";

export function fieldsOf(node: Node | undefined): Fields {
  if (node === undefined || node.value === null) return new Map();
  return node.value instanceof Map
    ? node.value
    : refuse(node, "must be a mapping of keys to values", SEE_SPECIFICATION);
}

export function itemsOf(node: Node | undefined): Node[] {
  if (node === undefined || node.value === null) return [];
  return Array.isArray(node.value) ? node.value : refuse(node, "must be a list", SEE_SPECIFICATION);
}

export function textOf(node: Node): string {
  if (node.value === null) return "";
  return typeof node.value === "object"
    ? refuse(node, "must be a single value", SEE_SPECIFICATION)
    : String(node.value);
}

/** Compose takes YAML 1.1's words for true and false too. */
export function flagOf(node: Node): boolean {
  const text = textOf(node);
  if (/^(true|y|yes|on)$/i.test(text)) return true;
  return /^(false|n|no|off)$/i.test(text) ? false : refuse(node, "must be true or false", "Write true or false.");
}

export function numberOf(node: Node): number {
  const text = textOf(node);
  return /^[+-]?(\d+\.?\d*|\.\d+)$/.test(text) ? Number(text) : refuse(node, "must be a number", "Write a number.");
}

/** The value below a node, unless it is absent or null. */
export function child(node: Node | undefined, ...keys: string[]): Node | undefined {
  const found = keys.reduce((parent, key) => fieldsOf(parent).get(key), node);
  return found?.value === null ? undefined : found;
}

/** A mapping's entries that say something: no extensions, and no nulls. */
export function settingsOf(node: Node | undefined): [string, Node][] {
  return [...fieldsOf(node)].filter(([key, { value }]) => !key.startsWith("x-") && value !== null);
}

/** A value that stands where another was written. */
export function derive(node: Node, value: Node["value"]): Node {
  return { ...node, value };
}

/** The long form of a short value. Every part is as open as the whole. */
export function expand(node: Node, parts: Record<string, Node["value"] | undefined>): Node {
  const entries = Object.entries(parts).flatMap(([key, value]): [string, Node][] =>
    value === undefined ? [] : [[key, derive(node, value)]],
  );
  return { ...node, value: new Map(entries), from: undefined };
}

/** A node and everything below it. */
export function descendants(node: Node, found: Node[] = []): Node[] {
  found.push(node);
  if (typeof node.value === "object") for (const below of node.value?.values() ?? []) descendants(below, found);
  return found;
}

export function plainOf({ value }: Node): unknown {
  if (Array.isArray(value)) return value.map(plainOf);
  return value instanceof Map ? Object.fromEntries([...value].map(([key, node]) => [key, plainOf(node)])) : value;
}
