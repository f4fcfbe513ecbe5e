/** Recognises the gateway by what it runs, and by the tag that keeps commands away from it. */
import { gunzipSync } from "node:zlib";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { isReviewed } from "../../reviewed/index.js";
import { text } from "../../values.js";
import { type GatewayReach, readGateway } from "../gateway/config.js";
import { tagOf } from "./tags.js";
import { INSTANCE } from "./types.js";

/** The here-documents that hold data or a program of their own. The first release had the first two. */
const FILE_START = /<<'(RESOLVERS|HAPROXY|PERL|LUA)'\n$/;
const MOST_UNPACKED_BYTES = 2 ** 22;

export interface Ec2Gateway extends GatewayReach {
  /** The name servers that tell it where an allowed name leads. */
  resolvers: string[];
}

/** As Go reads it: the standard alphabet, padded, with line breaks ignored. */
function isBase64(value: string): boolean {
  const joined = value.replace(/[\r\n]/g, "");
  return joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined);
}

function decoded(base64: string): string | Unknown {
  const bytes = Buffer.from(base64, "base64");
  const isGzip = bytes[0] === 0x1f && bytes[1] === 0x8b;
  try {
    return (isGzip ? gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED_BYTES }) : bytes).toString();
  } catch {
    return UNKNOWN;
  }
}

/**
 * An instance's user data by input, as cloud-init would see it. The provider encodes an instance's
 * `userData` only if it is not base64 already.
 */
function userDataOf({ props }: Resource): [input: string, script: string | Unknown][] {
  return ["userData", "userDataBase64"].flatMap((input): [string, string | Unknown][] => {
    const value = text(props[input]);
    if (value === undefined) return [];
    return [[input, value !== UNKNOWN && isBase64(value) ? decoded(value) : value]];
  });
}

/** The script without its files, and the files by their delimiters, each ended where sh would end it. */
function splitFiles(script: string): { fixedLines: string; files: Map<string, string> } {
  const files = new Map<string, string>();
  let fixedLines = "";
  let open: string | undefined;
  for (const line of script.split(/(?<=\n)/)) {
    if (open !== undefined && line !== `${open}\n`) {
      files.set(open, (files.get(open) ?? "") + line);
      continue;
    }
    fixedLines += line;
    open = FILE_START.exec(line)?.[1];
    if (open !== undefined) files.set(open, "");
  }
  return { fixedLines, files };
}

/** The driver sends commands to every instance of a run that lacks this tag, and verifies none that has it. */
export function isTaggedAsGateway(graph: Graph, resource: Resource): boolean {
  return tagOf(graph, resource, LABELS.service) === GATEWAY_SERVICE;
}

/** Undefined unless this instance runs the reviewed gateway and nothing else. */
export function gatewayProgramOf(resource: Resource): Ec2Gateway | undefined {
  const [[, script] = [], second] = userDataOf(resource);
  if (resource.type !== INSTANCE || second || typeof script !== "string") return undefined;
  const { fixedLines, files } = splitFiles(script);
  const haproxy = files.get("HAPROXY");
  const nameServers = files.get("RESOLVERS") ?? "";
  const isKnown = /^(nameserver [\d.]+\n)+$/.test(nameServers) && isReviewed("ec2-gateway-user-data", fixedLines);
  if (!isKnown || haproxy === undefined) return undefined;
  const reach = readGateway({ haproxy, resolver: files.get("PERL"), serverName: files.get("LUA") });
  return reach && { ...reach, resolvers: nameServers.match(/[\d.]+/g) ?? [] };
}
