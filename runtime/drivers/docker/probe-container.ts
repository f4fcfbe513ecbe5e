/** Probes run beside a service, in its network and process namespaces, so its image needs no tools and gets no files. */

import { addAbortSignal, type Duplex } from "node:stream";
import type Dockerode from "dockerode";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import { Collector } from "../../system/collector.js";
import { frames, statusOf, unless } from "./daemon.js";

/** Also the gateway's base. Its perl-base is all that the probes need. */
export const PROBE_IMAGE = "debian:12-slim";

async function pull(docker: Dockerode): Promise<void> {
  try {
    const progress = await docker.pull(PROBE_IMAGE);
    await new Promise((resolve, reject) =>
      docker.modem.followProgress(progress, (error) => (error ? reject(error) : resolve(undefined))),
    );
  } catch (error) {
    throw new InfrastructureError({
      message: `the probes' image ${PROBE_IMAGE} is not on the daemon and cannot be pulled: ${messageOf(error)}`,
      fix: `Run \`docker pull ${PROBE_IMAGE}\`, or load it from an archive.`,
    });
  }
}

export async function probeBeside(
  docker: Dockerode,
  id: string,
  perl: string,
  labels: Record<string, string>,
  signal: AbortSignal,
): Promise<string> {
  const create = (): Promise<Dockerode.Container> =>
    docker.createContainer({
      Image: PROBE_IMAGE,
      // Not among the arguments, which the sandbox could read from its process list.
      Entrypoint: ["perl", "-e", "eval $ENV{PROBE}; die $@ if $@"],
      Env: [`PROBE=${perl}`, "PROBE_BESIDE=1"],
      Labels: labels,
      HostConfig: {
        NetworkMode: `container:${id}`,
        PidMode: `container:${id}`,
        IpcMode: "none",
        // These let it read the service's files. Having more than the service also keeps the service from tracing it.
        CapDrop: ["ALL"],
        CapAdd: ["DAC_OVERRIDE", "SYS_CHROOT", "SYS_PTRACE"],
        SecurityOpt: ["no-new-privileges:true"],
        ReadonlyRootfs: true,
        Runtime: "runc",
        Memory: 64 * MIB,
        PidsLimit: 16,
        LogConfig: { Type: "none", Config: {} },
        AutoRemove: true,
      },
    });
  const container = await create().catch((error: unknown) =>
    statusOf(error) === 404 ? pull(docker).then(create) : Promise.reject(error),
  );

  try {
    const output = (await container.attach({ stream: true, stdout: true, stderr: true })) as Duplex;
    await container.start();
    const [stdout, stderr] = [new Collector(4 * MIB), new Collector(300)];
    for await (const { isError, data } of frames(addAbortSignal(signal, output)))
      (isError ? stderr : stdout).write(data);
    await container.wait({ condition: "removed" }).catch(unless(404));
    if (stderr.text !== "") throw new Error(`the probe failed: ${stderr.text.trim()}`);
    return stdout.text;
  } catch (error) {
    await container.remove({ force: true }).catch(unless(404, 409));
    throw error;
  }
}
