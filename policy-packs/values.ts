/**
 * Typed reads of a resource's inputs. An absent input reads as undefined or empty. A value of the wrong
 * type reads as `UNKNOWN`, because a provider may coerce it: `privileged: "true"` must not pass as "not true".
 */
import { type Props, UNKNOWN, type Unknown } from "./graph.js";

export function isRecord(value: unknown): value is Props {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function flag(value: unknown): boolean | undefined | Unknown {
  if (value === undefined || value === null) return undefined;
  return typeof value === "boolean" ? value : UNKNOWN;
}

/** The empty string reads as absent, as it does for Terraform providers. */
export function text(value: unknown): string | undefined | Unknown {
  if (value === undefined || value === null || value === "") return undefined;
  return typeof value === "string" ? value : UNKNOWN;
}

export function number(value: unknown): number | undefined | Unknown {
  if (value === undefined || value === null) return undefined;
  return typeof value === "number" ? value : UNKNOWN;
}

export function record(value: unknown): Props | Unknown {
  if (value === undefined || value === null) return {};
  return isRecord(value) ? value : UNKNOWN;
}

/** A field of a value that should be a mapping. */
export function field(value: unknown, key: string): unknown {
  const fields = record(value);
  if (fields === UNKNOWN) return UNKNOWN;
  return Object.hasOwn(fields, key) ? fields[key] : undefined;
}

/** Each item of a list with its path. A list that cannot be seen gives one `UNKNOWN` item, at the list's own path. */
export function items(value: unknown, path: string): [path: string, item: unknown][] {
  if (value === undefined || value === null) return [];
  return Array.isArray(value) ? value.map((item, index) => [`${path}.${index}`, item]) : [[path, UNKNOWN]];
}

/** Whether an input says nothing: absent, false, zero or empty. */
export function isUnset(value: unknown): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length === 0 : !value;
}
