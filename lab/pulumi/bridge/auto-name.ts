import { createHash, randomBytes } from "node:crypto";
import type { Properties } from "../values.js";

interface AutoName {
  property: string;
  logicalName: string;
  oldInputs: Properties;
  seed: Uint8Array;
}

/** Adds a name as Pulumi's own bridge does, which lists what it has filled in under `__defaults`. */
export function withAutoName(inputs: Properties, { property, logicalName, oldInputs, seed }: AutoName): Properties {
  if ((inputs[property] ?? inputs[`${property}Prefix`] ?? null) !== null) return inputs;
  const digest = createHash("sha256").update(seed.length > 0 ? seed : randomBytes(16));
  const kept = isAutoNamed(oldInputs, property) ? oldInputs[property] : undefined;
  return {
    ...inputs,
    [property]: kept ?? `${logicalName}-${digest.digest("hex").slice(0, 7)}`,
    __defaults: [property],
  };
}

export function isAutoNamed(inputs: Properties, property: string): boolean {
  return Array.isArray(inputs.__defaults) && inputs.__defaults.includes(property);
}
