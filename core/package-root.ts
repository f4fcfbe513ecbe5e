import { fileURLToPath } from "node:url";

/** The folder of package.json. Compiled code is one level deeper than its source, under dist/. */
export const PACKAGE_ROOT: string = fileURLToPath(
  new URL(import.meta.url.endsWith(".ts") ? ".." : "../..", import.meta.url),
);
