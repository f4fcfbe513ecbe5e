/** Saves trees of files with archive.pl, which keeps names as bytes, owners, extended attributes and holes. */
import { isUtf8 } from "node:buffer";
import { readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { PassThrough } from "node:stream";
import { PACKAGE_ROOT } from "../../../core/package-root.js";
import { MIB } from "../../../core/quantities.js";
import type { ExecOptions } from "../../contract/driver.js";
import type { HarnessTools, NotSaved, PartOutcome, SnapshotSink, UnchangedTools } from "../../contract/snapshot.js";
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
  /** Left out where they are unchanged. Only for a program that the sandbox cannot touch. */
  tools?: HarnessTools;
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
  /** The paths of the image that an overlay marks as deleted, and those of the harness's tools that are gone. */
  deleted: string[];
  unchangedTools?: UnchangedTools;
}

function unchangedTools(reported: string[], { tools, isOverlay }: Trees): UnchangedTools | undefined {
  if (!tools || reported.length === 0) return undefined;
  const files = reported.map((line) => {
    const [path = "", mode, uid, gid] = line.split(" ");
    return { path: pathOf(path), mode: Number(mode), uid: Number(uid), gid: Number(gid) };
  });
  return { version: 1, archive: tools.archive, folder: tools.folder, isInVolume: !isOverlay, files };
}

/** Throws unless the program got to its end. */
function readReport({ text }: Collector, trees: Trees): Archived {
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
  return {
    notSaved,
    unlisted,
    resumeFrom,
    deleted: valuesOf("deleted").map(pathOf),
    unchangedTools: unchangedTools(valuesOf("unchanged"), trees),
  };
}

/** Writes the trees to the sink as `name`. With `resumeFrom`, adds only what that earlier attempt left out. */
export async function archiveTrees(
  run: RunPerl,
  trees: Trees,
  { sink, name, resumeFrom }: { sink: SnapshotSink; name: string; resumeFrom?: string },
): Promise<Archived> {
  const { root, paths, mountPoints = [], isOverlay, tools } = trees;
  const program = readFileSync(join(PACKAGE_ROOT, "runtime/drivers/shared/archive.pl"), "utf8");
  const relative = (path: string): string => posix.relative("/", path) || ".";
  const args = [
    `${sink.bytesLeft}`,
    resumeFrom ?? "",
    root,
    ...paths.map((path) => `tree=${relative(path)}`),
    ...mountPoints.map((path) => `mount=${relative(path)}`),
    ...(isOverlay ? ["overlay"] : []),
    ...(tools ? [`tools=${relative(tools.folder)}`] : []),
    ...(tools?.files ?? []).map(
      ({ sha256, mode, modified, path }) => `tool=${sha256}:${mode}:${modified}:${relative(path)}`,
    ),
  ];

  const stdout = new PassThrough();
  const stderr = new Collector(64 * MIB);
  const reader = new AbortController();
  stdout.on("close", () => reader.abort());
  const report = run(program, args, { stdout, stderr, signal: reader.signal }).then(() => readReport(stderr, trees));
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
