/** `sandfleet cp`. Both ways it goes as a tar stream, and what comes out of a sandbox is untrusted. */
import { createReadStream, lstatSync, readdirSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, posix, resolve } from "node:path";
import { Readable } from "node:stream";
import type tar from "tar-stream";
import { InfrastructureError, InputError } from "../../core/errors.js";
import type { Target } from "../contract/driver.js";
import type { Run } from "../runs/run.js";
import { Collector } from "../system/collector.js";
import { addEntry, packed } from "../system/tar-streams.js";
import { type LeftOut, unpackSafely } from "./unpack.js";

async function addTree(pack: tar.Pack, path: string, name: string): Promise<void> {
  const stats = lstatSync(path);
  const header = { name, mode: stats.mode & 0o777, mtime: stats.mtime };
  if (stats.isSymbolicLink()) await addEntry(pack, { ...header, type: "symlink", linkname: readlinkSync(path) });
  else if (stats.isFile()) await addEntry(pack, { ...header, size: stats.size }, createReadStream(path));
  else if (stats.isDirectory()) {
    await addEntry(pack, { ...header, type: "directory" });
    for (const child of readdirSync(path).sort()) await addTree(pack, join(path, child), `${name}/${child}`);
  } else throw new InputError({ file: path, message: "this is not a file, folder or link", fix: "Leave it out." });
}

/** Where a tree's folders will be in the sandbox. */
function foldersOf(path: string, place: string): string[] {
  const inner = readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return [place, ...inner.flatMap(({ name }) => foldersOf(join(path, name), posix.join(place, name)))];
}

const IN_THE_WAY = 42;
const FINDS_FILE = `chomp; if (-e && !-d _) { print; exit ${IN_THE_WAY} }`;

/** `tar` deletes a file that is where a folder goes. */
async function requireNoFileAt(run: Run, target: Target, folders: string[]): Promise<void> {
  const stdout = new Collector(4096);
  const streams = { stdin: Readable.from([Buffer.from(folders.join("\0"))]), stdout, stderr: new Collector(0) };
  const { status } = await run.driver.exec(target, ["perl", "-0ne", FINDS_FILE], streams);
  if (status === IN_THE_WAY)
    throw new InputError({
      message: `the sandbox's ${stdout.text} is in the way of a folder`,
      fix: "Copy to a new place.",
    });
  if (status !== 0 && !run.driver.uploadKeepsFiles)
    throw new InfrastructureError({
      message: `nothing was copied: the check for files in the way returned ${status}`,
      fix: "Make sure that the image has a working perl.",
    });
}

/** As `cp -r`: into `destination` if that is a directory, otherwise under that name. */
export async function copyIn(run: Run, target: Target, source: string, destination: string): Promise<void> {
  if (!statSync(source, { throwIfNoEntry: false }))
    throw new InputError({ file: source, message: "no such file", fix: "Check the path." });
  const isInto = await run.driver.isDirectory(target, destination);
  const [directory, name] = isInto
    ? [destination, basename(resolve(source))]
    : [posix.dirname(destination), posix.basename(destination)];
  if (!isInto && (destination.endsWith("/") || !(await run.driver.isDirectory(target, directory)))) {
    const missing = destination.endsWith("/") ? destination : directory;
    throw new InputError({
      message: `the sandbox has no directory ${missing}`,
      fix: "Create it first, with `sandfleet exec`.",
    });
  }
  if (statSync(source).isDirectory() && target.service.isRunning)
    await requireNoFileAt(run, target, foldersOf(source, posix.join(directory, name)));
  await run.driver.upload(
    target,
    directory,
    packed((pack) => addTree(pack, realpathSync(source), name)),
  );
}

/** As for `cp -r`: inside `destination` if that is a folder, otherwise under that name. */
export function destinationOf(source: string, destination: string): string {
  if (statSync(destination, { throwIfNoEntry: false })?.isDirectory())
    return join(destination, posix.basename(posix.resolve(source)) || "root");
  if (destination.endsWith("/") || !statSync(dirname(destination), { throwIfNoEntry: false })?.isDirectory())
    throw new InputError({ file: destination, message: "the folder does not exist", fix: "Create it first." });
  return destination;
}

/** As `cp -r`. Returns what was left out. */
export async function copyOut(run: Run, target: Target, source: string, destination: string): Promise<LeftOut[]> {
  const path = destinationOf(source, destination);
  return unpackSafely(await run.driver.download(target, source), path, source);
}
