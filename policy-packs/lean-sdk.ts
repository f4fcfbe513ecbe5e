/**
 * Import this first, and only in a process of sandfleet's own. The Pulumi SDK spends over half of its start-up on loading
 * the TypeScript compiler and npm's resolver, which it needs only to serialise closures. The Docker client
 * does the same with gRPC and ssh2, which sandfleet never has it use. This puts each off until a call.
 */
import { createRequire, Module } from "node:module";

const require = createRequire(import.meta.url);

interface Deferred {
  specifier: string;
  /** The functions that the module exports; absent if it is itself a function. */
  names?: string[];
}

const DEFERRED: Deferred[] = [
  {
    specifier: "@pulumi/pulumi/runtime/closure/serializeClosure.js",
    names: ["serializeFunction", "serializeFunctionAsync"],
  },
  { specifier: "@pulumi/pulumi/runtime/closure/codePaths.js", names: ["computeCodePaths"] },
  { specifier: "dockerode/lib/session.js" },
  { specifier: "docker-modem/lib/ssh.js" },
];

function defer({ specifier, names }: Deferred): void {
  const file = require.resolve(specifier);
  const placeholder = new Module(file);
  const forward =
    (name?: string) =>
    (...args: unknown[]): unknown => {
      if (require.cache[file] === placeholder) delete require.cache[file];
      return name === undefined ? require(file)(...args) : require(file)[name](...args);
    };
  placeholder.exports = names ? Object.fromEntries(names.map((name) => [name, forward(name)])) : forward();
  placeholder.loaded = true;
  require.cache[file] ??= placeholder;
}

for (const deferred of DEFERRED) {
  try {
    defer(deferred);
  } catch {
    // Another release of the package is laid out differently, and loads as it always does.
  }
}
