import { connect, type Endpoint } from "./daemon.js";

/** Sets a container's process limit on the daemon, unless it has that limit already. */
export async function limitProcesses(endpoint: Endpoint, id: string, pids: number): Promise<void> {
  const container = connect(endpoint).getContainer(id);
  const { HostConfig, State } = await container.inspect();
  if (HostConfig.PidsLimit === pids) return;
  // runsc takes its limits only as it starts.
  const mustRestart = State.Running && HostConfig.Runtime === "runsc";
  if (mustRestart) await container.stop({ t: 0 });
  try {
    await container.update({ PidsLimit: pids });
  } catch (error) {
    // A container that ends meanwhile cannot be updated, and has no processes to limit.
    if ((await container.inspect()).State.Running) throw error;
  }
  if (mustRestart) await container.start();
}
