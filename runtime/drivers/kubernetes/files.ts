/** Files in and out through the image's own tar, which is the only way that Kubernetes has. */

import { posix } from "node:path";
import { PassThrough, type Readable } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import { InfrastructureError, InputError } from "../../../core/errors.js";
import { MIB } from "../../../core/quantities.js";
import { redact } from "../../../core/secrets.js";
import type { SnapshotSink } from "../../contract/driver.js";
import { Collector } from "../../system/collector.js";
import { addEntry, paced, packed } from "../../system/tar-streams.js";
import { ApiError, type Cluster, CORE } from "./cluster.js";
import { type ContainerAddress, capture, execIn } from "./exec.js";

function tarFailed({ container }: ContainerAddress, status: number, stderr: string): InfrastructureError {
  return new InfrastructureError({
    message: `tar in ${container} ended with status ${status}: ${stderr.trim().slice(-500)}`,
    fix: "The image needs sh and tar, and its user must be able to use the path.",
  });
}

export async function upload(
  cluster: Cluster,
  address: ContainerAddress,
  directory: string,
  tar: Readable,
): Promise<void> {
  const { status, stderr } = await capture(cluster, address, ["tar", "-x", "-o", "-f", "-", "-C", directory], tar);
  if (status !== 0) throw tarFailed(address, status, stderr);
}

/** GNU tar's status 1 means that a file changed while it was read. BusyBox's means any error. */
const ONLY_CHANGES =
  /^(.*(file changed as we read it|File removed before we read it|socket ignored|File shrank.*)\n)+$/;

function archive(cluster: Cluster, address: ContainerAddress, directory: string, names: string[]): Readable {
  const [stdout, stderr] = [new PassThrough(), new Collector(4 * MIB)];
  const reader = new AbortController();
  stdout.on("close", () => reader.abort());
  execIn(cluster, address, ["tar", "-c", "-f", "-", "-C", directory, "--", ...names], {
    stdout,
    stderr,
    signal: reader.signal,
  }).then(
    (status) =>
      status === 0 || (status === 1 && !stderr.isCut && ONLY_CHANGES.test(stderr.text))
        ? stdout.end()
        : stdout.destroy(tarFailed(address, status, stderr.text)),
    (error: Error) => stdout.destroy(error),
  );
  return stdout;
}

async function existing(cluster: Cluster, address: ContainerAddress, paths: string[]): Promise<string[]> {
  const script = 'for path; do if [ -e "$path" ] || [ -L "$path" ]; then echo y; else echo n; fi; done';
  const { status, stdout, stderr } = await capture(cluster, address, ["sh", "-c", script, "sh", ...paths]);
  if (status !== 0) throw tarFailed(address, status, stderr);
  const answers = stdout.split("\n");
  return paths.filter((_, index) => answers[index] !== "n");
}

export async function download(cluster: Cluster, address: ContainerAddress, path: string): Promise<Readable> {
  if ((await existing(cluster, address, [path])).length === 0)
    throw new InputError({ message: `${address.container} has no ${path}`, fix: "Check the path." });
  return archive(cluster, address, posix.dirname(path), [posix.basename(path) || "."]);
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
  const present = isRunning && paths.length > 0 ? await existing(cluster, address, paths) : [];
  const names = present.map((path) => posix.relative("/", path) || ".");
  if (names.length > 0) await sink.write(`${container}.files.tar`, paced(archive(cluster, address, "/", names)));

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
