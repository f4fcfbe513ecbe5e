import { randomBytes } from "node:crypto";
import { existsSync, linkSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { InfrastructureError, messageOf } from "../../core/errors.js";
import { makeFolder } from "../../policy-packs/sources/disk.js";

/** A path below `SANDFLEET_HOME`. */
export function homePath(...parts: string[]): string {
  return join(resolve(process.env.SANDFLEET_HOME || join(homedir(), ".sandfleet")), ...parts);
}

const isAlreadyThere = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === "EEXIST";

function unwritable(file: string, error: unknown): InfrastructureError {
  return new InfrastructureError({ file, message: messageOf(error), fix: "Choose a folder that can be written." });
}

/** Makes a folder that only its owner can enter, and returns it. */
export function privateFolder(path: string): string {
  try {
    makeFolder(path, 0o700);
    return path;
  } catch (error) {
    throw unwritable(path, error);
  }
}

function throughDraft(file: string, content: string, publish: (draft: string) => void): void {
  const draft = `${file}.${randomBytes(6).toString("hex")}.partial`;
  privateFolder(dirname(file));
  try {
    writeFileSync(draft, content, { mode: 0o600 });
    publish(draft);
  } catch (error) {
    throw isAlreadyThere(error) ? error : unwritable(file, error);
  } finally {
    if (existsSync(draft)) rmSync(draft);
  }
}

/** A reader, a crash or a full disk sees the old content or the new, never a part. */
export function writeWhole(file: string, content: string): void {
  throughDraft(file, content, (draft) => renameSync(draft, file));
}

export function writeJson(file: string, value: unknown): void {
  writeWhole(file, `${JSON.stringify(value, null, 2)}\n`);
}

/** Writes the file unless it exists, and says whether it did. Of several processes exactly one succeeds. */
export function writeOnce(file: string, content: string): boolean {
  try {
    throughDraft(file, content, (draft) => linkSync(draft, file));
    return true;
  } catch (error) {
    if (isAlreadyThere(error)) return false;
    throw error;
  }
}

/** As `writeOnce`, for a file system that may have no hard links. A reader may see a part of the content. */
export function createExclusively(file: string, content: string): boolean {
  try {
    writeFileSync(file, content, { flag: "wx", mode: 0o600 });
    return true;
  } catch (error) {
    if (isAlreadyThere(error)) return false;
    throw unwritable(file, error);
  }
}

/** Undefined if the file is not there, or is not JSON. */
export function readJsonIfSound(file: string): unknown {
  const text = readIfPresent(file);
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

export function readIfPresent(file: string): string | undefined {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

/** Encrypts the secrets in Pulumi's state, unless the user has a passphrase of their own. */
export function passphraseFile(): string {
  const file = homePath("passphrase");
  if (!existsSync(file)) writeOnce(file, randomBytes(32).toString("hex"));
  return file;
}
