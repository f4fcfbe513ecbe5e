/** Writes one sandbox's snapshot into the run's folder, and remembers how far it got so that a retry can go on from there. */
import { createWriteStream, existsSync, openSync, renameSync, rmSync, statSync } from "node:fs";
import { join, posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { causeOf } from "../../core/errors.js";
import { formatBytes } from "../../core/quantities.js";
import type { Sandbox } from "../contract/driver.js";
import type { HarnessTools, NotSaved, Part, PartOutcome, SnapshotSink, WriteOptions } from "../contract/snapshot.js";
import { RunFolder, type SnapshotEntry } from "../evidence/run-folder.js";
import type { Run } from "../runs/run.js";
import { redacted } from "../runs/run-record.js";
import { fileName } from "../system/file-name.js";
import { privateFolder, readIfPresent, writeJson } from "../system/home.js";
import { appendArchive } from "../system/tar-files.js";

export interface SnapshotOptions {
  /** The folder under `snapshots/`. */
  label: string;
  /** The sandbox is about to be destroyed, so it may be stopped. */
  last: boolean;
  /** Overrides the environment's size limit. */
  maxBytes?: number;
  harnessTools?: HarnessTools;
}

/** `not-saved.json`, in the folder of a snapshot that is incomplete. A stored format. */
export interface Omissions {
  version: 1;
  notSaved: (NotSaved & { service: string; part: string })[];
  /** How many more paths were left out than are listed. */
  unlisted: number;
}

/** How far a sandbox's last snapshot has got. It is kept in the run's work folder, and goes with the run. */
interface Progress {
  version: 1;
  /** The run and services that it was taken from. A stack that is deployed again has the same names. */
  subject: string;
  label: string;
  /** Relative to the run's folder. */
  folder: string;
  /** The size of each archive that counts towards the limit. */
  sizes: Record<string, number>;
  parts: Record<string, PartOutcome & Pick<Part, "version">>;
}

/** What tar writes for no files at all. Even a limit that is used up lets that through. */
const EMPTY_ARCHIVE_BYTES = 10_240;

export function overTheLimit(maxBytes: number): string {
  return `over the limit of ${formatBytes(maxBytes)} (\`snapshot.maxSize\`, or \`destroy --max-size\`)`;
}

export class SnapshotWriter implements SnapshotSink {
  readonly label: string;
  readonly maxBytes: number;
  readonly harnessTools?: HarnessTools;
  /** What this attempt wrote or added to. */
  readonly entries: SnapshotEntry[] = [];
  readonly omissions: Omissions = { version: 1, notSaved: [], unlisted: 0 };
  private readonly progress: Progress;
  private readonly progressFile?: string;
  private readonly taken = new Date().toISOString();

  constructor(
    private readonly run: Run,
    private readonly sandbox: Sandbox,
    { label, last, harnessTools, maxBytes = run.record.environment.snapshot.maxBytes }: SnapshotOptions,
  ) {
    this.label = `${run.id}-${label}`;
    this.maxBytes = maxBytes;
    this.harnessTools = harnessTools;
    this.progressFile = last ? join(run.workFolder, "snapshots", `${fileName(sandbox.name)}.json`) : undefined;
    const subject = [run.record.created, ...sandbox.services.map(({ id }) => id)].join();
    this.progress = this.earlierProgress(subject) ?? {
      version: 1,
      subject,
      label,
      folder: this.newFolder(label),
      sizes: {},
      parts: {},
    };
  }

  /** Where the snapshot is, relative to the run's folder. */
  get folder(): string {
    return this.progress.folder;
  }

  get bytesLeft(): number {
    return this.maxBytes - Object.values(this.progress.sizes).reduce((total, size) => total + size, 0);
  }

  private pathOf(...names: string[]): string {
    return join(this.run.record.folder, ...names);
  }

  /** Another snapshot's folder is never used again: what it was taken from may be gone by now. */
  private newFolder(label: string): string {
    const wanted = posix.join("snapshots", label, fileName(this.sandbox.name));
    let folder = wanted;
    for (let copy = 2; existsSync(this.pathOf(folder)); copy++) folder = `${wanted}.${copy}`;
    return folder;
  }

  /** Believed only while the archives that it tells of are still there. Otherwise everything is saved again. */
  private earlierProgress(subject: string): Progress | undefined {
    try {
      const earlier: Progress = JSON.parse((this.progressFile && readIfPresent(this.progressFile)) ?? "");
      const isThere = (name: string): boolean => existsSync(this.pathOf(earlier.folder, name));
      return earlier.version === 1 && earlier.subject === subject && Object.keys(earlier.sizes).every(isThere)
        ? earlier
        : undefined;
    } catch {
      return undefined;
    }
  }

  private list(entry: Pick<SnapshotEntry, "file" | "bytes" | "service" | "id">): void {
    const common = { label: this.progress.label, sandbox: this.sandbox.name, taken: this.taken };
    new RunFolder(this.run.record.folder).addSnapshots([{ ...common, ...entry }]);
    this.entries.push({ ...common, ...entry });
  }

  reference(service: string, id: string): void {
    this.list({ service, id });
  }

  async write(archive: string, tar: Readable, { append = false, isLog = false }: WriteOptions = {}): Promise<void> {
    const name = fileName(archive);
    const file = this.pathOf(this.folder, name);
    const draft = `${file}.partial`;
    const isAddition = append && existsSync(file);
    const replacedBytes = isAddition ? 0 : (this.progress.sizes[name] ?? 0);
    let allowance = isLog ? Infinity : this.bytesLeft + replacedBytes;
    const tooLarge = new Error(`it is ${overTheLimit(this.maxBytes)}`);
    async function* bounded(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const chunk of chunks) {
        allowance -= chunk.length;
        if (allowance < -EMPTY_ARCHIVE_BYTES) throw tooLarge;
        yield chunk;
      }
    }

    try {
      privateFolder(this.pathOf(this.folder));
      await pipeline(tar, bounded, createWriteStream(draft, { fd: openSync(draft, "w", 0o600), flush: true }));
      const earlierBytes = isAddition ? statSync(file).size : undefined;
      if (isAddition) await appendArchive(file, draft);
      else renameSync(draft, file);
      const bytes = statSync(file).size;
      this.progress.sizes[name] = isLog ? 0 : bytes;
      if (bytes !== earlierBytes) this.list({ file: posix.join(this.folder, name), bytes });
    } finally {
      tar.destroy();
      rmSync(draft, { force: true });
    }
  }

  async part<Outcome extends PartOutcome>(
    { service, name, version }: Part,
    save: (resumeFrom?: string) => Promise<Outcome | undefined>,
  ): Promise<PartOutcome & Partial<Outcome>> {
    const key = `${service}/${name}`;
    const earlier = this.progress.parts[key];
    const isUnchanged = earlier !== undefined && earlier.version === version;
    if (isUnchanged && earlier.notSaved.length === 0) return earlier as PartOutcome & Partial<Outcome>;

    const resumeFrom = isUnchanged ? earlier.resumeFrom : undefined;
    const outcome: PartOutcome = await save(resumeFrom).then(
      (result) => result ?? { notSaved: [] },
      (error: unknown) => ({ notSaved: [{ reason: "failed", detail: causeOf(error) }], resumeFrom }),
    );
    this.progress.parts[key] = { ...outcome, version };
    this.omissions.notSaved.push(...outcome.notSaved.map((omission) => ({ service, part: name, ...omission })));
    this.omissions.unlisted += outcome.unlisted ?? 0;
    this.saveProgress();
    return outcome as PartOutcome & Partial<Outcome>;
  }

  private saveProgress(): void {
    try {
      if (this.progressFile) writeJson(this.progressFile, this.progress);
    } catch {
      // On a full disk the snapshot matters more. A retry then saves everything again, into a folder of its own.
    }
  }

  /** Leaves the list of what is missing beside the archives, or takes an earlier attempt's away. */
  finish(): void {
    const file = this.pathOf(this.folder, "not-saved.json");
    if (this.omissions.notSaved.length > 0) writeJson(file, redacted(this.omissions));
    else rmSync(file, { force: true });
  }
}
