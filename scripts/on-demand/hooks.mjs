/** Module hooks that load the source as it is, and install each package when it is first imported. */
import { readFileSync } from "node:fs";
import { createRequire } from "./module.mjs";
import { provide, ROOT, STORE_MANIFEST } from "./packages.mjs";

/** @param {string | undefined} url */
const isSource = (url) => url?.startsWith(ROOT.href) && url.endsWith(".ts");

/** @type {import("node:module").ResolveHook} */
export function resolve(specifier, context, next) {
  if (!isSource(context.parentURL)) return next(specifier, context);
  if (specifier === "node:module") return next("./module.mjs", { ...context, parentURL: import.meta.url });
  if (specifier.startsWith(".")) return next(specifier.replace(/\.js$/, ".ts"), context);
  return next(specifier, provide(specifier) ? { ...context, parentURL: STORE_MANIFEST.href } : context);
}

/** @type {import("node:module").LoadHook} */
export function load(url, context, next) {
  if (!isSource(url)) return next(url, context);
  const { transform } = createRequire()("sucrase");
  const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
  return { format: "module", source: transform(readFileSync(new URL(url), "utf8"), options).code, shortCircuit: true };
}
