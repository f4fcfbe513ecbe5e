/** Routes in one form, however they were written, and the subnets that take each. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { field, items } from "../../values.js";
import { inGuestVpcs, layoutOf, nearGuests, vpcOf } from "./layout.js";
import { candidates, isSet, linked, pointingAt } from "./links.js";
import { type Peer, prefixListPeers, rangePeer } from "./openings.js";
import {
  DEFAULT_TABLE,
  EGRESS_ONLY_GATEWAY,
  ENDPOINT,
  INTERNET_GATEWAY,
  MAIN_TABLE_ASSOCIATION,
  NAT_GATEWAY,
  ROUTE,
  SUBNET,
  TABLE,
  TABLE_ASSOCIATION,
  VPC,
} from "./types.js";

export const TABLES = [TABLE, DEFAULT_TABLE, VPC];

export interface Route {
  source: Resource;
  /** Of its target. */
  path: string;
  /** Undefined if the route is for a table outside the graph. */
  table?: Resource;
  destinations: Peer[];
  /** `private` is any network that is neither this VPC nor the internet. */
  leadsTo: "internet" | "private" | "unknown";
  via: string;
}

/** For each target: what to call it, and the types of which it leads only to the internet or to a judged endpoint. */
export const ROUTE_TARGETS: Readonly<Record<string, [label: string, ...types: string[]]>> = {
  gatewayId: ["a gateway", INTERNET_GATEWAY, ENDPOINT],
  natGatewayId: ["a NAT gateway", NAT_GATEWAY],
  egressOnlyGatewayId: ["an egress-only gateway", EGRESS_ONLY_GATEWAY],
  vpcEndpointId: ["an endpoint", ENDPOINT],
  carrierGatewayId: ["a carrier gateway"],
  coreNetworkArn: ["a core network"],
  instanceId: ["an instance"],
  localGatewayId: ["an Outpost's gateway"],
  networkInterfaceId: ["a network interface"],
  odbNetworkArn: ["an ODB network"],
  transitGatewayId: ["a transit gateway"],
  vpcPeeringConnectionId: ["a peering connection"],
};

function targetsOf(
  graph: Graph,
  source: Resource,
  path: string,
  input: string,
  id: unknown,
): Pick<Route, "leadsTo" | "via">[] {
  const [label = "", ...types] = ROUTE_TARGETS[input] ?? [];
  if (input === "gatewayId" && id === "local") return [];
  const found = candidates(graph, source, path, id, types);
  if (!found) {
    // A NAT gateway that is not in the graph may be a private one.
    const isInternet = typeof id === "string" && /^e?igw-/.test(id);
    const isUnclear = types.length > 0 && (typeof id !== "string" || id.startsWith("nat-"));
    return [{ leadsTo: isInternet ? "internet" : isUnclear ? "unknown" : "private", via: label }];
  }
  return found.flatMap(({ type, name, props }): Pick<Route, "leadsTo" | "via">[] => {
    if (type === ENDPOINT)
      return (props.vpcEndpointType ?? "Gateway") === "Gateway" ? [] : [{ leadsTo: "private", via: name }];
    return [{ leadsTo: (props.connectivityType ?? "public") === "public" ? "internet" : "private", via: name }];
  });
}

function routesIn(graph: Graph, source: Resource, base: string, table: Resource | undefined, route: unknown): Route[] {
  const at = (input: string): string => (base ? `${base}.${input}` : input);
  if (field(route, "") === UNKNOWN)
    return [{ source, path: base, table, destinations: [], leadsTo: "unknown", via: "a route" }];
  const list = field(route, "destinationPrefixListId");
  const destinations = [
    ...["cidrBlock", "ipv6CidrBlock", "destinationCidrBlock", "destinationIpv6CidrBlock"]
      .map((input) => field(route, input))
      .filter(isSet)
      .map((range) => rangePeer(range)),
    ...(isSet(list) ? prefixListPeers(graph, source, at("destinationPrefixListId"), list) : []),
  ];
  return Object.keys(ROUTE_TARGETS)
    .filter((input) => isSet(field(route, input)))
    .flatMap((input) =>
      targetsOf(graph, source, at(input), input, field(route, input)).map((target) => ({
        source,
        path: at(input),
        table,
        destinations,
        ...target,
      })),
    );
}

function analyse(graph: Graph): Route[] {
  const inline = nearGuests(graph, TABLE, DEFAULT_TABLE).flatMap((table) => [
    ...items(table.props.routes, "routes").flatMap(([path, route]) => routesIn(graph, table, path, table, route)),
    ...items(table.props.propagatingVgws, "propagatingVgws").map(
      ([path]): Route => ({ source: table, path, table, destinations: [], leadsTo: "private", via: "a VPN gateway" }),
    ),
  ]);
  const separate = nearGuests(graph, ROUTE).flatMap((route) =>
    routesIn(graph, route, "", linked(graph, route, "routeTableId", ...TABLES), route.props),
  );
  return [...inline, ...separate];
}

/** The routes that lead out of a VPC, other than to its gateway endpoints. */
export function routesOut(graph: Graph): Route[] {
  return graph.view(analyse);
}

function tablesBySubnet(graph: Graph): Map<Resource, Resource[]> {
  const tableOf = (association: Resource): Resource[] =>
    [linked(graph, association, "routeTableId", ...TABLES) ?? []].flat();
  return new Map(
    inGuestVpcs(graph, SUBNET).map(([subnet, vpc]) => {
      const own = pointingAt(graph, subnet, TABLE_ASSOCIATION, "subnetId").flatMap(tableOf);
      const first = [vpc, ...graph.ofType(DEFAULT_TABLE).filter((table) => vpcOf(graph, table) === vpc)];
      const main = [...first, ...pointingAt(graph, vpc, MAIN_TABLE_ASSOCIATION, "vpcId").flatMap(tableOf)];
      return [subnet, own.length === 0 ? main : own.flatMap((table) => (first.includes(table) ? first : [table]))];
    }),
  );
}

export function subnetsUsing(graph: Graph, table: Resource | undefined): Resource[] {
  return [...graph.view(tablesBySubnet)]
    .filter(([, tables]) => table && tables.includes(table))
    .map(([subnet]) => subnet);
}

/** Whether only subnets without guests take this table. One that none takes yet is not. */
export function isEdgeTable(graph: Graph, table: Resource | undefined): boolean {
  const subnets = subnetsUsing(graph, table);
  return subnets.length > 0 && subnets.every((subnet) => layoutOf(graph).edges.has(subnet));
}
