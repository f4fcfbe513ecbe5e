/** A property value as the engine sends it. */
export type Value = null | boolean | number | string | Value[] | Properties;

export interface Properties {
  [key: string]: Value;
}

/** Stands for a value of any type that is not known in a preview. */
export const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

const SIGNATURE = "4dabf18193072939515e22adb298388d";
const SECRET = "1b47061264138c4ac30d75fd1eb44270";

export function isProperties(value: Value | undefined): value is Properties {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function containsUnknown(value: Value): boolean {
  return typeof value === "object" && value !== null ? Object.values(value).some(containsUnknown) : value === UNKNOWN;
}

export function secret(value: Value): Value {
  return { [SIGNATURE]: SECRET, value };
}

export function revealSecrets(value: Value): Value {
  if (Array.isArray(value)) return value.map(revealSecrets);
  if (!isProperties(value)) return value;
  return value[SIGNATURE] === SECRET ? revealSecrets(value.value ?? null) : mapValues(value, revealSecrets);
}

export function mapValues(properties: Properties, change: (value: Value, key: string) => Value): Properties {
  return Object.fromEntries(Object.entries(properties).map(([key, value]) => [key, change(value, key)]));
}
