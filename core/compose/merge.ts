import { child, derive, type Fields, type Node, plainOf } from "./node.js";

/** Lists that an override replaces. Every other list grows. */
const REPLACED = new Set(["command", "entrypoint", "test"]);
/** Lists in which a later entry for the same target takes the earlier one's place. */
const BY_TARGET = new Set(["volumes", "devices"]);

function identity(key: string, item: Node): unknown {
  const hasOpenPart = [item, ...(item.value instanceof Map ? item.value.values() : [])].some(
    ({ from }) => from?.open.length,
  );
  // What a variable can still change may not match in the end, so it neither replaces nor is replaced.
  if (hasOpenPart) return item;
  return (
    (BY_TARGET.has(key) && item.value instanceof Map && child(item, "target")?.value) || JSON.stringify(plainOf(item))
  );
}

/** `override` laid over `base`, as `extends` and a second file do it. Both are in long form. */
export function merge(base: Node | undefined, override: Node, key = ""): Node {
  const kept = override.tag === "!override" ? undefined : base;
  if (override.value instanceof Map) {
    const fields: Fields = new Map(kept?.value instanceof Map ? kept.value : []);
    for (const [name, field] of override.value) {
      if (field.tag === "!reset") fields.delete(name);
      // A variable with no value is one that is taken from the host, not one that is left as it was.
      else if (key === "environment" || key === "args") fields.set(name, field);
      else fields.set(name, merge(fields.get(name), field, name));
    }
    return { ...override, value: fields, from: override.from ?? kept?.from };
  }
  if (Array.isArray(override.value)) {
    const own = override.value.filter(({ tag }) => tag !== "!reset");
    if (REPLACED.has(key) || !Array.isArray(kept?.value)) return { ...override, value: own };
    const items = new Map([...kept.value, ...own].map((item) => [identity(key, item), item]));
    return { ...override, value: [...items.values()] };
  }
  const saysNothing = override.value === null && !override.from?.open.length;
  return saysNothing && kept && !REPLACED.has(key) ? kept : override;
}

/** A value with its merge instructions carried out, so that they do not act again where it is used next. */
export function settled(node: Node): Node {
  const { value } = node;
  if (Array.isArray(value)) return derive(node, value.filter(({ tag }) => tag !== "!reset").map(settled));
  if (!(value instanceof Map)) return derive(node, value);
  return derive(
    node,
    new Map([...value].flatMap(([key, field]) => (field.tag === "!reset" ? [] : [[key, settled(field)]]))),
  );
}
