import { createInterface } from "node:readline";
import { addAbortSignal, type Readable } from "node:stream";
import type Dockerode from "dockerode";
import { LABELS } from "../../../core/ownership.js";

/** Names each container that is created from now on and belongs to no run. Resolves once it is watching. */
export async function watchOtherContainers(
  docker: Dockerode,
  onContainer: (container: string) => void,
  signal: AbortSignal,
): Promise<void> {
  const events = (await docker.getEvents({ filters: { type: ["container"], event: ["create"] } })) as Readable;
  createInterface({ input: addAbortSignal(signal, events) })
    .on("line", (line) => {
      // An event's attributes are the container's labels, name and image.
      const attributes: Record<string, string> = JSON.parse(line).Actor.Attributes;
      if (attributes[LABELS.run] === undefined) onContainer(`${attributes.name} (${attributes.image})`);
    })
    .on("error", () => {});
}
