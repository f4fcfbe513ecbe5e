/** Files in and out through the image's own tar, which is the only way that Kubernetes has. */

import { posix } from "node:path";
import type { V1Pod } from "@kubernetes/client-node";
import { MIB } from "../../../core/quantities.js";
import { redact } from "../../../core/secrets.js";
import type { SnapshotSink } from "../../contract/driver.js";
import { addEntry, packed } from "../../system/tar-streams.js";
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
  const present = isRunning && paths.length > 0 ? await guest.existing(paths) : [];
  const names = present.map((path) => posix.relative("/", path) || ".");
  if (names.length > 0) await sink.write(`${container}.files.tar`, guest.archive("/", names));

  const [log, events] = await Promise.all([
    // The API server answers 400 for a container that never started.
    cluster
      .text("GET", `${root}/pods/${pod}/log?container=${container}&limitBytes=${MOST_LOG_BYTES}`)
      .catch((error: unknown) => (error instanceof ApiError && error.status === 400 ? "" : Promise.reject(error))),
    cluster.list(`${root}/events`, { fieldSelector: `involvedObject.name=${pod}` }),
  ]);
  const state = { status, [isRunning ? "absent" : "notSaved"]: paths.filter((path) => !present.includes(path)) };
  const files = {
    "output.log": log,
    "events.json": redact(JSON.stringify(events, null, 2)),
    "state.json": redact(JSON.stringify(state, null, 2)),
  };
  await sink.write(
    `${container}.logs.tar`,
    packed(async (pack) => {
      for (const [name, text] of Object.entries(files))
        await addEntry(pack, { name, size: Buffer.byteLength(text) }, [Buffer.from(text)]);
    }),
  );
}
