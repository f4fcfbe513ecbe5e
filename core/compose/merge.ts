import type { Path } from "../document.js";
import { child, type Fields, type Node, plainOf } from "./node.js";

/** Where a value stands in a service, such as `healthcheck.test`. Names that a user chose play no part in it. */
function settingAt([section, , ...keys]: Path): string | undefined {
  return section === "services" ? keys.join(".") : undefined;
}

/** Values that an override replaces, even with null. Every other list grows. */
const REPLACED = new Set<unknown>(["command", "entrypoint", "healthcheck.test"]);
/** Lists in which a later entry for the same target takes the earlier one's place. */
const BY_TARGET = new Set<unknown>(["volumes", "devices"]);
/** Mappings that Compose merges as lists of `NAME=value`, so that a name with no value replaces one that had a value. */
const PAIRS = new Set<unknown>(["annotations", "build.args", "build.labels", "environment", "labels", "sysctls"]);

function identity(setting: string | undefined, item: Node): unknown {
  const parts = item.value instanceof Map ? item.value.values() : [];
  const hasOpenPart = [item, ...parts].some(({ from }) => from?.open.length);
  // What a variable can still change may not match in the end, so it neither replaces nor is replaced.
  if (hasOpenPart) return item;
  const target = BY_TARGET.has(setting) && item.value instanceof Map && child(item, "target")?.value;
  return target || JSON.stringify(plainOf(item));
}

/** `override` laid over `base`, as `extends` and a second file do it. Both are in long form, and stand at `path`. */
export function merge(base: Node | undefined, override: Node, path: Path = []): Node {
  const setting = settingAt(path);
  if (base === undefined || REPLACED.has(setting)) return override;
  if (override.value instanceof Map) {
    const isPairs = PAIRS.has(setting);
    const fields: Fields = new Map(base.value instanceof Map ? base.value : []);
    for (const [name, field] of override.value) {
      fields.set(name, isPairs ? field : merge(fields.get(name), field, [...path, name]));
    }
    return { ...override, value: fields, from: override.from ?? base.from, isList: isPairs };
  }
  if (Array.isArray(override.value) && Array.isArray(base.value)) {
    const items = new Map([...base.value, ...override.value].map((item) => [identity(setting, item), item]));
    return { ...override, value: [...items.values()] };
  }
  const saysNothing = override.value === null && !override.from?.open.length;
  return saysNothing ? base : override;
}

/** The keys that a document tags with `!reset` or `!override` (`true`), as a tree. */
export type Cleared = Map<string, Cleared | true>;

/** A value less what a later document clears. Compose cannot take an entry out of what it holds as a list. */
export function without(node: Node, cleared: Cleared | undefined): Node {
  if (cleared === undefined || node.isList || !(node.value instanceof Map)) return node;
  const fields: Fields = new Map(node.value);
  for (const [key, below] of cleared) {
    const field = fields.get(key);
    if (below === true) fields.delete(key);
    else if (field) fields.set(key, without(field, below));
  }
  return { ...node, value: fields };
}

/** What is cleared within one service, network or volume. A tag on the whole of it clears only earlier documents. */
export function clearedWithin(cleared: Cleared, section: string, name: string): Cleared | undefined {
  const inSection = cleared.get(section);
  const within = inSection === true ? undefined : inSection?.get(name);
  return within === true ? undefined : within;
}
