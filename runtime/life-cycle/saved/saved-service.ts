/** Reads one service's snapshot where it lies. The archives are a sandbox's work, so nothing here unpacks or believes them. */
import { createReadStream, existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, posix, sep } from "node:path";
import { buffer } from "node:stream/consumers";
import { causeOf, InputError } from "../../../core/errors.js";
import { isRunId } from "../../../core/ownership.js";
import { MIB } from "../../../core/quantities.js";
import { RunFolder, type SnapshotEntry } from "../../evidence/run-folder.js";
import type { TargetChoice } from "../../runs/run.js";
import { type RunRecord, readRecord } from "../../runs/run-record.js";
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
}

export const pathInSandbox = (name: string): string => posix.resolve("/", name);

export function isAtOrBelow(path: string, top: string): boolean {
  return path === top || path.startsWith(posix.join(top, "/"));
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

  private async *read(archive: string): AsyncGenerator<TarEntry> {
    const file = join(this.runFolder, archive);
    try {
      if (!realpathSync(file).startsWith(join(realpathSync(this.runFolder), sep)))
        throw new Error("it lies outside the run's folder");
      for await (const entry of untarred(createReadStream(file))) yield withHolesFilled(entry);
    } catch (error) {
      throw new InputError({
        file,
        message: `the archive cannot be read: ${causeOf(error)}`,
        fix: "Check the folder with `sandfleet evidence`.",
      });
    }
  }

  private archivesOf(kind: string): string[] {
    return this.archives.filter((archive) => basename(archive).startsWith(`${fileName(this.service)}.${kind}`));
  }

  /** In the order in which they would be unpacked, so a later entry for a path replaces an earlier one. */
  async *entries(): AsyncGenerator<SavedEntry> {
    for (const kind of ["files.tar", "volume-"]) {
      for (const archive of this.archivesOf(kind))
        for await (const entry of this.read(archive))
          yield { ...entry, path: pathInSandbox(entry.header.name), isInVolume: kind === "volume-" };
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
    };
  }
}

function choose(kind: string, names: string[], wanted: string | undefined): string {
  const chosen = wanted === undefined ? names[0] : names.find((name, index) => [name, `${index}`].includes(wanted));
  if (chosen !== undefined) return chosen;
  throw new InputError({
    message: `no ${kind} "${wanted}" was saved`,
    fix: `Choose one of: ${names.slice(0, 10).join(", ")}.`,
  });
}

function requireFiles(entries: SnapshotEntry[], run: string): string[] {
  const files = entries.flatMap(({ file }) => file ?? []);
  if (files.length > 0) return files;
  const ids = entries.flatMap(({ id }) => id ?? []).join(", ");
  throw new InputError(
    ids
      ? {
          message: `${run}'s snapshot is whole disks, which its back end holds: ${ids}`,
          fix: "Attach or restore them there.",
        }
      : { message: `${run} has no snapshot`, fix: "Take one with `sandfleet snapshot RUN`, while the run lives." },
  );
}

/** The latest snapshot of a service. `run` is a run's id or its folder. */
export function openSaved(run: string, choice: TargetChoice = {}): SavedService {
  const record = isRunId(run) ? readRecord(run) : undefined;
  const folder = record?.folder ?? run;
  if (!record && !existsSync(join(folder, "findings.json")))
    throw new InputError({
      message: `"${run}" is neither a run's id nor a run's folder`,
      fix: "See `sandfleet snapshot ls`.",
    });

  const all = new RunFolder(folder).snapshots();
  if (all.length === 0) requireFiles(all, run);
  const names = [...new Set(all.map(({ sandbox }) => sandbox))].sort((a, b) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
  const sandbox = choose("sandbox", names, choice.sandbox);
  const files = requireFiles(
    all.filter((entry) => entry.sandbox === sandbox),
    run,
  );
  const archives = files.filter((file) => dirname(file) === dirname(files.at(-1) ?? ""));

  const services = [
    ...new Set(archives.flatMap((file) => /^(.*)\.(?:files|logs)\.tar$/.exec(basename(file))?.[1] ?? [])),
  ];
  const preferred = [record?.environment.defaultService, "default", "main"].find(
    (name) => name && services.includes(name),
  );
  return new SavedService(folder, sandbox, choose("service", services, choice.service ?? preferred), archives, record);
}
