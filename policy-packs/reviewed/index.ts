/**
 * The rules run neither shell, CEL nor a proxy. They recognise such a program by comparing it, with its parameters taken
 * out, to the texts in this folder, and judge the parameters. `NAME.v2.txt` is the second version of NAME; earlier versions
 * stay, so that stacks of earlier releases are recognised. Renaming a file to `NAME.v1.revoked.txt` withdraws it.
 */
import { createHash } from "node:crypto";
import { channel } from "node:diagnostics_channel";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { outlineOf } from "./outline.js";

export const REVIEWED_FOLDER: string = join(PACKAGE_ROOT, "policy-packs/reviewed");
const FILE_NAME = /^(?<name>[a-z0-9-]+)\.v(?<version>[1-9]\d*)(?<revoked>\.revoked)?\.txt$/;

export interface ReviewedText {
  name: string;
  version: number;
  isRevoked: boolean;
  text: string;
  digest: string;
}

/** Carries `{ name, text }` for each text that was not recognised, for scripts/draft-reviewed.ts. */
export const UNRECOGNISED = channel("sandfleet:unrecognised-text");

export function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/** The texts of a folder, oldest version first. */
export function readReviewed(folder: string): ReviewedText[] {
  const texts = readdirSync(folder)
    .filter((file) => file.endsWith(".txt"))
    .map((file): ReviewedText => {
      const { name, version, revoked } = FILE_NAME.exec(file)?.groups ?? {};
      if (!name) throw new Error(`${join(folder, file)} is not named NAME.v1.txt or NAME.v1.revoked.txt`);
      const text = readFileSync(join(folder, file), "utf8").replaceAll("\r\n", "\n");
      return { name, version: Number(version), isRevoked: revoked !== undefined, text, digest: digestOf(text) };
    });
  return texts.sort((first, second) => first.version - second.version);
}

/** A revocation holds even if another version has the same text. */
export function versionAmong(texts: readonly ReviewedText[], name: string, digest: string): number | undefined {
  const matches = texts.filter((text) => text.name === name && text.digest === digest);
  return matches.some(({ isRevoked }) => isRevoked) ? undefined : matches.at(-1)?.version;
}

let shipped: ReviewedText[] | undefined;

/** The version of NAME that has this SHA-256; undefined if none has, or if it was revoked. */
export function reviewedVersionOfDigest(name: string, digest: string): number | undefined {
  shipped ??= readReviewed(REVIEWED_FOLDER);
  return versionAmong(shipped, name, digest);
}

/** The version of NAME that a text, or the outline of a list or mapping, is. */
export function reviewedVersion(name: string, content: unknown): number | undefined {
  const text = typeof content === "string" ? content : outlineOf(content);
  const version = reviewedVersionOfDigest(name, digestOf(text));
  if (version === undefined) UNRECOGNISED.publish({ name, text });
  return version;
}

export function isReviewed(name: string, content: unknown): boolean {
  return reviewedVersion(name, content) !== undefined;
}
