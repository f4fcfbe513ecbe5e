import { containsUnknown, isProperties, mapValues, type Properties, secret, UNKNOWN, type Value } from "../values.js";
import type { Field, ObjectShape, Shape } from "./shape.js";

/**
 * Pulumi properties as a Terraform object, which has every attribute of its type. Throws on a property with
 * no attribute, because dropping it could drop a security setting. `path` starts the error message.
 */
export function toTerraform(shape: ObjectShape, properties: Properties, path: string): Properties {
  for (const [key, value] of Object.entries(properties)) {
    if (value !== null && !key.startsWith("__") && !shape.fields.some((field) => field.pulumi === key)) {
      throw new Error(`${path}.${key} has no attribute in the lab's Terraform provider`);
    }
  }
  return Object.fromEntries(
    shape.fields.map((field) => [
      field.terraform,
      fieldToTerraform(field, properties[field.pulumi] ?? null, `${path}.${field.pulumi}`),
    ]),
  );
}

/** The inverse of `toTerraform`. It loses nothing, so the outputs are all the state that the bridge needs. */
export function toPulumi(shape: ObjectShape, object: Properties): Properties {
  const properties: Properties = {};
  for (const field of shape.fields) {
    const whole = valueToPulumi(field.shape, object[field.terraform] ?? null);
    const value = field.single && Array.isArray(whole) ? (whole[0] ?? null) : whole;
    if (value !== null) properties[field.pulumi] = field.sensitive && value !== UNKNOWN ? secret(value) : value;
  }
  return properties;
}

/** Undoes the JSON encoding that the SDKs give to provider settings that are not strings. */
export function parseSettings(shape: ObjectShape, settings: Properties): Properties {
  return mapValues(settings, (value, key) => {
    const kind = shape.fields.find((field) => field.pulumi === key)?.shape.kind ?? "string";
    return typeof value === "string" && kind !== "string" ? JSON.parse(value) : value;
  });
}

function fieldToTerraform(field: Field, value: Value, path: string): Value {
  if (value === UNKNOWN) return UNKNOWN;
  if (value === null) {
    if (!field.emptyWhenUnset) return null;
    return valueToTerraform(field.shape, field.shape.kind === "list" || field.shape.kind === "set" ? [] : {}, path);
  }
  if (field.jsonString && typeof value === "object") return containsUnknown(value) ? UNKNOWN : JSON.stringify(value);
  return valueToTerraform(field.shape, field.single ? [value] : value, path);
}

function valueToTerraform(shape: Shape, value: Value, path: string): Value {
  if (value === null || value === UNKNOWN) return value;
  switch (shape.kind) {
    case "string":
      if (typeof value !== "object") return String(value);
      break;
    case "number":
      if (typeof value === "number") return value;
      // Terraform's wire format takes numbers as text too, and uses that for those that a float cannot hold.
      if (typeof value === "string" && /^-?\d+(\.\d+)?$/.test(value)) return value;
      break;
    case "bool":
      if (typeof value === "boolean") return value;
      if (value === "true" || value === "false") return value === "true";
      break;
    case "list":
    case "set":
      if (Array.isArray(value)) return value.map((item, at) => valueToTerraform(shape.element, item, `${path}[${at}]`));
      break;
    case "map":
      if (isProperties(value))
        return mapValues(value, (item, key) => valueToTerraform(shape.element, item, `${path}.${key}`));
      break;
    case "object":
      if (isProperties(value)) return toTerraform(shape, value, path);
      break;
    case "dynamic":
      throw new Error(`${path} has a dynamic type, which the lab's bridge does not support`);
  }
  // The value stays out of the message, as it may be a secret.
  throw new Error(`${path} must be of type ${shape.kind}`);
}

function valueToPulumi(shape: Shape, value: Value): Value {
  if (shape.kind === "object") return isProperties(value) ? toPulumi(shape, value) : value;
  if (!("element" in shape)) return value;
  if (Array.isArray(value)) return value.map((item) => valueToPulumi(shape.element, item));
  return isProperties(value) ? mapValues(value, (item) => valueToPulumi(shape.element, item)) : value;
}
