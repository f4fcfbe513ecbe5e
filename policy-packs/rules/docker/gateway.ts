/** Recognises a gateway by what it runs, not by what it is called: the image's recipe, the command and the configuration. */

import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed, reviewedVersion, reviewedVersionOfDigest } from "../../reviewed/index.js";
import { field, isRecord, isUnset, items } from "../../values.js";
import { type GatewayFiles, type GatewayReach, isReviewedRouter, readGateway } from "../gateway/config.js";
import { resolveName } from "./references.js";
import { IMAGE } from "./types.js";

export type Gateway = ({ kind: "domains"; reach: GatewayReach } | { kind: "router" }) & {
  /** Its command loads nftables rules as root, and then gives up all privilege. */
  startsAsRoot: boolean;
};

/** Inputs that could put other code or other name servers into the container. */
const FORBIDDEN = ["entrypoints", "healthcheck", "volumes", "uploads", "dns", "hosts", "workingDir", "pidMode"];

function runsReviewedImage(graph: Graph, container: Resource): boolean {
  // An image's id is unknown until it is built, so a preview has only the edge. The deployed state is judged again.
  const named = resolveName(graph, container, container.props.image, IMAGE);
  const images = named === UNKNOWN ? graph.referencedBy(container, "image") : named;
  const isGatewayImage = ({ props: { build }, dockerfileDigest = "" }: Resource): boolean =>
    reviewedVersionOfDigest("docker-gateway-dockerfile", dockerfileDigest) !== undefined &&
    isRecord(build) &&
    Object.entries(build).every(([key, value]) => BUILD_INPUTS.includes(key) || isUnset(value));
  return images.length > 0 && images.every((image) => image?.type === IMAGE && isGatewayImage(image));
}

const BUILD_INPUTS = ["context", "dockerfile", "remove", "useLegacyBuilder"];

/** The values of exactly these variables; undefined if there is any other, or one is missing or cannot be seen. */
function variables(container: Resource, names: string[]): string[] | undefined {
  const entries = items(container.props.envs, "envs").map(([, entry]) => (typeof entry === "string" ? entry : ""));
  const values = names.map((name) => entries.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1));
  return entries.length === names.length && values.every((value) => value !== undefined) ? values : undefined;
}

/** Only data is read from this folder: certificates, keys and the values of credentials. */
function mountsOnlyKeys({ props }: Resource): boolean {
  const isKeys = (mount: unknown): boolean =>
    field(mount, "type") === "volume" && field(mount, "target") === "/run/sandfleet-keys";
  return isUnset(props.mounts) || (Array.isArray(props.mounts) && props.mounts.every(isKeys));
}

function filesOf(container: Resource, commandVersion: number): GatewayFiles | undefined {
  const helpers = commandVersion === 1 ? [] : ["RESOLVER_PROGRAM", "SERVER_NAME_PROGRAM"];
  const [dnsmasq, haproxy, resolver, serverName] =
    variables(container, ["DNSMASQ_CONFIG", "HAPROXY_CONFIG", ...helpers]) ?? [];
  return haproxy === undefined ? undefined : { dnsmasq, haproxy, resolver, serverName };
}

export function gatewayOf(graph: Graph, container: Resource): Gateway | undefined {
  const { props } = container;
  if (!Array.isArray(props.command) || !FORBIDDEN.every((input) => isUnset(props[input]))) return undefined;

  if (isReviewed("docker-router-command", props.command) && runsReviewedImage(graph, container)) {
    const [rules] = variables(container, ["NFTABLES_RULES", "ROUTER_ADDRESS", "UPLINK_ADDRESS"]) ?? [];
    const isRouter = rules !== undefined && isUnset(props.mounts) && isReviewedRouter(rules);
    return isRouter ? { kind: "router", startsAsRoot: true } : undefined;
  }
  const version = reviewedVersion("docker-gateway-command", props.command);
  if (version === undefined || !runsReviewedImage(graph, container) || !mountsOnlyKeys(container)) return undefined;
  const files = filesOf(container, version);
  const reach = files && readGateway(files);
  const sysctls = isRecord(props.sysctls) ? Object.entries(props.sysctls) : [];
  const forwards =
    field(props.sysctls, "net.ipv4.ip_forward") !== "0" ||
    sysctls.some(([key, value]) => /forward/.test(key) && value !== "0");
  return reach && !forwards ? { kind: "domains", reach, startsAsRoot: version > 1 } : undefined;
}
