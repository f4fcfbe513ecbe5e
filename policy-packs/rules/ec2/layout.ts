/** Which instances are guests, and where they and any that a harness starts can stand. */
import { AddressSet, ALL_IPV4, NON_PUBLIC, prefixLength } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, items } from "../../values.js";
import { holdsEks, isOnlyForEks } from "./eks.js";
import { type Ec2Gateway, gatewayProgramOf, isTaggedAsGateway } from "./gateway-user-data.js";
import { candidates, isSet, linked, linkedList, pointingAt } from "./links.js";
import { scalingGroupsOf } from "./scaling-groups.js";
import { mayBeForSamples } from "./tags.js";
import {
  DEFAULT_GROUP,
  DEFAULT_TABLE,
  ENDPOINT,
  ENDPOINT_GROUP,
  GROUP,
  INSTANCE,
  LAUNCH_TEMPLATE,
  NAT_GATEWAY,
  PROFILE,
  SUBNET,
  VPC,
} from "./types.js";

export const GROUPS = [GROUP, DEFAULT_GROUP, VPC];

/** An instance or a launch template. */
export interface Machine {
  resource: Resource;
  /** Undefined where an input leads out of the graph. A template that names no subnet can start in any. */
  subnets?: Resource[];
  groups?: Resource[];
  vpc?: Resource;
  /** Set if it runs the reviewed gateway and is tagged as one, and so is no guest. */
  gateway?: Ec2Gateway;
}

export interface Layout {
  /** False for a graph whose network is an EKS cluster's alone. */
  isAboutGuests: boolean;
  machines: Machine[];
  guests: Machine[];
  /** Every VPC but one that holds an EKS cluster and has nothing for guests. */
  vpcs: Resource[];
  /** Subnets with a NAT or domain gateway and no guest. A harness could start a guest in any other. */
  edges: Set<Resource>;
  /** Groups that only gateways, or only endpoints, are in. A harness could put a guest in any other. */
  groupUses: Map<Resource, "gateway" | "endpoint">;
}

/** The VPC of a subnet, group, table, endpoint or gateway. */
export function vpcOf(graph: Graph, resource: Resource | undefined): Resource | undefined {
  if (resource === undefined || resource.type === VPC) return resource;
  if (resource.type === DEFAULT_TABLE) return linked(graph, resource, "defaultRouteTableId", VPC);
  return (
    linked(graph, resource, "vpcId", VPC) ??
    vpcOf(graph, resource.type === NAT_GATEWAY ? linked(graph, resource, "subnetId", SUBNET) : undefined)
  );
}

export function rangeOf({ props, outputs }: Resource): AddressSet | undefined {
  const range = props.cidrBlock ?? outputs?.cidrBlock;
  return typeof range === "string" ? AddressSet.parse([range]) : undefined;
}

/** AWS gives a VPC no block that is larger. */
const SHORTEST_VPC_PREFIX = 16;

/** Whether a range lies within a VPC; `UNKNOWN` if the VPC's own range cannot be seen, and this one could be in it. */
export function isWithin(vpc: Resource | undefined, range: AddressSet): boolean | Unknown {
  const own = vpc && rangeOf(vpc);
  if (own) return own.contains(range);
  const isSmall = range.toCidrs().every((cidr) => prefixLength(cidr) >= SHORTEST_VPC_PREFIX);
  return isSmall && NON_PUBLIC.intersect(ALL_IPV4).contains(range) ? UNKNOWN : false;
}

/** A VPC stands for its default group, unless a resource has adopted that. */
export function settleGroup(graph: Graph, group: Resource): Resource {
  return (group.type === VPC && pointingAt(graph, group, DEFAULT_GROUP, "vpcId")[0]) || group;
}

function joined(lists: (Resource[] | undefined)[]): Resource[] | undefined {
  return lists.every((list) => list !== undefined) ? [...new Set(lists.flat())] : undefined;
}

function machineOf(graph: Graph, resource: Resource): Machine {
  const { subnetId, vpcSecurityGroupIds, networkInterfaces } = resource.props;
  const cards = resource.type === LAUNCH_TEMPLATE ? items(networkInterfaces, "networkInterfaces") : [];
  const named: [string, unknown][] = [
    ["subnetId", subnetId],
    ...cards.map(([path, card]): [string, unknown] => [`${path}.subnetId`, field(card, "subnetId")]),
  ];
  const launchers = resource.type === LAUNCH_TEMPLATE ? scalingGroupsOf(graph, resource) : [];
  const subnets = joined([
    ...named.filter(([, id]) => isSet(id)).map(([path, id]) => candidates(graph, resource, path, id, [SUBNET])),
    ...launchers.map((group) =>
      linkedList(graph, group, "vpcZoneIdentifiers", group.props.vpcZoneIdentifiers, [SUBNET]),
    ),
  ]);
  const groups = joined([
    linkedList(graph, resource, "vpcSecurityGroupIds", vpcSecurityGroupIds, GROUPS),
    ...cards.map(([path, card]) =>
      card === UNKNOWN
        ? undefined
        : linkedList(graph, resource, `${path}.securityGroups`, field(card, "securityGroups"), GROUPS),
    ),
  ]);
  // An instance with no subnet starts in the account's default VPC, whatever its groups.
  const isLaunched = resource.type === INSTANCE || launchers.length > 0;
  const places = isLaunched && !subnets?.length ? [] : [...(subnets ?? []), ...(groups ?? [])];
  const vpcs = new Set(places.map((place) => vpcOf(graph, place)));
  const vpc = vpcs.size === 1 ? [...vpcs][0] : undefined;
  return {
    resource,
    subnets,
    groups: (groups?.length === 0 && vpc ? [vpc] : groups)?.map((group) => settleGroup(graph, group)),
    vpc,
    gateway: isTaggedAsGateway(graph, resource) ? gatewayProgramOf(resource) : undefined,
  };
}

function endpointGroups(graph: Graph): Resource[] {
  return [
    ...graph
      .ofType(ENDPOINT)
      .flatMap(
        (endpoint) => linkedList(graph, endpoint, "securityGroupIds", endpoint.props.securityGroupIds, [GROUP]) ?? [],
      ),
    ...graph
      .ofType(ENDPOINT_GROUP)
      .flatMap((association) => linked(graph, association, "securityGroupId", GROUP) ?? []),
  ];
}

function analyse(graph: Graph): Layout {
  const machines = graph
    .ofType(INSTANCE, LAUNCH_TEMPLATE)
    .filter((resource) => !isOnlyForEks(graph, resource))
    .map((resource) => machineOf(graph, resource));
  const guests = machines.filter(({ gateway }) => !gateway);
  const gateways = machines.filter(({ gateway }) => gateway);
  const hasGuests = machines.length > 0 || graph.ofType(PROFILE).length > 0;
  const vpcs = graph.ofType(VPC).filter((vpc) => hasGuests || !holdsEks(graph, vpc));

  const edges = new Set([
    ...gateways.flatMap(({ subnets = [] }) => subnets),
    ...graph.ofType(NAT_GATEWAY).flatMap((nat) => linked(graph, nat, "subnetId", SUBNET) ?? []),
  ]);
  const groupUses: Layout["groupUses"] = new Map([
    ...endpointGroups(graph).map((group) => [group, "endpoint"] as const),
    ...gateways.flatMap(({ groups = [] }) => groups.map((group) => [group, "gateway"] as const)),
  ]);
  for (const { subnets = [], groups = [] } of guests) {
    for (const subnet of subnets) edges.delete(subnet);
    for (const group of groups) groupUses.delete(group);
  }
  for (const place of graph.ofType(SUBNET, GROUP).filter((candidate) => mayBeForSamples(graph, candidate))) {
    edges.delete(place);
    groupUses.delete(place);
  }
  const isAboutGuests =
    hasGuests || vpcs.length > 0 || !graph.resources.some(({ type }) => type.startsWith("aws:eks/"));
  return { isAboutGuests, machines, guests, vpcs, edges, groupUses };
}

export function layoutOf(graph: Graph): Layout {
  return graph.view(analyse);
}

/** The resources of these types that lie in a guests' VPC, each with that VPC. */
export function inGuestVpcs(graph: Graph, ...types: string[]): [resource: Resource, vpc: Resource][] {
  const { vpcs } = layoutOf(graph);
  return graph.ofType(...types).flatMap((resource): [Resource, Resource][] => {
    const vpc = vpcOf(graph, resource);
    return vpc && vpcs.includes(vpc) ? [[resource, vpc]] : [];
  });
}

/** The resources of these types, unless the graph has nothing to do with guests. */
export function nearGuests(graph: Graph, ...types: string[]): Resource[] {
  return layoutOf(graph).isAboutGuests ? graph.ofType(...types) : [];
}
