/**
 * Import this first, and only in a process of sandfleet's own. The Pulumi SDK spends over half of its start-up on loading
 * the TypeScript compiler and npm's resolver, which it needs only to serialise closures. This puts that off until a call.
 */
import { createRequire, Module } from "node:module";

const require = createRequire(import.meta.url);

const DEFERRED = {
  "@pulumi/pulumi/runtime/closure/serializeClosure.js": ["serializeFunction", "serializeFunctionAsync"],
  "@pulumi/pulumi/runtime/closure/codePaths.js": ["computeCodePaths"],
};

function defer(file: string, names: string[]): void {
  const placeholder = new Module(file);
  const forward =
    (name: string) =>
    (...args: unknown[]): unknown => {
      if (require.cache[file] === placeholder) delete require.cache[file];
      return require(file)[name](...args);
    };
  placeholder.exports = Object.fromEntries(names.map((name) => [name, forward(name)]));
  placeholder.loaded = true;
  require.cache[file] ??= placeholder;
}

for (const [specifier, names] of Object.entries(DEFERRED)) {
  try {
    defer(require.resolve(specifier), names);
  } catch {
    // Another release of the SDK is laid out differently, and loads as it always does.
  }
}
