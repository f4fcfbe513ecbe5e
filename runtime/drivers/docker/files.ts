/** A container's files, through the daemon's archive calls. */
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import { InputError } from "../../../core/errors.js";
import { statusOf, unless } from "./daemon.js";

/** Go's `os.ModeDir`, in the mode that the daemon reports for a path. */
const DIRECTORY_BIT = 2 ** 31;

export async function isDirectory(container: Dockerode.Container, path: string): Promise<boolean> {
  // The final `/.` follows a link to a directory. The daemon answers 500 where a file stands in the path.
  const response = await container.infoArchive({ path: `${path}/.` }).catch(unless(404, 500));
  response?.resume();
  const stat = response?.headers["x-docker-container-path-stat"];
  return stat !== undefined && JSON.parse(Buffer.from(stat, "base64").toString()).mode >= DIRECTORY_BIT;
}

export async function upload(container: Dockerode.Container, directory: string, tar: Readable): Promise<void> {
  await container.putArchive(tar, { path: directory, noOverwriteDirNonDir: true });
}

export async function download(container: Dockerode.Container, service: string, path: string): Promise<Readable> {
  try {
    return (await container.getArchive({ path })) as Readable;
  } catch (error) {
    if (statusOf(error) !== 404) throw error;
    throw new InputError({
      message: `${service} has no ${path}`,
      fix: "Check the path. Docker cannot copy from a tmpfs.",
    });
  }
}
