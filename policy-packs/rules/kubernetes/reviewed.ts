/**
 * The rules run neither CEL nor shell. They know these texts by their SHA-256, with the parameters taken out, and judge
 * the parameters. Add a digest only after the lab's tests have passed with the new text.
 */
import { createHash } from "node:crypto";
import { isRecord } from "../../values.js";

export const REVIEWED = {
  podAdmission: ["0b7efd80b79b7b91c58bc60a9765bf9bbfedda9b04d078a90e256ee0f89cc07e"],
  networkAdmission: ["6e77fd004f9d754719f2e46c257d2d53f865b9fc4d4c4292d59b491ff36ef7ac"],
  objectAdmission: ["aa5a344c6b50e8db115d783dbdd5e9d5987ee40a381cb59d66be99d66408b4a6"],
  nodeUserData: ["afece01512f39509b20f95188b8917692e8850fa8c716925dc9a51778f967d62"],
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
