/** A container's changed files, volumes and logs as tar streams. The image itself is never copied. */
import { posix } from "node:path";
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import type tar from "tar-stream";
import { redact } from "../../../core/secrets.js";
import type { SnapshotSink } from "../../contract/driver.js";
import { addEntry, type Header, packed, untarred } from "../../system/tar-streams.js";
import { statusOf } from "./daemon.js";
import { readLogs } from "./logs.js";

interface Change {
  Path: string;
  Kind: number;
}
const [MODIFIED, ADDED, DELETED] = [0, 1, 2];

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
async function addPath(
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

/** Each volume is saved once, by the first service that mounts it: `saved` carries that from one service to the next. */
export async function snapshotContainer(
  container: Dockerode.Container,
  service: string,
  sink: SnapshotSink,
  saved: Set<string>,
): Promise<void> {
  const [details, reported] = await Promise.all([container.inspect(), changesOf(container)]);
  // Docker makes a mount point for each mount, and for its init program.
  const mountPoints = new Set([
    ...details.Mounts.map(({ Destination }) => Destination),
    ...Object.keys(details.HostConfig.Tmpfs ?? {}),
  ]);
  const isOwn = ({ Path }: Change): boolean => !mountPoints.has(Path) && !/^(\/usr)?\/sbin\/docker-init$/.test(Path);
  const changes = reported.filter(isOwn);
  const roots = changedRoots(reported).filter(isOwn);
  // An archive of a new directory would take in whatever is mounted below it, the host's files too.
  const holdsMount = ({ Path }: Change): boolean => [...mountPoints].some((point) => point.startsWith(`${Path}/`));
  const addChanges = async (pack: tar.Pack): Promise<void> => {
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
  };
  await sink.write(`${service}.files.tar`, packed(addChanges));

  for (const { Type, Name = "", Destination } of details.Mounts) {
    if (Type !== "volume" || saved.has(Name)) continue;
    saved.add(Name);
    const name = `${service}.volume-${saved.size}${Destination.replaceAll("/", "-").slice(0, 80)}.tar`;
    await sink.write(
      name,
      packed((pack) => addPath(pack, container, Destination, false)),
    );
  }

  const { stdout, stderr } = await readLogs(container, { tty: details.Config.Tty });
  const { Status, ExitCode, OOMKilled, StartedAt, FinishedAt } = details.State;
  const state = {
    image: details.Image,
    status: Status,
    exitCode: ExitCode,
    outOfMemory: OOMKilled,
    started: StartedAt,
    finished: FinishedAt,
    deleted: changes.filter(({ Kind }) => Kind === DELETED).map(({ Path }) => Path),
    notSaved: [
      ...details.Mounts.filter(({ Type }) => Type !== "volume").map(({ Destination }) => Destination),
      ...Object.keys(details.HostConfig.Tmpfs ?? {}),
    ],
  };
  const files = {
    "stdout.log": stdout,
    "stderr.log": stderr,
    "state.json": Buffer.from(redact(JSON.stringify(state, null, 2))),
  };
  const addLogs = async (pack: tar.Pack): Promise<void> => {
    for (const [name, data] of Object.entries(files)) await addEntry(pack, { name, size: data.length }, [data]);
  };
  await sink.write(`${service}.logs.tar`, packed(addLogs));
}
