/**
 * A container's changed files through the daemon's own API, for storage that archive.pl cannot read. The daemon compares
 * only size and time, fills holes, and has no way to give a name that is not UTF-8.
 */
import { posix } from "node:path";
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import type tar from "tar-stream";
import { addEntry, type Header, packed, untarred } from "../../system/tar-streams.js";
import { statusOf } from "./daemon.js";

interface Change {
  Path: string;
  Kind: number;
}
const MODIFIED = 0;
const ADDED = 1;
const DELETED = 2;

/** Past this many separate paths, one pass over the whole file system is faster than a request for each. */
const MOST_REQUESTS = 150;

const relative = (path: string): string => path.replace(/^\.?\/+|\/+$/g, "");

/** The fewest paths that hold every change: each new tree at its top, and each other file by itself. */
export function changedRoots(changes: Change[]): Change[] {
  const added = new Set(changes.filter(({ Kind }) => Kind === ADDED).map(({ Path }) => Path));
  const parents = new Set(changes.map(({ Path }) => posix.dirname(Path)));
  return changes.filter(({ Path, Kind }) =>
    Kind === ADDED ? !added.has(posix.dirname(Path)) : Kind === MODIFIED && !parents.has(Path),
  );
}

/** For no changes the daemon answers `null`, which the client hands over unparsed. */
async function changesOf(container: Dockerode.Container): Promise<Change[]> {
  const answer: Change[] | Buffer = await container.changes();
  return Buffer.isBuffer(answer) ? (JSON.parse(answer.toString()) ?? []) : answer;
}

/** Copies the tree at `path`, under its full name. With `isShallow`, a directory's content stays out. */
export async function addPath(
  pack: tar.Pack,
  container: Dockerode.Container,
  path: string,
  isShallow: boolean,
): Promise<void> {
  const under = (name: string): string => relative(posix.join(posix.dirname(path), name));
  for await (const { header, content } of untarred((await container.getArchive({ path })) as Readable)) {
    const linkname = header.type === "link" ? under(header.linkname ?? "") : header.linkname;
    await addEntry(pack, { ...plain(header), name: under(header.name), linkname }, content);
    if (isShallow) return;
  }
}

/** Extended headers repeat the entry's old name. */
function plain(header: Header): Header {
  const { pax: _, ...rest } = header;
  return rest;
}

/** Returns the paths that the export lacked, as it does sockets. */
async function addFromExport(pack: tar.Pack, container: Dockerode.Container, changes: Change[]): Promise<string[]> {
  const wanted = new Set(changes.filter(({ Kind }) => Kind !== DELETED).map(({ Path }) => relative(Path)));
  const lacking = new Set(wanted);
  const linksToTheImage: string[] = [];
  for await (const { header, content } of untarred((await container.export()) as Readable)) {
    if (!wanted.has(relative(header.name))) continue;
    lacking.delete(relative(header.name));
    if (header.type === "link" && !wanted.has(relative(header.linkname ?? ""))) linksToTheImage.push(header.name);
    else await addEntry(pack, plain(header), content);
  }
  for (const name of linksToTheImage) await addPath(pack, container, `/${relative(name)}`, true);
  return [...lacking];
}

/** The files that the daemon lists as changed. */
export async function changesThroughDaemon(container: Dockerode.Container, mountPoints: string[]): Promise<Readable> {
  const reported = await changesOf(container);
  const isOwn = ({ Path }: Change): boolean => !mountPoints.includes(Path);
  const changes = reported.filter(isOwn);
  const roots = changedRoots(reported).filter(isOwn);
  // An archive of a new directory would take in whatever is mounted below it, the host's files too.
  const holdsMount = ({ Path }: Change): boolean => mountPoints.some((point) => point.startsWith(`${Path}/`));
  return packed(async (pack) => {
    // A name that is not UTF-8 cannot be asked for, since the list of changes has lost its bytes.
    if (
      roots.some(({ Path }) => Path.includes("\uFFFD")) ||
      roots.length > MOST_REQUESTS ||
      roots.some((root) => root.Kind === ADDED && holdsMount(root))
    ) {
      await addFromExport(pack, container, changes);
      return;
    }
    const refused: Change[] = [];
    for (const { Path, Kind } of roots) {
      await addPath(pack, container, Path, Kind === MODIFIED).catch((error: unknown) => {
        // The daemon resolves a link before it sends it, and so refuses one that loops. An export resolves nothing.
        if (statusOf(error) !== 500 || changes.some((change) => change.Path.startsWith(`${Path}/`))) throw error;
        refused.push({ Path, Kind });
      });
    }
    const [lost] = refused.length > 0 ? await addFromExport(pack, container, refused) : [];
    if (lost !== undefined) throw new Error(`the daemon will not send /${lost}`);
  });
}

/** Each tree that is new is named once, at its top. */
export async function addedAndDeleted(container: Dockerode.Container): Promise<{ added: string[]; deleted: string[] }> {
  const changes = await changesOf(container);
  const pathsOf = (kind: number, among: Change[]): string[] =>
    among.filter(({ Kind }) => Kind === kind).map(({ Path }) => Path);
  return { added: pathsOf(ADDED, changedRoots(changes)), deleted: pathsOf(DELETED, changes) };
}
