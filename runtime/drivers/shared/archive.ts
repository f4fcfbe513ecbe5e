/** Saves trees of files with archive.pl, which keeps names as bytes, owners, extended attributes and holes. */
import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { PassThrough } from "node:stream";
import { PACKAGE_ROOT } from "../../../core/package-root.js";
import { MIB } from "../../../core/quantities.js";
import type { ExecOptions } from "../../contract/driver.js";
import type { NotSaved, PartOutcome, SnapshotSink } from "../../contract/snapshot.js";
import { Collector } from "../../system/collector.js";
import { paced } from "../../system/tar-streams.js";

export interface Trees {
  /** Where the program finds the service's root folder. */
  root: string;
  /** As the service sees them. */
  paths: string[];
  /** Left out, unless the sandbox put something there. */
  mountPoints?: string[];
  /** `root` is the upper folder of an overlay file system, so it holds only what differs from the image. */
  isOverlay?: boolean;
}

/** Runs a Perl program where it can read the trees, to its end. */
export type RunPerl = (program: string, args: string[], streams: ExecOptions) => Promise<unknown>;

/** The files cannot be read in this way here. Nothing was written, so the caller may try another. */
export class ArchiverUnsupported extends Error {}

const REASONS: readonly string[] = ["too-large", "too-deep", "unreadable"] satisfies NotSaved["reason"][];

/** A name that is not UTF-8 is written with `\xNN` for each byte beyond ASCII. */
function pathOf(hexadecimal: string): string {
  const bytes = Buffer.from(hexadecimal, "hex");
  if (isUtf8(bytes)) return `/${bytes}`;
  return `/${bytes.toString("latin1").replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`)}`;
}

export interface Archived extends PartOutcome {
  /** The paths of the image that an overlay marks as deleted. */
  deleted: string[];
}

/** Throws unless the program got to its end. */
function readReport({ text }: Collector): Archived {
  const lines = text.split("\n").filter((line) => line !== "");
  const facts = lines.flatMap((line) => {
    const [, kind, value] = /^sandfleet (\S+) (.*)$/.exec(line) ?? [];
    return kind === undefined || value === undefined ? [] : [{ kind, value }];
  });
  const valuesOf = (wanted: string): string[] => facts.filter(({ kind }) => kind === wanted).map(({ value }) => value);

  const [obstacle] = valuesOf("unsupported");
  if (obstacle !== undefined) throw new ArchiverUnsupported(obstacle);
  const [resumeFrom] = valuesOf("done");
  if (resumeFrom === undefined) {
    const complaints = lines.filter((line) => !line.startsWith("sandfleet ")).join(" ");
    throw new Error(`packing the files broke off: ${complaints.slice(-500) || "it may have run out of memory"}`);
  }
  const notSaved = facts
    .filter(({ kind }) => REASONS.includes(kind))
    .map(({ kind, value }) => ({ path: pathOf(value), reason: kind as NotSaved["reason"] }));
  const unlisted = Number(valuesOf("left-out")[0]) - notSaved.length;
  return { notSaved, unlisted, resumeFrom, deleted: valuesOf("deleted").map(pathOf) };
}

/** Writes the trees to the sink as `name`. With `resumeFrom`, adds only what that earlier attempt left out. */
export async function archiveTrees(
  run: RunPerl,
  { root, paths, mountPoints = [], isOverlay }: Trees,
  { sink, name, resumeFrom }: { sink: SnapshotSink; name: string; resumeFrom?: string },
): Promise<Archived> {
  const program = readFileSync(join(PACKAGE_ROOT, "runtime/drivers/shared/archive.pl"), "utf8");
  const relative = (path: string): string => posix.relative("/", path) || ".";
  const args = [
    `${sink.bytesLeft}`,
    resumeFrom ?? "",
    root,
    ...paths.map((path) => `tree=${relative(path)}`),
    ...mountPoints.map((path) => `mount=${relative(path)}`),
    ...(isOverlay ? ["overlay"] : []),
  ];

  const stdout = new PassThrough();
  const stderr = new Collector(64 * MIB);
  const reader = new AbortController();
  stdout.on("close", () => reader.abort());
  const report = run(program, args, { stdout, stderr, signal: reader.signal }).then(() => readReport(stderr));
  report.then(
    () => stdout.end(),
    (error: Error) => stdout.destroy(error),
  );
  try {
    await sink.write(name, paced(stdout), { append: resumeFrom !== undefined });
  } finally {
    // The program is not left running, whatever became of the write.
    stdout.destroy();
    await report.catch(() => {});
  }
  return report;
}
