/** Finds the inputs of a resource that no rule understands, at any depth. */
import { type Resource, UNKNOWN } from "../graph.js";
import { type Observation, unproven } from "../rule.js";
import { isRecord, isUnset } from "../values.js";

/** Marks a mapping that other rules report if it cannot be seen. */
export const MAY_BE_UNKNOWN: unique symbol = Symbol("may be unknown");

/**
 * What is understood of a value, or of each item if it is a list. `true` takes anything. A function says what is wrong with
 * a value, if anything is. A mapping lists the fields, with `*` for any other key.
 */
export type Shape = true | ValueCheck | Fields;
export type ValueCheck = (value: unknown, path: string) => string | undefined;
export interface Fields {
  readonly [MAY_BE_UNKNOWN]?: true;
  readonly [field: string]: Shape;
}

const NOT_UNDERSTOOD = "no rule understands this setting";

/** `names` is separated by white space, and each takes the shape `each`. */
export function fields(names: string, nested: Fields = {}, each: Shape = true): Fields {
  const plain = names.split(/\s+/).filter(Boolean);
  return { ...Object.fromEntries(plain.map((name) => [name, each])), ...nested };
}

/** An input that no rule understands, and that the provider fills in with one of these values. */
export function onlyDefault(...defaults: unknown[]): ValueCheck {
  const written = defaults.map((value) => JSON.stringify(value));
  return (value) => (written.includes(JSON.stringify(value)) ? undefined : NOT_UNDERSTOOD);
}

/** Only an absent or null input says nothing. `false`, zero or an empty block may turn a protection off. */
export function* unknownInputs(
  resource: Resource,
  shape: Shape,
  value: unknown = resource.props,
  path = "",
): Generator<Observation> {
  if (shape === true || value === null) return;
  const below = (key: string | number): string => (path ? `${path}.${key}` : String(key));
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) yield* unknownInputs(resource, shape, item ?? null, below(index));
  } else if (typeof shape === "function") {
    const fault = shape(value, path);
    if (fault !== undefined) yield unproven(resource, path, fault);
  } else if (isRecord(value)) {
    for (const [key, item] of Object.entries(value)) {
      if (item === undefined || item === null) continue;
      const known = Object.hasOwn(shape, key) ? shape[key] : shape["*"];
      // Outputs also hold what the provider computes, and every field that was left out, as an empty one.
      if (known === undefined && resource.isFromOutputs?.(below(key)) && (path === "" || isUnset(item))) continue;
      if (known === undefined) yield unproven(resource, below(key), NOT_UNDERSTOOD);
      else yield* unknownInputs(resource, known, item, below(key));
    }
  } else if (!shape[MAY_BE_UNKNOWN]) {
    yield value === UNKNOWN ? unproven(resource, path) : unproven(resource, path, "this is not a mapping");
  }
}
