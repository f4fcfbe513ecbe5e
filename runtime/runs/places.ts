/** A run lives on the daemons, cluster or account that it began on. Anywhere else its labels would find nothing. */
import { InfrastructureError, InputError } from "../../core/errors.js";
import type { Place } from "../contract/driver.js";

const describe = ({ address, id }: Place): string => (id ? `${address} (id ${id})` : address);

/** An id outranks an address, since one daemon or cluster may be reached in several ways. */
function isSame(recorded: Place, found: Place): boolean {
  return recorded.id && found.id ? recorded.id === found.id : recorded.address === found.address;
}

export function requireSamePlaces(run: string, recorded: Place[], found: Place[]): void {
  for (const place of recorded) {
    const now = found.find(({ name }) => name === place.name);
    if (now && isSame(place, now)) continue;
    throw new InfrastructureError({
      message: `${run} lives on ${describe(place)}, but requests would now go to ${now ? describe(now) : "another place"}`,
      fix: `Make the first reachable as it was. If it is gone for good, run \`sandfleet destroy ${run} --forget\`.`,
    });
  }
}

/** Two hosts that are one would each list the other's sandboxes, so the workload would run twice in every one. */
export function requireDistinctPlaces(places: Place[], position: { file?: string; line?: number }): void {
  for (const place of places) {
    const first = places.find((other) => isSame(other, place));
    if (!first || first === place) continue;
    throw new InputError({
      ...position,
      message: `the hosts "${first.name}" and "${place.name}" are one and the same, ${describe(place)}`,
      fix: "List each host once. If they are copies of one machine image, give each an id of its own.",
    });
  }
}
