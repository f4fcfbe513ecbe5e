/** Stands in for `node:module`, because `require` does not pass through the hooks. */
import { createRequire as createPlainRequire } from "node:module";
import { provide, STORE_MANIFEST } from "./packages.mjs";

export { Module } from "node:module";

/** A `require` of packages alone, which is all that the source uses one for. */
export function createRequire() {
  const require = createPlainRequire(STORE_MANIFEST);
  /** @param {string} specifier */
  const onDemand = (specifier) => {
    provide(specifier);
    return require(specifier);
  };
  return Object.assign(onDemand, require);
}
