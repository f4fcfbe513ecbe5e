import { decode, ExtData, encode } from "@msgpack/msgpack";
import { isProperties, type Properties, UNKNOWN, type Value } from "../values.js";
import type { DynamicValue } from "./terraform-messages.js";

// Terraform sends an unknown as a MessagePack extension. Inside the bridge it is Pulumi's UNKNOWN on both sides.

export function pack(value: Value): DynamicValue {
  return { msgpack: encode(mapLeaves(value, (leaf) => (leaf === UNKNOWN ? new ExtData(0, Uint8Array.of(0)) : leaf))) };
}

/** Null stands for a resource that does not exist. */
export function unpack(value: DynamicValue | undefined): Properties | null {
  if (!value?.msgpack?.length) return null;
  const result = mapLeaves(decode(value.msgpack), (leaf) => (leaf instanceof ExtData ? UNKNOWN : leaf)) as Value;
  return isProperties(result) ? result : null;
}

function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((element) => mapLeaves(element, change));
  if (typeof value !== "object" || value === null || value instanceof ExtData) return change(value);
  return Object.fromEntries(Object.entries(value).map(([key, element]) => [key, mapLeaves(element, change)]));
}
