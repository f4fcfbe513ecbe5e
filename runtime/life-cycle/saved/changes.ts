/** `snapshot diff`: what a sandbox added, changed and deleted. */
import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import { buffer } from "node:stream/consumers";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { causeOf } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import type { ImageFiles } from "../../contract/snapshot.js";
import { JOURNAL_FILE } from "../../evidence/run-folder.js";
import { backendDriver, DEFAULT_DOCKER } from "../../runs/find-runs.js";
import type { SavedEntry, SavedService, SavedState } from "./saved-service.js";

const MOST_TEXT_BYTES = MIB / 4;
/** Text past this much is not compared, so that memory stays bounded. */
const MOST_TEXT_IN_ALL = 32 * MIB;
const DIFF_MS = 2000;

/** Where Inspect injects its tools, and where Harbor puts its logs, tests, solution and agent. */
const HARNESS_PATHS =
  /^\/(var\/tmp\/(\.da7be258e003d428[^/]*|sandbox-services)|logs|tests|solution|installed-agent)(\/|$)/;

export interface FileChange {
  path: string;
  /** `written`: it is in a volume, or the snapshot does not say whether the image has it. */
  change: "added" | "changed" | "written" | "deleted";
  type?: string;
  size?: number;
  /** Where a link points. */
  target?: string;
  /** A unified diff, for a small text file. */
  diff?: string;
}

export interface SnapshotChanges {
  sandbox: string;
  service: string;
  /** The snapshot's folder, relative to the run's. */
  snapshot: string;
  changes: FileChange[];
  /** Those in the places that a harness writes. An agent can write there too. */
  harness: FileChange[];
  notSaved: string[];
  warnings: string[];
}

const isText = (bytes: Buffer): boolean => isUtf8(bytes) && !bytes.includes(0);

function kindOf({ path, isInVolume }: SavedEntry, added: ReadonlySet<string> | undefined): FileChange["change"] {
  if (isInVolume || !added) return "written";
  for (let top = path; top !== "/"; top = posix.dirname(top)) if (added.has(top)) return "added";
  return "changed";
}

/** An image's id names its content, so any daemon that has it will do. One that a stranger's folder names is never asked. */
async function openImage({ record }: SavedService, { image }: SavedState): Promise<ImageFiles> {
  const driver = await backendDriver(record?.environment ?? DEFAULT_DOCKER, record?.places);
  if (!driver?.openImage || !/^sha256:[0-9a-f]{64}$/.test(image ?? ""))
    throw new Error("the snapshot names no image that can be read");
  return driver.openImage(`${image}`);
}

function patch(path: string, before: Buffer | undefined, after: Buffer): string | undefined {
  const options = { timeout: DIFF_MS, headerOptions: FILE_HEADERS_ONLY };
  return createTwoFilesPatch(
    before ? `image${path}` : "/dev/null",
    `snapshot${path}`,
    `${before ?? ""}`,
    `${after}`,
    undefined,
    undefined,
    options,
  );
}

/** Compares each changed text with the image's. Returns why that could not be done. */
async function addDiffsAgainstImage(
  saved: SavedService,
  state: SavedState,
  texts: Map<FileChange, Buffer>,
): Promise<string[]> {
  if (texts.size === 0) return [];
  let image: ImageFiles | undefined;
  try {
    image = await openImage(saved, state);
    for (const [change, text] of texts) {
      const original = await image.read(change.path, MOST_TEXT_BYTES);
      if (original && isText(original) && !original.equals(text)) change.diff = patch(change.path, original, text);
    }
    return [];
  } catch (error) {
    return [`changed files are not compared with the image's: ${causeOf(error)}`];
  } finally {
    await image?.close();
  }
}

export async function changesIn(saved: SavedService): Promise<SnapshotChanges> {
  const state = await saved.state();
  const added = state.added && new Set(state.added);
  const hadHarness = existsSync(join(saved.runFolder, JOURNAL_FILE));
  const isHarness = ({ path }: FileChange): boolean => hadHarness && HARNESS_PATHS.test(path);

  const byPath = new Map<string, FileChange>(state.deleted.map((path) => [path, { path, change: "deleted" }]));
  const changedTexts = new Map<FileChange, Buffer>();
  let textBudget = MOST_TEXT_IN_ALL;
  for await (const entry of saved.entries()) {
    const { type = "file", size = 0, linkname } = entry.header;
    const change: FileChange = { path: entry.path, change: kindOf(entry, added), type: type ?? "file" };
    // A folder of the image is in the snapshot because of what it holds.
    if (type === "directory" && change.change !== "added") continue;
    byPath.set(entry.path, Object.assign(change, type === "file" ? { size } : { target: linkname ?? undefined }));
    if (type !== "file" || size === 0 || size > Math.min(MOST_TEXT_BYTES, textBudget) || isHarness(change)) continue;
    const content = await buffer(entry.content);
    if (!isText(content)) continue;
    textBudget -= size;
    if (change.change === "changed") changedTexts.set(change, content);
    else change.diff = patch(entry.path, undefined, content);
  }

  const warnings = await addDiffsAgainstImage(saved, state, changedTexts);
  const all = [...byPath.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
  return {
    sandbox: saved.sandbox,
    service: saved.service,
    snapshot: saved.place,
    changes: all.filter((change) => !isHarness(change)),
    harness: all.filter(isHarness),
    notSaved: state.notSaved,
    warnings,
  };
}
