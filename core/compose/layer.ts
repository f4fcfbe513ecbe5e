/** One YAML document of a compose project, before it meets any other. */
import type { Path, SourceDocument } from "../document.js";
import { longForm } from "./long-form.js";
import type { Cleared } from "./merge.js";
import { type Node, refuse } from "./node.js";
import { interpolate, type Scope } from "./variables.js";

export interface Layer {
  /** In long form, with variables replaced, and without the values that are tagged `!reset`. */
  root: Node;
  cleared: Cleared;
}

/** Compose joins a tag's keys with dots, writes a dot in a key as a ghost, drops `<<`, and takes `*` for any key. */
function mayMatchOtherKeys(path: Path): boolean {
  return String(path[0]).includes(".") || path.some((step) => /^\*?$|^<<|👻/u.test(String(step)));
}

function clear(cleared: Cleared, [step, ...rest]: Path): void {
  const key = String(step);
  if (rest.length === 0) {
    cleared.set(key, true);
    return;
  }
  const below = cleared.get(key) ?? new Map();
  cleared.set(key, below);
  if (below !== true) clear(below, rest);
}

/** Relative paths start at `folder`. */
export function layerOf(document: SourceDocument, scope: Scope, folder: string): Layer {
  const cleared: Cleared = new Map();
  const placeOf = (path: Path): Node => ({
    value: null,
    at: document.locate(path),
    path: path.join("."),
    from: undefined,
  });

  /** Notes the value's tag, and says whether the value stays in its own document. */
  function stays(path: Path): boolean {
    const tag = document.tagAt?.(path);
    if (tag === undefined) return true;
    if (mayMatchOtherKeys(path)) {
      refuse(placeOf(path), `has \`${tag}\`, which Compose would apply to other keys too`, "Name each key in full.");
    }
    clear(cleared, path);
    return tag !== "!reset";
  }

  function treeOf(value: unknown, path: Path): Node {
    const node = placeOf(path);
    if (typeof value === "string") ({ text: node.value, from: node.from } = interpolate(value, scope, node.at));
    else if (typeof value !== "object" || value === null) node.value = (value ?? null) as Node["value"];
    else if (Array.isArray(value)) {
      node.value = value.flatMap((item, index) => (stays([...path, index]) ? [treeOf(item, [...path, index])] : []));
    } else {
      const entries = Object.entries(value).filter(([key]) => stays([...path, key]));
      node.value = new Map(entries.map(([key, item]) => [key, treeOf(item, [...path, key])]));
    }
    return node;
  }

  return { root: longForm(treeOf(document.value, []), folder), cleared };
}
