import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { field, flag, isUnset, items } from "../../values.js";
import { inGuestVpcs, layoutOf, nearGuests } from "./layout.js";
import { isSet, linked } from "./links.js";
import { EIP, EIP_ASSOCIATION, INSTANCE, IPV6_ASSOCIATION, LAUNCH_TEMPLATE, SUBNET, VPC } from "./types.js";

export const IPV6_INPUTS = {
  vpc: [
    "assignGeneratedIpv6CidrBlock",
    "ipv6CidrBlock",
    "ipv6CidrBlockNetworkBorderGroup",
    "ipv6IpamPoolId",
    "ipv6NetmaskLength",
  ],
  subnet: [
    "assignIpv6AddressOnCreation",
    "enableDns64",
    "ipv6CidrBlock",
    "ipv6IpamPoolId",
    "ipv6Native",
    "ipv6NetmaskLength",
  ],
  card: ["enablePrimaryIpv6", "ipv6AddressCount", "ipv6Addresses", "ipv6PrefixCount", "ipv6Prefixes", "primaryIpv6"],
};

/** Each of these inputs that is on. Launch templates write their switches as text. */
function* switchedOn(
  resource: Resource,
  prefix: string,
  holder: unknown,
  inputs: string[],
  message: string,
): Generator<Observation> {
  for (const input of inputs) {
    const value = field(holder, input);
    if (value === UNKNOWN) yield unproven(resource, prefix + input);
    else if (!isUnset(value) && value !== "false") yield exceeds(resource, prefix + input, message);
  }
}

/** Where a machine's network interfaces are described, each with the start of its path. */
function cardsOf({ type, props }: Resource): [prefix: string, card: unknown][] {
  if (type !== LAUNCH_TEMPLATE) return [["", props]];
  return items(props.networkInterfaces, "networkInterfaces").map(([path, card]) => [`${path}.`, card]);
}

function isGateway(graph: Graph, instance: Resource | undefined): boolean {
  return layoutOf(graph).machines.some(({ resource, gateway }) => gateway && resource === instance);
}

export const noPublicAddress: Rule = {
  id: "ec2-no-public-address",
  axis: "network",
  requirement: "No guest has a public address, and no subnet that a guest could start in hands them out.",
  fix: "Remove the address; at N0 guests go out through NAT.",
  appliesTo: always,

  *check(graph) {
    const { guests, edges } = layoutOf(graph);
    for (const { resource } of guests) {
      for (const [prefix, card] of cardsOf(resource)) {
        yield* switchedOn(
          resource,
          prefix,
          card,
          ["associatePublicIpAddress", "associateCarrierIpAddress"],
          "the guest has a public address",
        );
      }
    }
    for (const [subnet] of inGuestVpcs(graph, SUBNET).filter(([candidate]) => !edges.has(candidate))) {
      yield* switchedOn(
        subnet,
        "",
        subnet.props,
        ["mapPublicIpOnLaunch"],
        "a guest that starts here gets a public address",
      );
    }
    for (const address of nearGuests(graph, EIP, EIP_ASSOCIATION)) {
      for (const input of ["instance", "instanceId", "networkInterface", "networkInterfaceId"]) {
        if (!isSet(address.props[input]) || isGateway(graph, linked(graph, address, input, INSTANCE))) continue;
        yield exceeds(address, input, "gives a guest a public address");
      }
    }
  },
};

export const noIpv6: Rule = {
  id: "ec2-no-ipv6",
  axis: "network",
  requirement: "A guests' VPC, its subnets and its instances have no IPv6 addresses, each of which is a public one.",
  fix: "Remove the IPv6 setting.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    const message = "turns IPv6 on";
    for (const [vpc] of inGuestVpcs(graph, VPC)) yield* switchedOn(vpc, "", vpc.props, IPV6_INPUTS.vpc, message);
    for (const [subnet] of inGuestVpcs(graph, SUBNET))
      yield* switchedOn(subnet, "", subnet.props, IPV6_INPUTS.subnet, message);
    for (const association of nearGuests(graph, IPV6_ASSOCIATION)) yield exceeds(association, "", message);
    for (const { resource } of layoutOf(graph).machines) {
      for (const [prefix, card] of cardsOf(resource))
        yield* switchedOn(resource, prefix, card, IPV6_INPUTS.card, message);
    }
  },
};

export const noForwarding: Rule = {
  id: "ec2-no-forwarding",
  axis: "network",
  requirement: "An instance sends and receives only under its own address.",
  fix: "Remove `sourceDestCheck`.",
  appliesTo: always,

  *check(graph) {
    for (const { resource } of layoutOf(graph).machines) {
      const checks = flag(resource.props.sourceDestCheck);
      if (checks === UNKNOWN) yield unproven(resource, "sourceDestCheck");
      else if (checks === false)
        yield exceeds(resource, "sourceDestCheck", "the instance can forge addresses and act as a router");
    }
  },
};
