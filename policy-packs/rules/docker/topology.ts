import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { field, items, text } from "../../values.js";
import { type Gateway, gatewayOf } from "./gateway.js";
import { resolveName } from "./references.js";
import { CONTAINER, NETWORK } from "./types.js";

/** One way in which a container is connected, and the input that says so. */
export type Attachment = { path: string } & (
  | { kind: "network"; network: Resource }
  | { kind: "container"; container: Resource }
  | { kind: "default-bridge" | "host" | "unknown" }
  | { kind: "outside"; name: string }
);

export interface Topology {
  attachments: Map<Resource, Attachment[]>;
  /** The containers on each network of the stack, with those that share a member's network namespace. */
  members: Map<Resource, Resource[]>;
  gateways: Map<Resource, Gateway>;
}

function named(graph: Graph, container: Resource, path: string, name: unknown): Attachment[] {
  if (name === "none") return [];
  if (name === "host") return [{ path, kind: "host" }];
  if (name === "bridge" || name === "default") return [{ path, kind: "default-bridge" }];

  const isShared = typeof name === "string" && name.startsWith("container:");
  const handle = isShared ? name.slice("container:".length) : name;
  const targets = resolveName(graph, container, handle, isShared ? CONTAINER : NETWORK);
  if (targets === UNKNOWN) return [{ path, kind: "unknown" }];
  if (targets.length === 0) return [{ path, kind: "outside", name: String(name) }];
  return targets.map((target) =>
    isShared ? { path, kind: "container", container: target } : { path, kind: "network", network: target },
  );
}

function attachmentsOf(graph: Graph, container: Resource): Attachment[] {
  const { networkMode, networksAdvanced } = container.props;
  const listed = items(networksAdvanced, "networksAdvanced");
  const joined = listed.flatMap(([path, entry]) => named(graph, container, `${path}.name`, field(entry, "name")));
  const mode = text(networkMode);
  // The provider's default mode is `bridge`, and it takes a container that lists other networks off that one.
  const leavesBridge = listed.length > 0 && (mode === undefined || (mode === "bridge" && graph.kind === "pulumi"));
  return leavesBridge ? joined : [...named(graph, container, "networkMode", mode ?? "bridge"), ...joined];
}

function analyse(graph: Graph): Topology {
  const containers = graph.ofType(CONTAINER);
  const attachments = new Map(containers.map((container) => [container, attachmentsOf(graph, container)]));
  const members = new Map(graph.ofType(NETWORK).map((network): [Resource, Resource[]] => [network, []]));
  const gateways = new Map<Resource, Gateway>();

  for (const container of containers) {
    const networks = new Set<Resource>();
    const sharers = new Set([container]);
    for (const sharer of sharers) {
      for (const attachment of attachments.get(sharer) ?? []) {
        if (attachment.kind === "network") networks.add(attachment.network);
        if (attachment.kind === "container") sharers.add(attachment.container);
      }
    }
    for (const network of networks) members.get(network)?.push(container);
    const gateway = gatewayOf(graph, container);
    if (gateway) gateways.set(container, gateway);
  }
  return { attachments, members, gateways };
}

export function topologyOf(graph: Graph): Topology {
  return graph.view(analyse);
}

/** Whether a container is the N1 gateway, the one kind that may have a way out at N1. */
export function isDomainGateway(graph: Graph, container: Resource): boolean {
  return topologyOf(graph).gateways.get(container)?.kind === "domains";
}

/** Every container but the N1 gateways. */
export function sandboxContainers(graph: Graph): Resource[] {
  return graph.ofType(CONTAINER).filter((container) => !isDomainGateway(graph, container));
}

/** An open network that nothing in the stack is on, and whose members could not reach each other: a harness's gateways join it. */
export function isEmptyUplink(graph: Graph, network: Resource): boolean {
  const isSealed = field(network.props.options, "com.docker.network.bridge.enable_icc") === "false";
  return isSealed && network.props.internal === false && topologyOf(graph).members.get(network)?.length === 0;
}

/** Every network but the uplinks, which hold N1 gateways and nothing else. */
export function sandboxNetworks(graph: Graph): Resource[] {
  const isUplink = (network: Resource, members: Resource[]): boolean =>
    members.length > 0 ? members.every((member) => isDomainGateway(graph, member)) : isEmptyUplink(graph, network);
  return [...topologyOf(graph).members].filter((entry) => !isUplink(...entry)).map(([network]) => network);
}

/** Whether a container has an interface other than loopback, of its own. */
export function hasNetwork(graph: Graph, container: Resource): boolean {
  return (
    topologyOf(graph)
      .attachments.get(container)
      ?.some(({ kind }) => kind !== "container" && kind !== "host") ?? true
  );
}
