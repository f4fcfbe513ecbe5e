/** Recognises a gateway by what it runs, not by what it is called: the image's recipe, the command and the configuration. */

import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { isReviewed, reviewedVersionOfDigest } from "../../reviewed/index.js";
import { field, isRecord, isUnset, items } from "../../values.js";
import { type GatewayReach, isReviewedRouter, readGateway } from "../gateway/config.js";
import { resolveName } from "./references.js";
import { IMAGE } from "./types.js";

export type Gateway = { kind: "domains"; reach: GatewayReach } | { kind: "router" };

/** Inputs that could put other code or other name servers into the container. */
const FORBIDDEN = [
  "entrypoints",
  "healthcheck",
  "mounts",
  "volumes",
  "uploads",
  "dns",
  "hosts",
  "workingDir",
  "pidMode",
];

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

export function gatewayOf(graph: Graph, container: Resource): Gateway | undefined {
  const { props } = container;
  if (!Array.isArray(props.command) || !FORBIDDEN.every((input) => isUnset(props[input]))) return undefined;

  if (isReviewed("docker-router-command", props.command) && runsReviewedImage(graph, container)) {
    const [rules] = variables(container, ["NFTABLES_RULES", "ROUTER_ADDRESS", "UPLINK_ADDRESS"]) ?? [];
    return rules !== undefined && isReviewedRouter(rules) ? { kind: "router" } : undefined;
  }
  if (isReviewed("docker-gateway-command", props.command) && runsReviewedImage(graph, container)) {
    const [dnsmasq = "", haproxy = ""] = variables(container, ["DNSMASQ_CONFIG", "HAPROXY_CONFIG"]) ?? [];
    const reach = readGateway({ dnsmasq, haproxy });
    const sysctls = isRecord(props.sysctls) ? Object.entries(props.sysctls) : [];
    const forwards =
      field(props.sysctls, "net.ipv4.ip_forward") !== "0" ||
      sysctls.some(([key, value]) => /forward/.test(key) && value !== "0");
    return reach && !forwards ? { kind: "domains", reach } : undefined;
  }
  return undefined;
}
