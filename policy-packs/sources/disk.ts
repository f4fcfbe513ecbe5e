import { existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { decodeText, NotAFileError, type Workspace } from "../../core/document.js";
import { InputError } from "../../core/errors.js";
import { formatBytes, MIB } from "../../core/quantities.js";

export const LARGEST_FILE = 64 * MIB;

function readBytes(file: string): Buffer | undefined {
  try {
    const stats = statSync(file);
    if (!stats.isFile()) throw new NotAFileError({ file, message: "this is not a file", fix: "Name a file." });
    if (stats.size > LARGEST_FILE) {
      throw new InputError({ file, message: `the file is over ${formatBytes(LARGEST_FILE)}`, fix: "Split it." });
    }
    return readFileSync(file);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return undefined;
    if (error instanceof InputError) throw error;
    throw new InputError({
      file,
      message: `the file cannot be read (${code})`,
      fix: "Check its path and permissions.",
    });
  }
}

/** This machine's files, and this process's variables. */
export const disk: Workspace = {
  variables: process.env,
  read(file) {
    const bytes = readBytes(file);
    return bytes && decodeText(bytes, file);
  },
};

/** Makes a folder and its parents. Node's own `recursive` never returns where a parent refuses with ENOENT, as /proc does. */
export function makeFolder(path: string, mode?: number): void {
  if (!existsSync(dirname(path)) && dirname(path) !== path) makeFolder(dirname(path), mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw error;
  }
}
