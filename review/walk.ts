import { type Dirent, readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../core/errors.js";
import { kindByName } from "./kinds.js";

const NOT_SOURCES = new Set([".git", ".hg", ".venv", "venv", "node_modules", "__pycache__", "site-packages"]);

const SOURCE_NAME = /\.(ya?ml|json)$|(^|\.)Dockerfile$|^task\.toml$/i;

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

export function isFolder(path: string): boolean {
  return statOf(path)?.isDirectory() ?? false;
}

export function sizeOf(file: string): number {
  return statOf(file)?.size ?? 0;
}

/** The YAML files, JSON files, Dockerfiles and Harbor tasks below a folder, in a fixed order. A link to a folder is not followed, as it may loop. */
export function* filesBelow(folder: string): Generator<string> {
  let entries: Dirent[];
  try {
    entries = readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    const message = `the folder cannot be read (${(error as NodeJS.ErrnoException).code})`;
    throw new InputError({ file: folder, message, fix: "Check its permissions." });
  }
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* NOT_SOURCES.has(entry.name) ? [] : filesBelow(path);
    // A link that leads nowhere here may lead to a compose file where the sandbox runs.
    else if (SOURCE_NAME.test(entry.name) && (statOf(path)?.isFile() ?? kindByName(path))) yield path;
  }
}
