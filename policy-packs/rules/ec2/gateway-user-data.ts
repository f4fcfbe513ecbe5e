/** Recognises the gateway by what it runs. */

import { gunzipSync } from "node:zlib";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { text } from "../../values.js";
import { type GatewayReach, readGateway } from "../gateway/config.js";
import { tagOf } from "./links.js";
import { INSTANCE } from "./types.js";

const FILES =
  /(?<=<<'RESOLVERS'\n)(?:nameserver [\d.]+\n)+(?=RESOLVERS\n)|(?<=<<'HAPROXY'\n)([\s\S]*?\n)(?=HAPROXY\n)/g;
const MOST_UNPACKED_BYTES = 2 ** 22;

function decoded(base64: string): string | Unknown {
  const bytes = Buffer.from(base64, "base64");
  try {
    return `${bytes[0] === 0x1f && bytes[1] === 0x8b ? gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED_BYTES }) : bytes}`;
  } catch {
    return UNKNOWN;
  }
}

/** An instance's or template's user data by input, as cloud-init would see it. */
export function userDataOf({ type, props }: Resource): [input: string, script: string | Unknown][] {
  return ["userData", "userDataBase64"].flatMap((input): [string, string | Unknown][] => {
    const value = text(props[input]);
    if (value === undefined) return [];
    const isPlain = value === UNKNOWN || (type === INSTANCE && input === "userData");
    return [[input, isPlain ? value : decoded(value)]];
  });
}

/** Undefined unless this instance runs the reviewed gateway and nothing else. */
export function gatewayReachOf(resource: Resource): GatewayReach | undefined {
  // A tag proves nothing, but commands are sent to whatever is tagged as a sandbox's service.
  const takesCommands = (tagOf(resource, LABELS.service) ?? GATEWAY_SERVICE) !== GATEWAY_SERVICE;
  const [[, script] = [], second] = userDataOf(resource);
  if (resource.type !== INSTANCE || takesCommands || second || typeof script !== "string") return undefined;
  const haproxy = [...script.matchAll(FILES)].find(([, config]) => config !== undefined)?.[1];
  return haproxy !== undefined && isReviewed("ec2-gateway-user-data", script.replace(FILES, ""))
    ? readGateway({ haproxy })
    : undefined;
}
