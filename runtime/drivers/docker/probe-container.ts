/** Probes run beside a service, in its network and process namespaces, so its image needs no tools and gets no files. */
import type Dockerode from "dockerode";
import { MIB } from "../../../core/quantities.js";
import { Collector } from "../../system/collector.js";
import { startHelper } from "./helper-container.js";

export async function probeBeside(
  docker: Dockerode,
  id: string,
  perl: string,
  labels: Record<string, string>,
  signal: AbortSignal,
): Promise<string> {
  const helper = await startHelper(docker, {
    // Not among the arguments, which the sandbox could read from its process list.
    Entrypoint: ["perl", "-e", "eval $ENV{PROBE}; die $@ if $@"],
    Env: [`PROBE=${perl}`, "PROBE_BESIDE=1"],
    Labels: labels,
    HostConfig: {
      NetworkMode: `container:${id}`,
      PidMode: `container:${id}`,
      // These let it read the service's files. Having more than the service also keeps the service from tracing it.
      CapAdd: ["DAC_OVERRIDE", "SYS_CHROOT", "SYS_PTRACE"],
      Memory: 64 * MIB,
    },
  });
  const stdout = new Collector(4 * MIB);
  const stderr = new Collector(300);
  await helper.follow({ stdout, stderr, signal });
  if (stderr.text !== "") throw new Error(`the probe failed: ${stderr.text.trim()}`);
  return stdout.text;
}
