import { once } from "node:events";
import { addAbortSignal, type Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type Dockerode from "dockerode";
import type { ExecOptions, ExecResult } from "../../contract/driver.js";
import { eventually, poll } from "../../system/poll.js";
import { frames } from "./daemon.js";

/** Runs a command to its end, and returns its status. */
export async function runCommand(
  container: Dockerode.Container,
  command: string[],
  options: ExecOptions,
): Promise<number> {
  const { stdin, stdout, stderr, signal, user } = options;
  const exec = await container.exec({
    Cmd: command,
    User: user,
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

  return statusOfExec(exec, signal);
}

/** A command may close its output and go on running, for as long as its caller waits. */
async function statusOfExec(exec: Dockerode.Exec, signal?: AbortSignal): Promise<number> {
  const pace = { signal, firstPauseMs: 5, longestPauseMs: 500 };
  const ended = await poll({ ...pace, seconds: Infinity }, async () => {
    const state = await exec.inspect();
    return state.Running ? undefined : state;
  });
  const patience = { ...pace, what: "the daemon to give the command's status", seconds: 5, fix: "Run it again." };
  return ended?.ExitCode ?? eventually(patience, async () => (await exec.inspect()).ExitCode ?? undefined);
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
