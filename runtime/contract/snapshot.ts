/** How a driver hands over one sandbox's snapshot. */
import type { Readable } from "node:stream";

export interface NotSaved {
  /** In the sandbox. Absent if the whole part failed. */
  path?: string;
  reason: "too-large" | "too-deep" | "unreadable" | "failed";
  /** Why it failed. */
  detail?: string;
}

/** How far one part of a snapshot got. It is complete if `notSaved` is empty. */
export interface PartOutcome {
  notSaved: NotSaved[];
  /** How many more were left out than are listed. */
  unlisted?: number;
  /** The driver's own note of what is saved, which it gets back on a retry. */
  resumeFrom?: string;
}

export interface Part {
  service: string;
  /** Tells it from the service's other parts. */
  name: string;
  /** A complete part is saved again if this has changed. */
  version?: string;
}

export interface WriteOptions {
  /** Adds the entries to the archive that an earlier attempt wrote. */
  append?: boolean;
  /** The service's logs and state. The back end bounds their size, so the limit never costs a sandbox those. */
  isLog?: boolean;
}

/** In the run's folder. Each archive there is named by its SHA-256. */
export const HARNESS_TOOLS_FOLDER = "snapshots/harness-tools";

/** Files that a harness unpacks into every sandbox, and that the run's folder already has. */
export interface HarnessTools {
  /** A .tar.gz, relative to the run's folder. */
  archive: string;
  /** Where it was unpacked, in the sandbox. */
  folder: string;
  /** `modified` is in seconds since 1970. */
  files: { path: string; sha256: string; mode: number; modified: number }[];
}

/** Those of them that a snapshot leaves out because they are unchanged. In `state.json`, a stored format. */
export interface UnchangedTools extends Pick<HarnessTools, "archive" | "folder"> {
  version: 1;
  isInVolume: boolean;
  files: { path: string; mode: number; uid: number; gid: number }[];
}

export interface SnapshotSink {
  /** A driver that reads the files from outside the sandbox may leave out those that it finds unchanged. */
  readonly harnessTools?: HarnessTools;
  /** Names the snapshot, for a back end that keeps it itself. */
  label: string;
  /** What is left of the size limit. */
  readonly bytesLeft: number;
  /** Streams a tar file to disk, whole or not at all. `name` is a plain file name that ends in .tar or .tar.gz. */
  write(name: string, tar: Readable, options?: WriteOptions): Promise<void>;
  /** Records a snapshot that the back end holds. Call it only once that snapshot is complete. */
  reference(service: string, id: string): void;
  /**
   * Runs `save`, unless an earlier attempt completed this part. It never throws: what `save` throws or leaves out is
   * listed, the other parts go on, and the snapshot then counts as incomplete.
   */
  part<Outcome extends PartOutcome>(
    part: Part,
    save: (resumeFrom?: string) => Promise<Outcome | undefined>,
  ): Promise<PartOutcome & Partial<Outcome>>;
}

/** What a part left out, for the service's `state.json`. A part that failed left out all of `whole`. */
export function pathsNotSaved({ notSaved }: PartOutcome, whole: string[]): string[] {
  return notSaved.flatMap(({ path }) => path ?? whole);
}

/** The files of an image, for comparing a snapshot with what it began as. */
export interface ImageFiles {
  /** Undefined unless it is a regular file of at most that size. */
  read(path: string, mostBytes: number): Promise<Buffer | undefined>;
  close(): Promise<void>;
}

/** An image that is to be made of the one that a service began as, and of what its snapshot holds. */
export interface RestoredImage {
  name: string;
  /** The id of the image that it began as. */
  base: string;
  /** Tar files on this machine, in the order in which they are unpacked. */
  archives: string[];
  /** The folders that those have. */
  folders: ReadonlySet<string>;
  deleted: string[];
  /** Where volumes are mounted. A new volume is filled from the image, so nothing of the base may stay there. */
  volumes: string[];
  /** Single files that the archives have without the folders above them. */
  files: string[];
}
