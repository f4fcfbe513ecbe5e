import type { Ceiling } from "../../../core/ceiling.js";
import { acceptsUploads } from "../../../core/domain-risks.js";
import type { Resource } from "../../graph.js";
import { advice, exceeds, type Observation } from "../../rule.js";
import { beyondCeiling, type GatewayReach } from "./config.js";

export interface GatewayPlace {
  resource: Resource;
  /** The input that holds its configuration. */
  path: string;
  /** How a sandbox gets to it. */
  trail: string;
  /** Its addresses on the sandbox's side, where it also has others. */
  inside?: unknown[];
}

/** What a domain gateway of any back end lets through beyond an N1 or N2 ceiling. */
export function* judgeGateway(reach: GatewayReach, place: GatewayPlace, ceiling: Ceiling): Generator<Observation> {
  const { resource, path, trail, inside } = place;
  if (ceiling.profile.network === "N2") {
    const names = [...new Set(reach.allow)].slice(0, 3).join(", ") || "an uplink";
    return yield exceeds(resource, path, `${trail} → ${names}`, "Remove the gateway, or use N1.");
  }
  for (const name of beyondCeiling(reach, ceiling))
    yield exceeds(resource, path, `${trail} → ${name}, which is not allowed`);
  if (inside && reach.addresses.some((address) => !inside.includes(address)))
    yield exceeds(
      resource,
      path,
      "the gateway listens beyond its own address",
      "Listen on the sandbox's network only.",
    );
  for (const pattern of new Set(reach.allow.filter(acceptsUploads)))
    yield advice(resource, path, `${pattern} accepts uploads, so data can leave`, "Prefer a read-only mirror.");
}
