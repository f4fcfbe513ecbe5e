/** Tells a container that something outside has stopped from one whose own process ended. Both may exit with 137. */
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type Dockerode from "dockerode";
import { unless } from "./daemon.js";

/** The daemon remembers only its last few hundred events, so this is to be asked soon after the stop. */
export async function wasKilledFromOutside(docker: Dockerode, id: string): Promise<boolean> {
  const { State } = await docker.getContainer(id).inspect();
  const started = Date.parse(State.StartedAt);
  // A daemon that restarts stops its containers, forgets its events and makes its default network anew.
  const bridge = await docker.getNetwork("bridge").inspect().catch(unless(404));
  if (bridge && Date.parse(bridge.Created) > started) return true;

  // By the daemon's clock: it would hold the answer back until an `until` that lies ahead.
  const { SystemTime } = await docker.info();
  const period = { since: started / 1000, until: Date.parse(SystemTime) / 1000 };
  const events = await docker.getEvents({ ...period, filters: { container: [id], event: ["kill"] } });
  return (await text(events as Readable)).trim() !== "";
}
