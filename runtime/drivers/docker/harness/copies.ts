/** Puts a task's own files into volumes, through the `docker` command, so that a remote daemon gets them too. */
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { execa } from "execa";
import { contextFingerprint } from "../../../../components/docker/image-spec.js";
import { InfrastructureError, messageOf } from "../../../../core/errors.js";
import type { Copy } from "../../../../stacks/admission/docker/copies.js";
import type { Daemon } from "../daemon.js";
import { daemonVariables } from "./images.js";

/** The name of a single file within its volume. */
export const FILE_IN_VOLUME = "file";
const MOUNT_POINT = "/sandfleet-copy";
/** The first engine that can mount one file of a volume. */
const OLDEST_ENGINE_FOR_FILES = 26;

export function versionOf({ path, isFile }: Copy): string {
  const { size, mtimeMs } = statSync(path);
  return isFile ? `${size} ${mtimeMs}` : contextFingerprint({ context: path });
}

/** Samples share a copy for as long as the files stay the same, since none can write to it. The run's last sweep removes it. */
export class Copies {
  private readonly volumes = new Map<string, Promise<string>>();

  constructor(
    private readonly daemon: Daemon,
    private readonly run: string,
    private readonly labels: Record<string, string>,
  ) {}

  /** `image` is any image on the daemon. Nothing of it runs. */
  volumeOf(copy: Copy, image: string): Promise<string> {
    const key = `${copy.path} ${versionOf(copy)}`;
    const volume = this.volumes.get(key) ?? this.fill(copy, image);
    this.volumes.set(key, volume);
    volume.catch(() => this.volumes.delete(key));
    return volume;
  }

  private async requireFileMounts(file: string): Promise<void> {
    const { Version } = await this.daemon.call((docker) => docker.version());
    if (Number.parseInt(Version, 10) >= OLDEST_ENGINE_FOR_FILES) return;
    throw new InfrastructureError({
      file,
      message: `Docker ${Version} cannot mount the copy of a single file`,
      fix: `Upgrade to ${OLDEST_ENGINE_FOR_FILES} or later, or bind the file's folder.`,
    });
  }

  private async fill({ path, isFile }: Copy, image: string): Promise<string> {
    if (isFile) await this.requireFileMounts(path);
    const volume = `${this.run}-copy-${randomUUID().slice(0, 8)}`;
    const mount = { Type: "volume", Source: volume, Target: MOUNT_POINT } as const;
    const carrier = await this.daemon.call(async (docker) => {
      await docker.createVolume({ Name: volume, Labels: this.labels });
      const HostConfig = { NetworkMode: "none", Mounts: [mount] };
      return docker.createContainer({ Image: image, Entrypoint: ["true"], Labels: this.labels, HostConfig });
    });
    const source = isFile ? path : `${path}/.`;
    const destination = `${carrier.id}:${MOUNT_POINT}/${isFile ? FILE_IN_VOLUME : ""}`;
    try {
      await execa("docker", ["cp", "--quiet", source, destination], {
        env: daemonVariables(this.daemon),
        stdin: "ignore",
      });
    } catch (error) {
      const message = `it could not be copied into the sandbox: ${messageOf(error)}`;
      throw new InfrastructureError({ file: path, message, fix: "Check that it can be read, and the daemon's disk." });
    } finally {
      await this.daemon.call((docker) => docker.getContainer(carrier.id).remove({ v: true }));
    }
    return volume;
  }
}
