/** `manifest.json`: what a run was and how it ended, with the SHA-256 of every other file. A stored format. */

import { createHash } from "node:crypto";
import { createReadStream, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Mirror } from "../../core/domains.js";
import type { Approval } from "../../core/environment/environment.js";
import { InputError } from "../../core/errors.js";
import type { Exception } from "../../core/findings.js";
import { isRecord } from "../../policy-packs/values.js";
import type { Place } from "../contract/driver.js";
import type { ImageRecord, Outcome, RestoredFrom, RunRecord } from "../runs/run-record.js";
import { readIfPresent, readJsonIfSound } from "../system/home.js";
import type { SnapshotEntry } from "./run-folder.js";
import type { RunVerdict } from "./verdict.js";

export const MANIFEST_VERSION = 1;
export const MANIFEST = "manifest.json";
/** The manifest's own digest, in the form that `sha256sum -c` reads. */
export const MANIFEST_DIGEST = "manifest.sha256";
export const STATEMENT = "statement.json";
export const STATEMENT_SIGNATURE = "statement.json.sig";
/** These vouch for the manifest, so it cannot list them. */
const UNLISTED = [MANIFEST, MANIFEST_DIGEST, STATEMENT, STATEMENT_SIGNATURE];

export interface Manifest {
  formatVersion: typeof MANIFEST_VERSION;
  run: string;
  owner: string;
  profile: string;
  backend?: string;
  environment: { name: string; file?: string; hash?: string; allow: string[]; mirrors: Mirror[]; tools: string[] };
  images: ImageRecord[];
  exceptions: Exception[];
  approval?: Approval;
  restoredFrom?: RestoredFrom;
  created: string;
  expires?: string;
  sealed: string;
  /** `ended`, or `kept` if the snapshot failed and the sandbox is still there. */
  stage: RunRecord["stage"];
  outcome?: Outcome;
  verdict: RunVerdict;
  /** The run was destroyed with no last snapshot. */
  discarded: boolean;
  /** Sandboxes that something else removed before their last snapshot. */
  vanished?: string[];
  /** The daemons, cluster or account that held the run. */
  places?: Omit<Place, "access">[];
  snapshots: SnapshotEntry[];
  /** When their files were deleted, after `snapshot.retain`. */
  snapshotsDeleted?: string;
  /** SHA-256 by path. */
  files: Record<string, string>;
}

export const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");

/** The SHA-256 of each file in a run's folder but the manifest's own. A link is never followed, and has no digest. */
export async function digestFiles(folder: string, below = ""): Promise<Map<string, string>> {
  const digests = new Map<string, string>();
  for (const entry of readdirSync(join(folder, below), { withFileTypes: true })) {
    const path = `${below}${entry.name}`;
    if (UNLISTED.includes(path) && !entry.isDirectory()) continue;
    if (entry.isDirectory()) {
      for (const [inner, digest] of await digestFiles(folder, `${path}/`)) digests.set(inner, digest);
      continue;
    }
    const hash = createHash("sha256");
    if (entry.isFile())
      for await (const chunk of createReadStream(join(folder, path), { highWaterMark: 2 ** 20 })) hash.update(chunk);
    digests.set(path, entry.isFile() ? hash.digest("hex") : "not a regular file");
  }
  return digests;
}

/** Undefined if the folder has not been sealed. */
export function sealedVerdict(folder: string): RunVerdict | undefined {
  return (readJsonIfSound(join(folder, MANIFEST)) as Partial<Manifest> | null | undefined)?.verdict;
}

export interface EvidenceCheck {
  run?: string;
  /** The manifest's digest. Whoever keeps it elsewhere can also detect a manifest that was rewritten to match. */
  digest?: string;
  files: number;
  intact: boolean;
  differences: { file: string; change: "changed" | "missing" | "added" }[];
}

function parseManifest(text: string, file: string): Pick<Manifest, "run" | "files"> | undefined {
  let manifest: unknown;
  try {
    manifest = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (isRecord(manifest) && Number(manifest.formatVersion) > MANIFEST_VERSION) {
    throw new InputError({
      file,
      message: `format ${manifest.formatVersion} is newer than this release`,
      fix: "Upgrade sandfleet.",
    });
  }
  return isRecord(manifest) && isRecord(manifest.files) ? (manifest as unknown as Manifest) : undefined;
}

/** Compares a run's folder with its manifest. `expected` is the digest that the run printed when it ended. */
export async function checkEvidence(folder: string, expected?: string): Promise<EvidenceCheck> {
  const read = (name: string): string | undefined => {
    try {
      return readIfPresent(join(folder, name));
    } catch {
      return undefined;
    }
  };
  const text = read(MANIFEST);
  const seal = read(MANIFEST_DIGEST);
  if (text === undefined && seal === undefined) {
    throw new InputError({
      file: folder,
      message: `there is no ${MANIFEST} here`,
      fix: "Name the folder of a run that has ended.",
    });
  }
  if (text === undefined) return { files: 0, intact: false, differences: [{ file: MANIFEST, change: "missing" }] };

  const digest = sha256(text);
  const manifest = parseManifest(text, join(folder, MANIFEST));
  const differences: EvidenceCheck["differences"] = [];
  if (seal === undefined) differences.push({ file: MANIFEST_DIGEST, change: "missing" });
  const isSealed = seal === undefined || seal === `${digest}  ${MANIFEST}\n`;
  if (!manifest || !isSealed || (expected ?? digest) !== digest)
    differences.push({ file: MANIFEST, change: "changed" });
  if (!manifest) return { digest, files: 0, intact: false, differences };

  const actual = await digestFiles(folder);
  for (const [file, recorded] of Object.entries(manifest.files)) {
    if (actual.get(file) !== recorded) differences.push({ file, change: actual.has(file) ? "changed" : "missing" });
  }
  for (const file of actual.keys())
    if (!Object.hasOwn(manifest.files, file)) differences.push({ file, change: "added" });
  return {
    run: manifest.run,
    digest,
    files: Object.keys(manifest.files).length,
    intact: differences.length === 0,
    differences,
  };
}
