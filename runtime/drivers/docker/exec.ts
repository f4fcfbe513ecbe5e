import { once } from "node:events";
import { addAbortSignal, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import { InfrastructureError } from "../../../core/errors.js";
import type { ExecOptions, ExecResult } from "../../contract/driver.js";
import { frames } from "./daemon.js";

/** Runs a command to its end, and returns its status. */
export async function runCommand(
  container: Dockerode.Container,
  command: string[],
  options: ExecOptions,
): Promise<number> {
  const { stdin, stdout, stderr, signal } = options;
  const exec = await container.exec({
    Cmd: command,
    AttachStdin: stdin !== undefined,
    AttachStdout: true,
    AttachStderr: true,
  });
  const connection = await exec.start({ hijack: true, stdin: stdin !== undefined });
  if (signal) addAbortSignal(signal, connection);
  stdin?.pipe(connection);
  try {
    for await (const { isError, data } of frames(connection)) {
      const output = isError ? stderr : stdout;
      if (!output.write(data)) await once(output, "drain", { signal });
    }
  } catch (error) {
    // A command that ends without reading all of its input breaks the pipe, which is no failure.
    if (!stdin || !["EPIPE", "ECONNRESET"].includes(`${(error as NodeJS.ErrnoException).code}`)) throw error;
  } finally {
    stdin?.unpipe(connection);
    connection.destroy();
  }

  // A command may close its output and go on running.
  for (let pause = 5; ; pause = Math.min(2 * pause, 500)) {
    const { Running, ExitCode } = await exec.inspect();
    if (!Running && ExitCode !== null) return ExitCode;
    if (!Running && pause === 500)
      throw new InfrastructureError({ message: "the daemon lost the command's status", fix: "Run it again." });
    await sleep(pause, undefined, { signal });
  }
}

/** As `runCommand`, watching for out-of-memory kills: the container's own flag stays set after the first. */
export async function execWatched(
  docker: Dockerode,
  id: string,
  command: string[],
  options: ExecOptions,
): Promise<ExecResult> {
  const container = docker.getContainer(id);
  const events = (await docker.getEvents({ filters: { container: [id], event: ["oom"] } })) as Readable;
  const killed = once(events, "data").then(Boolean, () => false);
  try {
    const status = await runCommand(container, command, options);
    // The event may come a moment after the death that it explains.
    const patience = sleep(status === 137 ? 1000 : 20, false, { ref: false });
    return { status, outOfMemory: await Promise.race([killed, patience]) };
  } finally {
    events.on("error", () => {}).destroy();
  }
}
