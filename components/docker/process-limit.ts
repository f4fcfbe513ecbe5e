import { setTimeout as sleep } from "node:timers/promises";
import { connect, type Endpoint } from "./daemon.js";

const MOST_TRIES = 12;

/** Sets a container's process limit on the daemon, unless it has that limit already. */
export async function limitProcesses(endpoint: Endpoint, id: string, pids: number): Promise<void> {
  const container = connect(endpoint).getContainer(id);
  const { HostConfig, State } = await container.inspect();
  if (HostConfig.PidsLimit === pids) return;
  // runsc takes its limits only as it starts.
  const mustRestart = State.Running && HostConfig.Runtime === "runsc";
  if (mustRestart) await container.stop({ t: 0 });
  // An update fails while a container is ending. It works once that has stopped or restarted, and then lasts.
  for (let tries = 1; ; tries++) {
    try {
      await container.update({ PidsLimit: pids });
      break;
    } catch (error) {
      if (tries === MOST_TRIES) throw error;
      await sleep(100 * tries);
    }
  }
  if (mustRestart) await container.start();
}
