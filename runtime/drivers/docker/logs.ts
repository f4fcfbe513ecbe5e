import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import { frames } from "./daemon.js";

export interface Logs {
  stdout: Buffer;
  stderr: Buffer;
}

/** What a container has printed, from the millisecond `since` on. The log driver's rotation bounds its size. */
export async function readLogs(
  container: Dockerode.Container,
  { tty = false, timestamps = false, since = 0 } = {},
): Promise<Logs> {
  // The client's own `logs` would try to read the output as JSON.
  const options = { stdout: true, stderr: true, timestamps, since: (since / 1000).toFixed(3) };
  const request = {
    path: `/containers/${container.id}/logs?`,
    method: "GET",
    isStream: true,
    options,
    statusCodes: { 200: true },
  };
  const stream = await new Promise<Readable>((resolve, reject) =>
    container.modem.dial(request, (error: unknown, result: Readable) => (error ? reject(error) : resolve(result))),
  );
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  if (tty) for await (const chunk of stream) stdout.push(chunk);
  else for await (const { isError, data } of frames(stream)) (isError ? stderr : stdout).push(data);
  return { stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr) };
}
