import type { Resource } from "../../graph.js";
import { exceeds, type Observation, unproven } from "../../rule.js";

export interface Switch {
  input: string;
  /** What the provider sends if the input is left out. */
  unset: boolean | string;
  safe: (boolean | string)[];
  message: string;
}

export function* expectSwitches(resource: Resource, switches: readonly Switch[]): Generator<Observation> {
  for (const { input, unset, safe, message } of switches) {
    const value = resource.props[input] ?? unset;
    if (typeof value !== typeof unset) yield unproven(resource, input);
    else if (!safe.includes(value as boolean | string)) yield exceeds(resource, input, message);
  }
}
