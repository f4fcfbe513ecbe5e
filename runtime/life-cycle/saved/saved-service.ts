/** Reads one service's snapshot where it lies. The archives are a sandbox's work, so nothing here unpacks or believes them. */
import { createReadStream, realpathSync } from "node:fs";
import { basename, dirname, join, posix, sep } from "node:path";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { createGunzip } from "node:zlib";
import { causeOf, InputError } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import { isRecord } from "../../../policy-packs/values.js";
import type { UnchangedTools } from "../../contract/snapshot.js";
import type { RunRecord } from "../../runs/run-record.js";
import { fileName } from "../../system/file-name.js";
import { withHolesFilled } from "../../system/sparse-entries.js";
import { type TarEntry, untarred } from "../../system/tar-streams.js";

const MOST_STATE_BYTES = 64 * MIB;

export interface SavedEntry extends TarEntry {
  /** Where it was in the sandbox: absolute, and with no `..`. */
  path: string;
  /** It comes from a volume, which is saved whole, rather than from what differs from the image. */
  isInVolume: boolean;
}

/** What `state.json` says. A list is undefined where the back end or release did not record it. */
export interface SavedState {
  image?: string;
  added?: string[];
  deleted: string[];
  notSaved: string[];
  /** The daemon could not list what was deleted. */
  mayHaveDeletedMore: boolean;
  unchangedTools: UnchangedTools[];
}

export const pathInSandbox = (name: string): string => posix.resolve("/", name);

export function isAtOrBelow(path: string, top: string): boolean {
  return path === top || path.startsWith(posix.join(top, "/"));
}

function isToolList(value: unknown): value is UnchangedTools {
  if (!isRecord(value) || typeof value.archive !== "string" || typeof value.folder !== "string") return false;
  return Array.isArray(value.files) && value.files.every(isRecord);
}

export class SavedService {
  constructor(
    readonly runFolder: string,
    readonly sandbox: string,
    readonly service: string,
    /** Relative to the run's folder. */
    private readonly archives: string[],
    /** Where this machine has one. */
    readonly record?: RunRecord,
  ) {}

  /** The snapshot's folder, relative to the run's. */
  get place(): string {
    return dirname(this.archives[0] ?? "");
  }

  /** `archive` is relative to the run's folder. */
  async *read(archive: string): AsyncGenerator<TarEntry> {
    const file = join(this.runFolder, archive);
    try {
      if (!realpathSync(file).startsWith(join(realpathSync(this.runFolder), sep)))
        throw new Error("it lies outside the run's folder");
      const bytes = createReadStream(file);
      const tar = archive.endsWith(".gz") ? pipeline(bytes, createGunzip(), () => {}) : bytes;
      for await (const entry of untarred(tar)) yield withHolesFilled(entry);
    } catch (error) {
      throw new InputError({
        file,
        message: `the archive cannot be read: ${causeOf(error)}`,
        fix: "Check the folder with `sandfleet evidence`.",
      });
    }
  }

  archivesOf(kind: "files.tar" | "volume-" | "logs.tar"): string[] {
    return this.archives.filter((archive) => basename(archive).startsWith(`${fileName(this.service)}.${kind}`));
  }

  /** In the order in which they would be unpacked, so a later entry for a path replaces an earlier one. */
  async *entries(): AsyncGenerator<SavedEntry> {
    for (const kind of ["files.tar", "volume-"] as const) {
      for (const archive of this.archivesOf(kind))
        for await (const entry of this.read(archive))
          yield { ...entry, path: pathInSandbox(entry.header.name), isInVolume: kind === "volume-" };
    }
    yield* this.tools();
  }

  /** The harness's tools that the snapshot left out, from the one copy that the run's folder has. */
  async *tools(): AsyncGenerator<SavedEntry> {
    if (this.archivesOf("logs.tar").length === 0) return;
    for (const { archive, folder, files, isInVolume } of (await this.state()).unchangedTools) {
      const byPath = new Map(files.map((file) => [file.path, file]));
      for await (const { header, content } of this.read(archive)) {
        const path = pathInSandbox(posix.join(folder, header.name));
        const file = byPath.get(path);
        if (!file || header.type !== "file") continue;
        const { mode, uid, gid } = file;
        const { size, mtime } = header;
        yield { header: { name: path.slice(1), type: "file", size, mtime, mode, uid, gid }, content, path, isInVolume };
      }
    }
  }

  async state(): Promise<SavedState> {
    const [logs] = this.archivesOf("logs.tar");
    let stored: Record<string, unknown> | undefined;
    for await (const { header, content } of logs ? this.read(logs) : []) {
      if (header.name === "state.json" && (header.size ?? 0) <= MOST_STATE_BYTES)
        stored = await buffer(content)
          .then((bytes) => JSON.parse(`${bytes}`))
          .catch(() => undefined);
    }
    if (!stored) {
      const message = `the snapshot of ${this.sandbox}/${this.service} has no state.json, so what it lacks is not known`;
      throw new InputError({
        file: join(this.runFolder, this.place),
        message,
        fix: "Read its archives with `tar -tvf`.",
      });
    }
    const paths = (list: unknown): string[] | undefined => (Array.isArray(list) ? list.map(String) : undefined);
    return {
      image: typeof stored.image === "string" ? stored.image : undefined,
      added: paths(stored.added),
      deleted: paths(stored.deleted) ?? [],
      notSaved: paths(stored.notSaved) ?? [],
      mayHaveDeletedMore: stored.mayHaveDeletedMore === true,
      unchangedTools: (Array.isArray(stored.unchangedTools) ? stored.unchangedTools : []).filter(isToolList),
    };
  }
}
