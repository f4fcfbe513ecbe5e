import type { Ceiling } from "../../../core/ceiling.js";
import { acceptsUploads } from "../../../core/domain-risks.js";
import { plainNames } from "../../../core/door.js";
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
  /** Its back end honours `access: read`. */
  canInspect?: boolean;
  /** The lists that a stack's earlier gateways have had advice on. It is added to. */
  advised?: Set<string>;
}

const MOST_NAMED = 10;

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
  const list = plainNames(reach).join();
  if (!place.advised?.has(list)) yield* uploadAdvice(reach, place);
  place.advised?.add(list);
}

/** Where `access: read` cannot be had, only the sites that are known to take uploads are worth a word. */
function uploadAdvice(reach: GatewayReach, { resource, path, canInspect }: GatewayPlace): Observation[] {
  const plain = plainNames(reach);
  if (!canInspect) {
    const message = (pattern: string): string => `${pattern} accepts uploads, so data can leave`;
    return plain
      .filter(acceptsUploads)
      .map((name) => advice(resource, path, message(name), "Prefer a read-only mirror."));
  }
  if (plain.length === 0) return [];
  const more = plain.length > MOST_NAMED ? ` and ${plain.length - MOST_NAMED} more` : "";
  const message = `data can leave, because the gateway accepts uploads to ${plain.slice(0, MOST_NAMED).join(", ")}${more}`;
  return [advice(resource, path, message, "Give `access: read` to each entry of `allow` that is only fetched from.")];
}
