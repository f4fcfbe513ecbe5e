/**
 * The rules run neither CEL nor shell. They know these texts by their SHA-256, with the parameters taken out, and judge
 * the parameters. Add a digest only after the lab's tests have passed with the new text.
 */
import { createHash } from "node:crypto";
import { isRecord } from "../../values.js";

export const REVIEWED = {
  podAdmission: [],
  networkAdmission: [],
  objectAdmission: [],
  nodeUserData: [],
} as const satisfies Record<string, readonly string[]>;

/** The same for any order of a mapping's keys. */
export function digestOf(value: unknown): string {
  const text = JSON.stringify(value, (_key, item: unknown) => {
    if (typeof item === "symbol") return "unknown";
    return isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  });
  return createHash("sha256").update(text).digest("hex");
}

export function isReviewed(kind: keyof typeof REVIEWED, value: unknown): boolean {
  return (REVIEWED[kind] as readonly string[]).includes(digestOf(value));
}
