/** Short-lived containers of sandfleet's own, which look at a service from outside so that its image needs no tools. */
import { once } from "node:events";
import { addAbortSignal, type Duplex } from "node:stream";
import type Dockerode from "dockerode";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import type { ExecOptions } from "../../contract/driver.js";
import { frames, statusOf, unless } from "./daemon.js";

/** Also the gateway's base. Its perl-base and tar are all that the helpers need. */
export const HELPER_IMAGE = "debian:12-slim";

async function pull(docker: Dockerode): Promise<void> {
  try {
    const progress = await docker.pull(HELPER_IMAGE);
    await new Promise((resolve, reject) =>
      docker.modem.followProgress(progress, (error) => (error ? reject(error) : resolve(undefined))),
    );
  } catch (error) {
    throw new InfrastructureError({
      message: `the probes' image ${HELPER_IMAGE} is not on the daemon and cannot be pulled: ${messageOf(error)}`,
      fix: `Run \`docker pull ${HELPER_IMAGE}\`, or load it from an archive.`,
    });
  }
}

export interface Helper {
  Entrypoint: string[];
  Env?: string[];
  /** With the run's label, so that a sweep finds one that is left behind. */
  Labels: Record<string, string>;
  /** Added to no network, no capabilities and a read-only root. */
  HostConfig: Dockerode.HostConfig;
}

export interface StartedHelper {
  /** Passes its output on until it has ended and is gone. Call it exactly once. */
  follow(streams: ExecOptions): Promise<void>;
}

export function createHelper(docker: Dockerode, { HostConfig, ...helper }: Helper): Promise<Dockerode.Container> {
  const create = (): Promise<Dockerode.Container> =>
    docker.createContainer({
      Image: HELPER_IMAGE,
      ...helper,
      HostConfig: {
        NetworkMode: "none",
        IpcMode: "none",
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges:true"],
        ReadonlyRootfs: true,
        Runtime: "runc",
        PidsLimit: 16,
        LogConfig: { Type: "none", Config: {} },
        AutoRemove: true,
        ...HostConfig,
      },
    });
  return create().catch((error: unknown) =>
    statusOf(error) === 404 ? pull(docker).then(create) : Promise.reject(error),
  );
}

export async function startHelper(docker: Dockerode, helper: Helper): Promise<StartedHelper> {
  const container = await createHelper(docker, helper);
  let output: Duplex | undefined;
  const removeAndThrow = async (error: unknown): Promise<never> => {
    // The daemon cannot remove a container whose output is waiting to be read.
    output?.destroy();
    await container.remove({ force: true }).catch(unless(404, 409));
    throw error;
  };
  const attached = (await container
    .attach({ stream: true, stdout: true, stderr: true })
    .catch(removeAndThrow)) as Duplex;
  output = attached;
  await container.start().catch(removeAndThrow);

  const passOn = async ({ stdout, stderr, signal }: ExecOptions): Promise<void> => {
    for await (const { isError, data } of frames(signal ? addAbortSignal(signal, attached) : attached)) {
      const destination = isError ? stderr : stdout;
      if (!destination.write(data)) await once(destination, "drain", { signal });
    }
    await container.wait({ condition: "removed" }).catch(unless(404));
  };
  return { follow: (streams) => passOn(streams).catch(removeAndThrow) };
}
