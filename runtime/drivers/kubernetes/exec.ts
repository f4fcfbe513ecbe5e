/** A command in a container. The client's own `Exec` ignores back-pressure and ends the caller's streams. */

import { PassThrough, type Readable, Writable } from "node:stream";
import { Exec, type V1Status } from "@kubernetes/client-node";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import { launchScript } from "../../../core/launch.js";
import { MIB } from "../../../core/quantities.js";
import type { ExecOptions } from "../../contract/driver.js";
import { Collector } from "../../system/collector.js";
import { type Cluster, CORE } from "./cluster.js";

export interface ContainerAddress {
  namespace: string;
  pod: string;
  container: string;
}

const STDIN = 0;
const STDOUT = 1;
const STDERR = 2;
const STATUS = 3;
const CLOSE = 255;
const PROTOCOL_WITH_CLOSE = "v5.channel.k8s.io";
/** Load balancers drop a connection that has been quiet for a minute. */
const PING_MS = 20_000;

function failure(pod: string, cause: string): InfrastructureError {
  return new InfrastructureError({
    message: `the command in ${pod} did not finish: ${cause}`,
    fix: "Check that the pod is running.",
  });
}

function statusOf({ status, details, message = "" }: V1Status, pod: string, stderr: Writable): number {
  const code = details?.causes?.find(({ reason }) => reason === "ExitCode")?.message;
  if (status === "Success" || code !== undefined) return Number(code ?? 0);
  const isMissing = /executable file not found|no such file or directory|error finding executable/i.test(message);
  if (!isMissing && !/permission denied/i.test(message)) throw failure(pod, message);
  stderr.write(`${message}\n`);
  return isMissing ? 127 : 126;
}

export async function execIn(
  cluster: Cluster,
  address: ContainerAddress,
  command: string[],
  options: ExecOptions,
): Promise<number> {
  const { namespace, pod, container } = address;
  const { stdin, stdout, stderr, signal } = options;
  signal?.throwIfAborted();
  const query = new URLSearchParams({ container, stdout: "true", stderr: "true", stdin: String(stdin !== undefined) });
  // The API has no way to choose a user, so root in the container becomes that one.
  const { user } = options;
  const words = user === undefined ? command : ["sh", "-c", launchScript(command, { user, workingDir: "." })];
  for (const word of words) query.append("command", word);

  // Frames can arrive with the handshake, before there is a socket to pause.
  const frames = new PassThrough({ objectMode: true });
  let pause = (): void => {};
  const socket = await new Exec(cluster.config).handler
    .connect(`${CORE}/namespaces/${namespace}/pods/${pod}/exec?${query}`, null, (channel, data) => {
      if (!frames.write([channel, data])) pause();
      return true;
    })
    .catch((error: { message?: string }) => Promise.reject(failure(pod, error.message ?? messageOf(error))));
  pause = () => socket.pause();
  frames.on("drain", () => socket.resume());
  socket.on("close", () => frames.end());
  const abort = (): void => void frames.destroy(signal?.reason);
  signal?.addEventListener("abort", abort);
  const pings = setInterval(() => socket.ping(), PING_MS);

  // A command may end without reading its input, so a failed send is no error of its own.
  const input = new Writable({
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(STDIN), chunk]), () => done()),
    final: (done) => socket.send(Buffer.of(CLOSE, STDIN), () => done()),
  });
  stdin?.on("error", (error) => frames.destroy(error)).pipe(input);
  try {
    if (stdin && socket.protocol !== PROTOCOL_WITH_CLOSE)
      throw failure(pod, "the cluster cannot close a command's input");
    for await (const [channel, data] of frames as AsyncIterable<[number, Buffer]>) {
      if (data.length === 0) continue;
      if (channel === STATUS) return statusOf(JSON.parse(data.toString()), pod, stderr);
      const sink = { [STDOUT]: stdout, [STDERR]: stderr }[channel];
      if (sink) await new Promise<void>((done, fail) => sink.write(data, (error) => (error ? fail(error) : done())));
    }
    throw failure(pod, "the connection closed");
  } finally {
    clearInterval(pings);
    signal?.removeEventListener("abort", abort);
    stdin?.unpipe(input);
    socket.terminate();
  }
}

export interface Captured {
  status: number;
  stdout: string;
  stderr: string;
}

export async function capture(
  cluster: Cluster,
  address: ContainerAddress,
  command: string[],
  stdin?: Readable,
): Promise<Captured> {
  const [stdout, stderr] = [new Collector(32 * MIB), new Collector(500)];
  // Input may be a copy of any size.
  const signal = stdin ? undefined : AbortSignal.timeout(90_000);
  const status = await execIn(cluster, address, command, { stdin, stdout, stderr, signal });
  if (stdout.isCut) throw failure(address.pod, "it printed more than 32 MiB");
  return { status, stdout: stdout.text, stderr: stderr.text.trim() };
}
