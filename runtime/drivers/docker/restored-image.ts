/** An image with one more layer, which is a snapshot. The daemon unpacks that as warily as any stranger's layer. */
import { createHash } from "node:crypto";
import { createReadStream, createWriteStream, rmSync, statSync } from "node:fs";
import { posix } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type Dockerode from "dockerode";
import type tar from "tar-stream";
import { InfrastructureError } from "../../../core/errors.js";
import type { RestoredImage } from "../../contract/snapshot.js";
import { type ImageLayout, readImageArchive } from "../../system/image-archive.js";
import { joinArchives } from "../../system/tar-files.js";
import { addEntry, type Header, packed, untarred } from "../../system/tar-streams.js";
import { unless } from "./daemon.js";
import { containerOfImage } from "./image-files.js";

const LAYER = "snapshot/layer.tar";
const MOST_LINKS = 8;

/** A folder that a layer only implies would become root's, so those above what it changes are repeated from the base. */
class BaseFolders {
  private readonly known = new Map<string, boolean>([["/", true]]);

  constructor(
    private readonly base: Dockerode.Container,
    private readonly pack: tar.Pack,
  ) {}

  private async headerOf(path: string): Promise<Header | undefined> {
    const archive = await this.base.getArchive({ path }).catch(unless(404, 500));
    for await (const { header } of archive ? untarred(archive as Readable) : []) return header;
    return undefined;
  }

  /** Adds the folder and those above it. False if the base has no such folder. */
  async add(path: string, links = 0): Promise<boolean> {
    const known = this.known.get(path);
    if (known !== undefined) return known;
    const header = (await this.add(posix.dirname(path), links)) ? await this.headerOf(path) : undefined;
    const target = header?.type === "symlink" ? posix.resolve(path, "..", header.linkname ?? "") : undefined;
    const isFolder = target ? links < MOST_LINKS && (await this.add(target, links + 1)) : header?.type === "directory";
    if (header && isFolder) await addEntry(this.pack, { ...header, name: path.slice(1), pax: undefined });
    this.known.set(path, isFolder);
    return isFolder;
  }
}

/** The start of the layer: whatever of the base is to go, in the marks that the image format has for that. */
function deletions(base: Dockerode.Container, { deleted, volumes, files, folders }: RestoredImage): Readable {
  return packed(async (pack) => {
    const baseFolders = new BaseFolders(base, pack);
    const mark = (folder: string, name: string): Promise<void> =>
      addEntry(pack, { name: posix.join(folder, `.wh.${name}`).slice(1), size: 0 });
    for (const { dir, base: name } of deleted.map((path) => posix.parse(path)))
      if (folders.has(dir) || (await baseFolders.add(dir))) await mark(dir, name);
    for (const volume of volumes) if (await baseFolders.add(volume)) await mark(volume, ".wh..opq");
    for (const file of files) await baseFolders.add(posix.dirname(file));
  });
}

export async function writeLayer(docker: Dockerode, image: RestoredImage, file: string): Promise<void> {
  const base = await containerOfImage(docker, image.base);
  const start = `${file}.start`;
  try {
    await pipeline(deletions(base, image), createWriteStream(start, { mode: 0o600 }));
    // The daemon refuses a layer that has a path twice.
    await joinArchives([start, ...image.archives], file);
  } finally {
    rmSync(start, { force: true });
    await base.remove({ v: true });
  }
}

async function digestOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  return `sha256:${hash.digest("hex")}`;
}

interface Addition {
  name: string;
  layer: string;
  labels: Record<string, string>;
}

async function documentsOf({ configuration, layers }: ImageLayout, { name, layer, labels }: Addition): Promise<object> {
  const { config, rootfs, history } = configuration;
  return {
    "config.json": {
      ...configuration,
      config: { ...config, Labels: { ...config?.Labels, ...labels } },
      rootfs: { ...rootfs, diff_ids: [...rootfs.diff_ids, await digestOf(layer)] },
      history: history && [...history, { created_by: "sandfleet restore" }],
    },
    "manifest.json": [{ Config: "config.json", RepoTags: [name], Layers: [...layers, LAYER] }],
  };
}

/** Passes the base's export on to the daemon, with the layer added. */
export async function loadWithLayer(docker: Dockerode, base: Readable, addition: Addition): Promise<void> {
  const archive = packed(async (pack) => {
    const layout = await readImageArchive(base, ({ header, content }) => addEntry(pack, header, content));
    await addEntry(pack, { name: LAYER, size: statSync(addition.layer).size }, createReadStream(addition.layer));
    for (const [name, document] of Object.entries(await documentsOf(layout, addition))) {
      const content = Buffer.from(JSON.stringify(document));
      await addEntry(pack, { name, size: content.length }, [content]);
    }
  });
  const answer = await docker.loadImage(archive, { quiet: true });
  const messages = await new Promise<{ error?: string; stream?: string }[]>((resolve, reject) =>
    docker.modem.followProgress(answer, (error, all) => (error ? reject(error) : resolve(all))),
  );
  // With containerd's store, a layer that cannot be unpacked is told of only in words.
  const failure = messages.find(({ error, stream }) => error ?? stream?.startsWith("Error"));
  if (!failure) return;
  throw new InfrastructureError({
    message: `the daemon could not unpack the snapshot: ${failure.error ?? failure.stream}`,
    fix: "Check the daemon's free space, and the run's folder with `sandfleet evidence`.",
  });
}
