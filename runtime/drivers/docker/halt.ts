/** Brings a container to a halt, whatever state it is in. */
import type Dockerode from "dockerode";
import { unless } from "./daemon.js";

/** With no grace period, in which the workload could tidy its traces away. */
export async function kill(container: Dockerode.Container): Promise<void> {
  await container.stop({ t: 0, signal: "SIGKILL" }).catch(unless(304, 404));
}

export async function pauseOrKill(container: Dockerode.Container): Promise<void> {
  // It may have stopped, be paused already, be dying, or be between two attempts of its `restart`.
  if (await container.pause().then(() => true, unless(404, 409, 500))) return;
  if ((await container.inspect().catch(unless(404)))?.State.Paused) return;
  await kill(container);
}
