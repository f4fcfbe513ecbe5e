import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type Dockerode from "dockerode";
import type { ImageFiles } from "../../contract/snapshot.js";
import { untarred } from "../../system/tar-streams.js";
import { unless } from "./daemon.js";

/** One file of a container. Undefined if it is no regular file, is larger than `mostBytes`, or the daemon will not send it. */
export async function readFileIn(
  container: Dockerode.Container,
  path: string,
  mostBytes: number,
): Promise<Buffer | undefined> {
  const archive = await container.getArchive({ path }).catch(unless(404, 500));
  for await (const { header, content } of archive ? untarred(archive as Readable) : [])
    return header.type === "file" && (header.size ?? 0) <= mostBytes ? await buffer(content) : undefined;
  return undefined;
}

/** The daemon sends files only from a container, so one is made of the image and never started. */
export function containerOfImage(docker: Dockerode, Image: string): Promise<Dockerode.Container> {
  return docker.createContainer({ Image, Entrypoint: ["never-started"], HostConfig: { NetworkMode: "none" } });
}

export async function openImage(docker: Dockerode, image: string): Promise<ImageFiles> {
  const container = await containerOfImage(docker, image);
  return {
    read: (path, mostBytes) => readFileIn(container, path, mostBytes),
    close: () => container.remove({ v: true }),
  };
}
