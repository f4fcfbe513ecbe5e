/** Finds the inputs of a resource that no rule understands, at any depth. */
import { type Resource, UNKNOWN } from "../graph.js";
import { type Observation, unproven } from "../rule.js";
import { isRecord } from "../values.js";

/**
 * What is understood of a value, or of each item if it is a list. `true` takes anything. A function says what is wrong with
 * a value, if anything is. A mapping lists the fields, with `*` for any other key.
 */
export type Shape = true | ValueCheck | Fields;
export type ValueCheck = (value: unknown, path: string) => string | undefined;
export interface Fields {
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
      if (known === undefined) yield unproven(resource, below(key), NOT_UNDERSTOOD);
      else yield* unknownInputs(resource, known, item, below(key));
    }
  } else yield value === UNKNOWN ? unproven(resource, path) : unproven(resource, path, "this is not a mapping");
}
