// Plain JavaScript, since it runs before anything can read TypeScript.
import { register } from "node:module";

register("./hooks.mjs", import.meta.url);
await import("../sandfleet.ts").catch((error) => {
  process.stderr.write(`sandfleet: ${error.message}\n`);
  // Node's own status would be 1, which means that a file was rejected.
  process.exitCode = 3;
});
