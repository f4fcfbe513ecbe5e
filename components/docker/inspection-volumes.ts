/**
 * Fills the two volumes of a sandbox whose gateway opens TLS, before any of its containers starts: the gateway's keys,
 * and the services' trusted certificates. They go straight to the daemon, so no plan, state or compose file has them.
 */

import { posix } from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type Dockerode from "dockerode";
import tar from "tar-stream";
import { type Inspection, TRUST_FOLDER } from "../../core/inspection.js";
import { MIB } from "../../core/quantities.js";
import type { Service } from "../../core/service.js";
import { gatewayKeys } from "../gateway/keys.js";
import { KEY_FILES, KEYS_FOLDER, keyFile } from "../gateway/paths.js";
import { trustFiles } from "../gateway/sandbox-trust.js";
import { GATEWAY_USER_ID } from "./gateway-spec.js";

export interface InspectionVolumes {
  inspection: Inspection;
  /** The volumes' names on the daemon. */
  keys: string;
  trust: string;
  gatewayImage: string;
  services: Record<string, Service>;
  /** The image of each service that mounts `trust`. */
  images: Record<string, string>;
  /** The run's, so that a container which a crash leaves behind is removed with it. */
  labels: Record<string, string>;
}

const LARGEST_FILE = 4 * MIB;
const MOST_LINKS = 8;

/** The daemon reads and writes the files of a container that was never started, so nothing of an image runs. */
async function withContainer<Result>(
  docker: Dockerode,
  options: Dockerode.ContainerCreateOptions,
  work: (container: Dockerode.Container) => Promise<Result>,
): Promise<Result> {
  const container = await docker.createContainer({ Entrypoint: ["true"], NetworkDisabled: true, ...options });
  try {
    return await work(container);
  } finally {
    await container.remove({ force: true, v: true });
  }
}

async function readFile(container: Dockerode.Container, path: string, links = 0): Promise<string | undefined> {
  const archive = await container.getArchive({ path }).catch((error: { statusCode?: number }) => {
    // The daemon answers 500 where a file stands in the path.
    if (error.statusCode !== 404 && error.statusCode !== 500) throw error;
  });
  if (!archive) return undefined;
  try {
    for await (const entry of archive.pipe(tar.extract())) {
      const { type, linkname, size = 0 } = entry.header;
      if (type === "symlink" && linkname && links < MOST_LINKS)
        return await readFile(container, posix.resolve("/", posix.dirname(path), linkname), links + 1);
      return type === "file" && size <= LARGEST_FILE ? `${await buffer(entry)}` : undefined;
    }
    return undefined;
  } finally {
    (archive as Readable).destroy();
  }
}

async function writeFiles(
  container: Dockerode.Container,
  path: string,
  files: Record<string, string>,
  owner: { uid: number; mode: number },
): Promise<void> {
  const pack = tar.pack();
  for (const [name, content] of Object.entries(files)) pack.entry({ name, ...owner }, content);
  pack.finalize();
  await container.putArchive(await buffer(pack), { path });
}

export async function fillInspectionVolumes(docker: Dockerode, volumes: InspectionVolumes): Promise<void> {
  const { inspection, services, labels } = volumes;
  const Mounts: Dockerode.MountConfig = [
    { Type: "volume", Source: volumes.keys, Target: KEYS_FOLDER },
    { Type: "volume", Source: volumes.trust, Target: TRUST_FOLDER },
  ];
  await withContainer(
    docker,
    { Image: volumes.gatewayImage, Labels: labels, HostConfig: { Mounts } },
    async (writer) => {
      // A later `pulumi up` finds the authority that running services already trust.
      const earlier = await readFile(writer, keyFile("authority"));
      const keys = await gatewayKeys(inspection, services, earlier !== undefined);
      await writeFiles(writer, KEYS_FOLDER, keys, { uid: GATEWAY_USER_ID, mode: 0o400 });

      const authority = earlier ?? keys[KEY_FILES.authority] ?? "";
      for (const [name, Image] of Object.entries(volumes.images)) {
        const files = await withContainer(docker, { Image, Labels: labels }, async (container) => {
          const pairs = ((await container.inspect()).Config.Env ?? []).map((entry) => entry.split(/=(.*)/s, 2));
          const variables = { ...Object.fromEntries(pairs), ...services[name]?.environment };
          return trustFiles(name, authority, { variables, read: (path) => readFile(container, path) });
        });
        await writeFiles(writer, TRUST_FOLDER, files, { uid: 0, mode: 0o444 });
      }
    },
  );
}
