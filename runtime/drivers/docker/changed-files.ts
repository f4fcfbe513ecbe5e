/**
 * Finds where the daemon keeps what a container has written: the upper folder of its overlay file system. Every edit is
 * there, also one that keeps a file's size and time, which the daemon's own list of changes misses.
 */
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import { causeOf } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import { Collector } from "../../system/collector.js";
import { ArchiverUnsupported, type RunPerl } from "../shared/archive.js";
import { type StartedHelper, startHelper } from "./helper-container.js";

/** Where a helper sees what it is to read. */
export const SOURCE = "/source";

export interface Reader {
  docker: Dockerode;
  labels: Record<string, string>;
}

function startReading(
  { docker, labels }: Reader,
  mount: Omit<Dockerode.MountSettings, "ReadOnly">,
  command: string[],
): Promise<StartedHelper> {
  return startHelper(docker, {
    Entrypoint: command,
    Labels: labels,
    HostConfig: {
      Mounts: [{ ...mount, ReadOnly: true }],
      CapAdd: ["DAC_OVERRIDE"],
      // SELinux would keep one container from another's files.
      SecurityOpt: ["no-new-privileges:true", "label=disable"],
      // The list of files is held in memory, at about 300 bytes for each.
      Memory: 2048 * MIB,
    },
  }).catch((error: unknown) => {
    throw new ArchiverUnsupported(`a container to read it cannot start: ${causeOf(error)}`);
  });
}

/** Runs Perl with the mount read-only, no network, and nothing of the sandbox's image. */
export function perlWith(reader: Reader, mount: Omit<Dockerode.MountSettings, "ReadOnly">): RunPerl {
  return async (program, args, streams) =>
    (await startReading(reader, mount, ["perl", "-e", program, "--", ...args])).follow(streams);
}

/** The containerd image store does not say where the folder is. The options of the container's mount do. */
async function upperFolderOfMount(
  reader: Reader,
  { Id, Driver, State }: Dockerode.ContainerInspectInfo,
): Promise<string | undefined> {
  const { DockerRootDir } = await reader.docker.info();
  // The daemon mounts a stopped container only while it sends its files, so an export is begun and left unread.
  const holder = State.Running ? undefined : ((await reader.docker.getContainer(Id).export()) as Readable);
  try {
    const mount = { Type: "bind", Source: `${DockerRootDir}/rootfs/${Driver}/${Id}`, Target: SOURCE } as const;
    const stdout = new Collector(MIB);
    const helper = await startReading(reader, mount, ["cat", "/proc/self/mountinfo"]);
    await helper.follow({ stdout, stderr: stdout });
    const line = stdout.text.split("\n").find((entry) => entry.split(" ")[4] === SOURCE);
    const escaped = /[ ,]upperdir=([^,]+)/.exec(line ?? "")?.[1];
    return escaped?.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  } finally {
    holder?.on("error", () => {}).destroy();
  }
}

export async function upperFolderOf(reader: Reader, details: Dockerode.ContainerInspectInfo): Promise<string> {
  const { UpperDir } = (details.GraphDriver?.Data ?? {}) as { UpperDir?: string };
  const folder = details.Driver === "overlayfs" ? await upperFolderOfMount(reader, details) : UpperDir;
  if (folder && ["overlay2", "overlayfs"].includes(details.Driver)) return folder;
  throw new ArchiverUnsupported(`the storage driver ${details.Driver} shows no upper folder`);
}
