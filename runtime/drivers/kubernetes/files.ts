/** Files in and out through the image's own tar, which is the only way that Kubernetes has. */

import { posix } from "node:path";
import { Readable } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import { MIB } from "../../../core/quantities.js";
import { redact } from "../../../core/secrets.js";
import { pathsNotSaved, type SnapshotSink } from "../../contract/snapshot.js";
import { packedFiles } from "../../system/tar-streams.js";
import { ArchiverUnsupported, archiveTrees, type RunPerl } from "../shared/archive.js";
import { GuestFiles } from "../shared/guest-files.js";
import { ApiError, type Cluster, CORE } from "./cluster.js";
import { type ContainerAddress, execIn } from "./exec.js";

export function filesOf(cluster: Cluster, address: ContainerAddress): GuestFiles {
  return new GuestFiles(address.container, (script, options) =>
    execIn(cluster, address, ["sh", "-c", script], options),
  );
}

const MOST_LOG_BYTES = 40 * MIB;

/** A container that has ended has lost its files, so for one of those the state says what could not be saved. */
export async function snapshotPod(
  cluster: Cluster,
  address: ContainerAddress,
  paths: string[],
  sink: SnapshotSink,
): Promise<void> {
  const { namespace, pod, container } = address;
  const root = `${CORE}/namespaces/${namespace}`;
  const { status } = await cluster.send<V1Pod>("GET", `${root}/pods/${pod}`);
  const isRunning = status?.containerStatuses?.some(({ name, state }) => name === container && state?.running);
  const guest = filesOf(cluster, address);
  const saved = await sink.part({ service: container, name: "files" }, async (resumeFrom) => {
    const present = isRunning && paths.length > 0 ? await guest.existing(paths) : [];
    const missing = paths.filter((path) => !present.includes(path));
    if (present.length === 0) return { notSaved: [], missing };
    const name = `${container}.files.tar`;
    const runPerl: RunPerl = (program, args, streams) =>
      execIn(cluster, address, ["perl", "-", ...args], { ...streams, stdin: Readable.from([Buffer.from(program)]) });
    try {
      return { ...(await archiveTrees(runPerl, { root: "/", paths: present }, { sink, name, resumeFrom })), missing };
    } catch (error) {
      if (!(error instanceof ArchiverUnsupported)) throw error;
      const names = present.map((path) => posix.relative("/", path) || ".");
      await sink.write(name, guest.archive("/", names));
      return { notSaved: [], missing };
    }
  });
  const missing = saved.missing ?? [];
  const state = {
    status,
    absent: isRunning ? missing : undefined,
    notSaved: [...(isRunning ? [] : missing), ...pathsNotSaved(saved, paths)],
  };
  await sink.part({ service: container, name: "logs", version: state.notSaved.join() }, () =>
    saveLogs(cluster, address, state, sink),
  );
}

async function saveLogs(
  cluster: Cluster,
  { namespace, pod, container }: ContainerAddress,
  state: object,
  sink: SnapshotSink,
): Promise<undefined> {
  const root = `${CORE}/namespaces/${namespace}`;
  const [log, events] = await Promise.all([
    // The API server answers 400 for a container that never started.
    cluster
      .text("GET", `${root}/pods/${pod}/log?container=${container}&limitBytes=${MOST_LOG_BYTES}`)
      .catch((error: unknown) => (error instanceof ApiError && error.status === 400 ? "" : Promise.reject(error))),
    cluster.list(`${root}/events`, { fieldSelector: `involvedObject.name=${pod}` }),
  ]);
  const files = {
    "output.log": log,
    "events.json": redact(JSON.stringify(events, null, 2)),
    "state.json": redact(JSON.stringify(state, null, 2)),
  };
  await sink.write(`${container}.logs.tar`, packedFiles(files), { isLog: true });
}
