/** The other network rules hold only if the graph has the whole network, and nothing joins that to another. */
import type { Graph, Resource } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven } from "../../rule.js";
import { field, isUnset, items } from "../../values.js";
import { GROUPS, layoutOf, nearGuests, vpcOf } from "./layout.js";
import { isSet, linked, linkedList } from "./links.js";
import { TABLES } from "./routes.js";
import { launchesLatest, templatesOf } from "./scaling-groups.js";
import * as aws from "./types.js";

type Reference = [types: string[], input: string, targets: string[], isOptional?: boolean];

const REFERENCES: Reference[] = [
  [[aws.SUBNET, aws.TABLE, aws.GROUP, aws.DEFAULT_GROUP, aws.ENDPOINT, aws.MAIN_TABLE_ASSOCIATION], "vpcId", [aws.VPC]],
  [[aws.INTERNET_ATTACHMENT, aws.EGRESS_ONLY_GATEWAY, aws.DHCP_ASSOCIATION, aws.DNS_ASSOCIATION], "vpcId", [aws.VPC]],
  [[aws.DEFAULT_TABLE], "defaultRouteTableId", [aws.VPC]],
  [[aws.ROUTE, aws.TABLE_ASSOCIATION, aws.MAIN_TABLE_ASSOCIATION, aws.ENDPOINT_TABLE], "routeTableId", TABLES],
  [[aws.TABLE_ASSOCIATION, aws.ENDPOINT_SUBNET], "subnetId", [aws.SUBNET]],
  [[aws.NAT_GATEWAY], "subnetId", [aws.SUBNET], true],
  [[aws.NAT_GATEWAY, aws.INTERNET_GATEWAY], "vpcId", [aws.VPC], true],
  [[aws.GROUP_RULE, aws.INGRESS_RULE, aws.EGRESS_RULE, aws.ENDPOINT_GROUP], "securityGroupId", GROUPS],
  [[aws.PREFIX_ENTRY], "prefixListId", [aws.PREFIX_LIST]],
  [[aws.ENDPOINT_POLICY, aws.ENDPOINT_TABLE, aws.ENDPOINT_SUBNET, aws.ENDPOINT_GROUP], "vpcEndpointId", [aws.ENDPOINT]],
  [[aws.DHCP_ASSOCIATION], "dhcpOptionsId", [aws.DHCP_OPTIONS]],
  [[aws.DNS_ASSOCIATION, aws.DNS_RULE], "firewallRuleGroupId", [aws.DNS_GROUP]],
  [[aws.DNS_CONFIG], "resourceId", [aws.VPC]],
  [[aws.QUERY_LOG_ASSOCIATION], "resolverQueryLogConfigId", [aws.QUERY_LOG]],
];

const ELSEWHERE = "refers to something that is not in this stack, so what it allows cannot be seen";

/** Everything that gives the same id has the same cause. */
function elsewhere(resource: Resource, input: string): Observation {
  const id = resource.props[input];
  if (typeof id !== "string") return unproven(resource, input, ELSEWHERE);
  const unseen = id.startsWith("vpc-") ? "its routes, endpoints and DNS" : "what it allows";
  return {
    ...unproven(resource, input, `${id} is not in this stack, so ${unseen} cannot be seen`),
    cause: `outside ${id}`,
  };
}

function* judgeScalingGroup(graph: Graph, group: Resource): Generator<Observation> {
  const templates = templatesOf(graph, group);
  if (!templates) return yield unproven(group, "launchTemplate", ELSEWHERE);
  if (!templates.every((template) => launchesLatest(group, template))) {
    const message = "launches another version of the template than the stack shows";
    yield unproven(group, "launchTemplate.version", message, "Give `$Latest`, or the template's `latestVersion`.");
  }
  if (isUnset(group.props.vpcZoneIdentifiers))
    yield unproven(group, "vpcZoneIdentifiers", "with no subnets, it may start instances in the default VPC");
}

export const wholeNetwork: Rule = {
  id: "ec2-whole-network",
  axis: "network",
  requirement: "Every guest's VPC, subnet and groups, and everything that they refer to, are in the stack.",
  fix: "Create the network in the same stack, and refer to its parts by their outputs.",
  appliesTo: always,

  *check(graph) {
    for (const { resource, subnets, groups, vpc } of layoutOf(graph).machines) {
      if (!subnets) yield elsewhere(resource, "subnetId");
      if (!groups) yield unproven(resource, "vpcSecurityGroupIds", ELSEWHERE);
      // A subnet in a VPC from elsewhere is reported below.
      if (subnets?.every((subnet) => vpcOf(graph, subnet)) && groups && !vpc)
        yield unproven(resource, "subnetId", "it is not placed in one VPC of this stack");
    }
    for (const group of graph.ofType(aws.SCALING_GROUP)) yield* judgeScalingGroup(graph, group);
    for (const [types, input, targets, isOptional] of REFERENCES) {
      for (const resource of nearGuests(graph, ...types)) {
        if (isOptional && !isSet(resource.props[input])) continue;
        if (!linked(graph, resource, input, ...targets)) yield elsewhere(resource, input);
      }
    }
    for (const endpoint of nearGuests(graph, aws.ENDPOINT)) {
      const { securityGroupIds } = endpoint.props;
      if (!linkedList(graph, endpoint, "securityGroupIds", securityGroupIds, GROUPS))
        yield unproven(endpoint, "securityGroupIds", ELSEWHERE);
    }
  },
};

/** By the type's module and class. None of these is understood, but each is known to be a way in or out. */
const LINKS: readonly [RegExp, string][] = [
  [/^ec2\/(VpcPeering|PeeringConnection)/, "a peered VPC"],
  [/^(ec2transitgateway|networkmanager)\//, "a transit network"],
  [
    /^(ec2\/(Vpn|CustomerGateway|LocalGateway|CarrierGateway)|ec2clientvpn\/|directconnect\/|vpc\/RouteServer)/,
    "an outside network",
  ],
  [
    /^(ec2\/(NetworkInterface|Secondary|DefaultVpc$|DefaultSubnet|VpcIpv4CidrBlock)|vpc\/SecurityGroupVpc)/,
    "a further interface or network",
  ],
  [
    /^(ec2\/(VpcEndpointService|VpcEndpointConnection)|vpclattice\/|apigateway(v2)?\/VpcLink|(a|e)?lb\/)/,
    "a service that bridges networks",
  ],
  [/^ec2\/(TrafficMirror|SerialConsole|VpcBlockPublicAccessExclusion)/, "a way around the VPC's controls"],
  [/^route53\/(ResolverEndpoint|ResolverRule|Profiles|ZoneAssociation)/, "other name servers"],
];

/** Such as `ec2/VpcPeeringConnection`; empty for another provider's type. */
export function shortType({ type }: Resource): string {
  return type.startsWith("aws:") ? type.slice(4).replace(/\/.*:/, "/") : "";
}

function* extraCards(graph: Graph): Generator<[Resource, string]> {
  for (const { resource } of layoutOf(graph).machines) {
    const { props, type } = resource;
    const inputs = [
      "secondaryNetworkInterfaces",
      "secondaryInterfaces",
      "primaryNetworkInterface",
      "launchTemplate",
      "securityGroups",
      "securityGroupNames",
    ];
    for (const input of [...inputs, ...(type === aws.INSTANCE ? ["networkInterfaces"] : [])]) {
      // Once an instance exists, the provider reports the interface that AWS made for it.
      const isItsOwn = input === "primaryNetworkInterface" && resource.isFromOutputs?.(input);
      if (!isUnset(props[input]) && !isItsOwn) yield [resource, input];
    }
    for (const [path, card] of type === aws.INSTANCE ? [] : items(props.networkInterfaces, "networkInterfaces")) {
      if (isSet(field(card, "networkInterfaceId"))) yield [resource, `${path}.networkInterfaceId`];
    }
  }
}

export const noLinks: Rule = {
  id: "ec2-no-links",
  axis: "network",
  requirement:
    "Nothing joins a guests' network to another: no peering, transit, VPN, load balancer, forwarding resolver or further interface.",
  fix: "Remove it.",
  appliesTo: always,

  *check(graph) {
    if (!layoutOf(graph).isAboutGuests) return;
    for (const resource of graph.resources) {
      const link = LINKS.find(([pattern]) => pattern.test(shortType(resource)));
      if (link) yield exceeds(resource, "", `the guests' VPC → ${resource.name} → ${link[1]}`);
    }
    for (const [resource, path] of extraCards(graph)) {
      yield unproven(
        resource,
        path,
        "attaches the instance in a way that is not followed",
        "Use `subnetId` and `vpcSecurityGroupIds` alone.",
      );
    }
  },
};
