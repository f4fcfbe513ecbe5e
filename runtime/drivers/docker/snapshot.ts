/** A container's changed files, volumes and logs as tar streams. The image itself is never copied. */

import { posix } from "node:path";
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import { TRUST_FOLDER } from "../../../core/inspection.js";
import { MIB } from "../../../core/quantities.js";
import { redact } from "../../../core/secrets.js";
import { type PartOutcome, pathsNotSaved, type SnapshotSink, type UnchangedTools } from "../../contract/snapshot.js";
import { progress } from "../../system/progress.js";
import { packed, packedFiles } from "../../system/tar-streams.js";
import { ArchiverUnsupported, archiveTrees } from "../shared/archive.js";
import { perlWith, type Reader, SOURCE, upperFolderOf } from "./changed-files.js";
import { unless } from "./daemon.js";
import { addedAndDeleted, addPath, changesThroughDaemon } from "./daemon-archive.js";
import { readFileIn } from "./image-files.js";
import { readLogs } from "./logs.js";

/** Docker mounts these in every container. They are no part of its own file system, but the sandbox can write them. */
const NETWORK_FILES = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];
const MOST_NETWORK_FILE_BYTES = MIB;
const IN_MEMORY = ["/dev", "/dev/shm"];
const INIT_PROGRAM = ["/sbin/docker-init", "/usr/sbin/docker-init"];

interface Saved extends PartOutcome {
  deleted?: string[];
  unchangedTools?: UnchangedTools;
  /** Why the daemon's API was used, which sees less. */
  readThroughDaemon?: string;
}

/** One service's part of a snapshot. */
class ContainerSnapshot {
  private readonly container: Dockerode.Container;

  constructor(
    private readonly reader: Reader,
    private readonly details: Dockerode.ContainerInspectInfo,
    private readonly service: string,
    private readonly sink: SnapshotSink,
  ) {
    this.container = reader.docker.getContainer(details.Id);
  }

  private get tmpfs(): string[] {
    return Object.keys(this.details.HostConfig.Tmpfs ?? {});
  }

  private async throughDaemon(error: unknown, name: string, tar: () => Promise<Readable>): Promise<Saved> {
    if (!(error instanceof ArchiverUnsupported)) throw error;
    progress.say(`warning: ${name} may lack edits that keep size and time, odd names and attributes: ${error.message}`);
    await this.sink.write(name, await tar());
    return { notSaved: [], readThroughDaemon: error.message };
  }

  async saveFiles(resumeFrom?: string): Promise<Saved> {
    const { reader, details, sink } = this;
    const name = `${this.service}.files.tar`;
    const mountPoints = [...details.Mounts.map(({ Destination }) => Destination), ...this.tmpfs, ...INIT_PROGRAM];
    try {
      const mount = { Type: "bind", Source: await upperFolderOf(reader, details), Target: SOURCE } as const;
      const trees = { root: SOURCE, paths: ["/"], mountPoints, isOverlay: true, tools: sink.harnessTools };
      return await archiveTrees(perlWith(reader, mount), trees, { sink, name, resumeFrom });
    } catch (error) {
      return this.throughDaemon(error, name, () => changesThroughDaemon(this.container, mountPoints));
    }
  }

  async saveVolume(volume: string, path: string, position: number, resumeFrom?: string): Promise<Saved> {
    const { reader, sink } = this;
    const name = `${this.service}.volume-${position}${path.replaceAll("/", "-").slice(0, 80)}.tar`;
    const VolumeOptions = { NoCopy: true } as Dockerode.MountSettings["VolumeOptions"];
    const mount = { Type: "volume", Source: volume, Target: posix.join(SOURCE, path), VolumeOptions } as const;
    try {
      const trees = { root: SOURCE, paths: [path], tools: sink.harnessTools };
      return await archiveTrees(perlWith(reader, mount), trees, { sink, name, resumeFrom });
    } catch (error) {
      return this.throughDaemon(error, name, async () => packed((pack) => addPath(pack, this.container, path, false)));
    }
  }

  async saveLogs(files: Saved, volumes: Saved[], leftOut: string[]): Promise<undefined> {
    const { container, details } = this;
    const { stdout, stderr } = await readLogs(container, { tty: details.Config.Tty });
    const contents: Record<string, Buffer | string> = { "stdout.log": stdout, "stderr.log": stderr };
    const notSaved = [
      ...leftOut,
      ...details.Mounts.filter(({ Type }) => Type !== "volume").map(({ Destination }) => Destination),
      ...this.tmpfs,
      ...IN_MEMORY,
    ];
    for (const path of NETWORK_FILES.filter((file) => !notSaved.includes(file))) {
      const content = await readFileIn(container, path, MOST_NETWORK_FILE_BYTES);
      if (content) contents[posix.relative("/", path)] = content;
      else notSaved.push(path);
    }
    // Only the daemon sees what went with a folder that was removed and made again. It gives up at a path that is too deep.
    const listed = await addedAndDeleted(container).catch(unless(500));
    const { Status, ExitCode, OOMKilled, StartedAt, FinishedAt } = details.State;
    const parts = [files, ...volumes];
    const state = {
      image: details.Image,
      status: Status,
      exitCode: ExitCode,
      outOfMemory: OOMKilled,
      started: StartedAt,
      finished: FinishedAt,
      added: listed?.added,
      deleted: [...new Set([...(listed?.deleted ?? []), ...parts.flatMap(({ deleted = [] }) => deleted)])].sort(),
      mayHaveDeletedMore: listed === undefined || undefined,
      notSaved,
      readThroughDaemon: files.readThroughDaemon,
      unchangedTools: parts.flatMap(({ unchangedTools }) => unchangedTools ?? []),
    };
    contents["state.json"] = redact(JSON.stringify(state, null, 2));
    await this.sink.write(`${this.service}.logs.tar`, packedFiles(contents), { isLog: true });
  }
}

/** Each volume is saved once, by the first service that mounts it: `volumes` carries that from one service to the next. */
export async function snapshotContainer(
  reader: Reader,
  { id, name: service }: { id: string; name: string },
  sink: SnapshotSink,
  volumes: Set<string>,
): Promise<void> {
  const details = await reader.docker.getContainer(id).inspect();
  const snapshot = new ContainerSnapshot(reader, details, service, sink);
  // Someone may have started a kept container again, to remove what could not be saved.
  const version = details.State.StartedAt;

  const files = await sink.part({ service, name: "files", version }, (resumeFrom) => snapshot.saveFiles(resumeFrom));
  const leftOut = pathsNotSaved(files, ["/"]);
  const savedVolumes: Saved[] = [];
  for (const { Type, Name = "", Destination, RW } of details.Mounts.toSorted((a, b) =>
    a.Destination.localeCompare(b.Destination),
  )) {
    // The certificates in the trust folder are the run's own, and read-only.
    if (Type !== "volume" || volumes.has(Name) || (Destination === TRUST_FOLDER && !RW)) continue;
    const position = volumes.add(Name).size;
    const volume = await sink.part({ service, name: `volume ${Destination}`, version }, (resumeFrom) =>
      snapshot.saveVolume(Name, Destination, position, resumeFrom),
    );
    savedVolumes.push(volume);
    leftOut.push(...pathsNotSaved(volume, [Destination]));
  }
  await sink.part({ service, name: "logs", version: [version, ...leftOut].join() }, () =>
    snapshot.saveLogs(files, savedVolumes, leftOut),
  );
}

async function isActive(container: Dockerode.Container): Promise<boolean> {
  const { Running, Paused, Restarting } = (await container.inspect()).State;
  return Running && !Paused && !Restarting;
}

/** False for a container that holds still already: one that has stopped, or that someone else has paused. */
export function pause(container: Dockerode.Container): Promise<boolean> {
  return container.pause().then(
    () => true,
    async (error: unknown) => ((await isActive(container)) ? Promise.reject(error) : false),
  );
}

/** A container that has ended meanwhile needs no resuming. One that stays paused is an error. */
export async function resume(container: Dockerode.Container): Promise<void> {
  await container.unpause().catch(async (error: unknown) => {
    if ((await container.inspect().catch(unless(404)))?.State.Paused) throw error;
  });
}
