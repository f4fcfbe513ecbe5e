/** Pulumi's own bridge adds a provider's defaults to the inputs in Check, so policy packs see inputs that no program gave. */
import { isProperties, type Properties, type Value } from "../values.js";

/** By path, such as `healthcheck.timeout`. One below a block or a list of blocks applies only where that is given. */
export type Defaults = Record<string, Value | undefined>;

function withDefault(inputs: Value, [key = "", ...rest]: string[], value: Value): Value {
  if (Array.isArray(inputs)) return inputs.map((block) => withDefault(block, [key, ...rest], value));
  if (!isProperties(inputs)) return inputs;
  const given = inputs[key] ?? null;
  if (rest.length > 0) return given === null ? inputs : { ...inputs, [key]: withDefault(given, rest, value) };
  if (given !== null) return inputs;
  const filled = Array.isArray(inputs.__defaults) ? inputs.__defaults : [];
  return { ...inputs, [key]: value, __defaults: [...filled, key].sort() };
}

/** Lists what it filled in under `__defaults`, at each depth. */
export function withDefaults(inputs: Properties, defaults: Defaults): Properties {
  let result: Value = inputs;
  for (const [path, value] of Object.entries(defaults))
    if (value !== undefined) result = withDefault(result, path.split("."), value);
  return result as Properties;
}
