/** What a guest's packets can reach. Routes and groups must each hold, and a finding shows how far both together lead. */
import { type Graph, type Resource, UNKNOWN } from "../../graph.js";
import { advice, always, exceeds, type Rule, unproven, whenNetworkLimited } from "../../rule.js";
import { inGuestVpcs, isWithin, layoutOf, type Machine, vpcOf } from "./layout.js";
import { type Opening, openingsOf, type Peer, unseenRange } from "./openings.js";
import { isEdgeTable, type Route, routesOut, subnetsUsing } from "./routes.js";
import { EGRESS_ONLY_GATEWAY, INTERNET_ATTACHMENT, INTERNET_GATEWAY, NAT_GATEWAY } from "./types.js";

const LEADS_TO = { internet: "the internet", private: "another network", unknown: "a network that cannot be seen" };

const trail = (...steps: (string | undefined)[]): string => steps.filter(Boolean).join(" → ");
const labelOf = (peer: Peer | undefined): string | undefined => (peer?.kind === "range" ? peer.label : undefined);

function meets({ peer }: Opening, { destinations }: Route): boolean {
  return (
    peer.kind === "range" &&
    destinations.some((destination) => destination.kind === "range" && destination.range.overlaps(peer.range))
  );
}

function guestSubnets(graph: Graph, route: Route): Resource[] {
  return subnetsUsing(graph, route.table).filter((subnet) => !layoutOf(graph).edges.has(subnet));
}

/** The whole way out through this group and route, if some guest can take it. */
function wayOut(graph: Graph, opening: Opening, route: Route): string | undefined {
  const { guests, groupUses } = layoutOf(graph);
  const { group } = opening;
  const subnets = guestSubnets(graph, route);
  if (!group || groupUses.has(group) || !meets(opening, route) || vpcOf(graph, group) !== vpcOf(graph, route.table))
    return undefined;
  const takesIt = (guest: Machine): boolean =>
    guest.groups?.includes(group) === true && subnets.some((subnet) => guest.subnets?.includes(subnet));
  const guest = guests.find(takesIt);
  const subnet = guest?.subnets?.[0] ?? subnets[0];
  const allowed = `${group.name} (${labelOf(opening.peer)}, ${opening.ports})`;
  return (
    subnet &&
    trail(
      guest?.resource.name ?? "a guest",
      allowed,
      subnet.name,
      route.table?.name,
      route.via,
      LEADS_TO[route.leadsTo],
    )
  );
}

function describeRoute(graph: Graph, route: Route): string {
  const whole = openingsOf(graph, "egress")
    .map((opening) => wayOut(graph, opening, route))
    .find(Boolean);
  const [subnet = subnetsUsing(graph, route.table)[0]] = guestSubnets(graph, route);
  const guest = layoutOf(graph).guests.find(({ subnets }) => subnet && subnets?.includes(subnet));
  const steps = [guest?.resource.name, subnet?.name, route.table?.name, labelOf(route.destinations[0]), route.via];
  return whole ?? `${trail(...steps, LEADS_TO[route.leadsTo])}; at most a security group stands in the way`;
}

export const noRouteOut: Rule = {
  id: "ec2-no-route-out",
  axis: "network",
  requirement: "No route table leads to the internet, except that of a subnet which holds a gateway and no guest.",
  fix: "Remove the route, or use N0.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    for (const route of routesOut(graph)) {
      if (route.leadsTo === "internet" && !isEdgeTable(graph, route.table))
        yield exceeds(route.source, route.path, describeRoute(graph, route));
    }
  },
};

export const noPrivateRoutes: Rule = {
  id: "ec2-no-private-routes",
  axis: "network",
  requirement: "No route leads to another private network, by peering, transit, VPN or an appliance.",
  fix: "Remove the route.",
  appliesTo: always,

  *check(graph) {
    for (const route of routesOut(graph).filter(({ leadsTo }) => leadsTo !== "internet")) {
      yield (route.leadsTo === "private" ? exceeds : unproven)(route.source, route.path, describeRoute(graph, route));
    }
  },
};

export const groupEgress: Rule = {
  id: "ec2-group-egress",
  axis: "network",
  requirement:
    "Security groups let traffic out only to their own VPC and its gateway endpoints, apart from the gateway's own group.",
  fix: "Allow only the endpoints' group, the S3 endpoint's prefix list and, at N1, the gateway's group.",
  appliesTo: whenNetworkLimited,

  *check(graph) {
    const { guests, groupUses } = layoutOf(graph);
    for (const opening of openingsOf(graph, "egress")) {
      const { source, path, group, peer, ports } = opening;
      const vpc = vpcOf(graph, group);
      if (group && groupUses.get(group) === "gateway") continue;
      const guest = guests.find(({ groups }) => group && groups?.includes(group))?.resource.name ?? "a guest";
      const isInside = peer.kind !== "range" || isWithin(vpc, peer.range);
      if (peer.kind === "unknown")
        yield unproven(source, path, `${trail(guest, group?.name)} → a destination that cannot be seen`);
      else if (peer.kind === "group" && vpcOf(graph, peer.group) !== vpc) {
        yield exceeds(source, path, `${trail(guest, group?.name, peer.group.name)}, which is in another VPC`);
      } else if (isInside === UNKNOWN) {
        yield unseenRange(graph, opening, trail(guest, group?.name, labelOf(peer)));
      } else if (peer.kind === "range" && !isInside) {
        const whole = routesOut(graph)
          .map((route) => wayOut(graph, opening, route))
          .find(Boolean);
        const part = `${trail(guest, group?.name, peer.label)} (${ports}); only the lack of a route stands in the way`;
        yield exceeds(source, path, whole ?? part);
      }
    }
  },
};

function hasInternetRoute(graph: Graph, vpc: Resource): boolean {
  return routesOut(graph).some(({ leadsTo, table }) => leadsTo === "internet" && (vpcOf(graph, table) ?? vpc) === vpc);
}

export const noInternetGateway: Rule = {
  id: "ec2-no-internet-gateway",
  axis: "network",
  requirement:
    "A guests' VPC has no NAT gateway, and an internet gateway only for the domain gateway of N1. One that no route uses is advice.",
  fix: "Remove it, and use one VPC for each network level.",
  appliesTo: whenNetworkLimited,

  *check(graph, { profile }) {
    const { machines } = layoutOf(graph);
    for (const [resource, vpc] of inGuestVpcs(
      graph,
      INTERNET_GATEWAY,
      INTERNET_ATTACHMENT,
      EGRESS_ONLY_GATEWAY,
      NAT_GATEWAY,
    )) {
      const isForGateway =
        profile.network === "N1" &&
        [INTERNET_GATEWAY, INTERNET_ATTACHMENT].includes(resource.type) &&
        machines.some((machine) => machine.gateway && machine.vpc === vpc);
      if (isForGateway) continue;
      const way = trail(vpc.name, resource.name, "the internet");
      if (resource.type === NAT_GATEWAY || hasInternetRoute(graph, vpc)) {
        yield exceeds(resource, "", `${way}, for whatever is started in the wrong subnet`);
      } else {
        const fix = "Remove it if you can; awsx always makes one.";
        yield advice(resource, "", `${way}, as soon as a route is added; none uses it now`, fix);
      }
    }
  },
};
