/** The one subnet that has a route to the internet. It holds the NAT gateway at N0 and the domain gateway at N1. */
import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";
import { addressAt } from "../../core/addresses.js";
import { DEFAULT_DISK_GIB, DEFAULT_GATEWAY_TYPE } from "../../core/backends/ec2/instance-types.js";
import { LABELS } from "../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../core/service.js";
import { gatewayUserData } from "./gateway-user-data.js";
import { hardened } from "./instance-spec.js";
import type { Place } from "./scope.js";
import { type Opening, securityGroup } from "./security-groups.js";

export interface Ec2GatewayOptions {
  /** A trusted AMI of Debian 12, Ubuntu 24.04 or later, with the SSM agent. HAProxy is installed at boot unless the image has it. */
  image: pulumi.Input<string>;
  /** A `GuestRole`'s profile, through which the gateway's log is read. */
  instanceProfile: pulumi.Input<string>;
  /** @default "t3.micro" */
  instanceType?: string;
  /** Public name servers. @default ["9.9.9.10", "1.1.1.1"] */
  resolvers?: string[];
}

export interface Site {
  parent: pulumi.Resource;
  name: string;
  place: Place;
  vpcId: pulumi.Input<string>;
  zone: string;
}

const EVERYWHERE = "0.0.0.0/0";
const DEFAULT_RESOLVERS = ["9.9.9.10", "1.1.1.1"];
const WEB_PORTS = { http: 80, https: 443 };

export interface RoutedSubnet {
  subnetId: pulumi.Output<string>;
  routeTableId: pulumi.Output<string>;
  association: pulumi.Resource;
}

export function routedSubnet(
  { parent, name, place, vpcId, zone }: Site,
  part: string,
  cidrBlock: string,
  tags?: Record<string, string>,
): RoutedSubnet {
  const subnetName = `${name}/${part}-subnet`;
  const tableName = `${name}/${part}-routes`;
  const subnet = new aws.ec2.Subnet(
    subnetName,
    { vpcId, cidrBlock, availabilityZone: zone, mapPublicIpOnLaunch: false, tags: place.tags(subnetName, tags) },
    { parent },
  );
  const table = new aws.ec2.RouteTable(tableName, { vpcId, tags: place.tags(tableName) }, { parent });
  const ids = { subnetId: subnet.id, routeTableId: table.id };
  return { ...ids, association: new aws.ec2.RouteTableAssociation(`${name}/${part}-routing`, ids, { parent }) };
}

function edgeSubnet(site: Site, range: string): { subnetId: pulumi.Output<string>; ready: pulumi.Resource[] } {
  const { parent, name, place, vpcId } = site;
  const { subnetId, routeTableId, association } = routedSubnet(site, "edge", range);
  const internet = new aws.ec2.InternetGateway(
    `${name}/internet`,
    { vpcId, tags: place.tags(`${name}/internet`) },
    { parent },
  );
  const route = new aws.ec2.Route(
    `${name}/edge-to-internet`,
    { routeTableId, destinationCidrBlock: EVERYWHERE, gatewayId: internet.id },
    { parent },
  );
  return { subnetId, ready: [association, route] };
}

/** Returns what guests' groups must open. Private ranges lead nowhere beyond an internet gateway. */
export function natEdge(site: Site, range: string, guestRouteTableId: pulumi.Input<string>): Opening[] {
  const { parent, name, place } = site;
  const { subnetId, ready } = edgeSubnet(site, range);
  const address = new aws.ec2.Eip(
    `${name}/nat-address`,
    { domain: "vpc", tags: place.tags(`${name}/nat-address`) },
    { parent },
  );
  const nat = new aws.ec2.NatGateway(
    `${name}/nat`,
    { subnetId, allocationId: address.id, tags: place.tags(`${name}/nat`) },
    { parent, dependsOn: ready },
  );
  new aws.ec2.Route(
    `${name}/guests-to-nat`,
    { routeTableId: guestRouteTableId, destinationCidrBlock: EVERYWHERE, natGatewayId: nat.id },
    { parent },
  );
  return [{ name: "internet", range: EVERYWHERE }];
}

/** AWS keeps the first four addresses of a subnet. */
export const gatewayAddress = (range: string): string => addressAt(range, 10);

interface GatewayPlan extends Ec2GatewayOptions {
  range: string;
  guestRange: string;
  allow: string[];
  /** The endpoints that the gateway's SSM agent needs. */
  dependsOn: pulumi.Resource[];
}

/** Returns what guests' groups must open. */
export function gatewayEdge(site: Site, plan: GatewayPlan): Opening[] {
  const { parent, name, place, vpcId } = site;
  const { resolvers = DEFAULT_RESOLVERS } = plan;
  const { subnetId, ready } = edgeSubnet(site, plan.range);
  const web = (peer: Partial<Opening>, prefix = ""): Opening[] =>
    Object.entries(WEB_PORTS).map(([scheme, port]) => ({ ...peer, name: prefix + scheme, port }));
  const dns = resolvers.flatMap((address) =>
    ["tcp", "udp"].map((protocol) => ({ name: `${address}-${protocol}`, protocol, port: 53, range: `${address}/32` })),
  );
  const group = securityGroup(parent, `${name}/gateway-group`, place, {
    vpcId,
    ingress: web({ range: plan.guestRange }),
    egress: [...web({ range: EVERYWHERE }), ...dns],
  });
  const tags = place.tags(`${name}/${GATEWAY_SERVICE}`, { [LABELS.service]: GATEWAY_SERVICE });
  const privateIp = gatewayAddress(plan.range);
  new aws.ec2.Instance(
    `${name}/${GATEWAY_SERVICE}`,
    {
      ...hardened(plan.instanceType ?? DEFAULT_GATEWAY_TYPE, DEFAULT_DISK_GIB, tags),
      ...gatewayUserData(privateIp, plan.allow, resolvers),
      userDataReplaceOnChange: true,
      ami: plan.image,
      iamInstanceProfile: plan.instanceProfile,
      subnetId,
      privateIp,
      associatePublicIpAddress: true,
      vpcSecurityGroupIds: [group.id],
    },
    // Its replacement needs the same address.
    { parent, dependsOn: [...ready, ...group.rules, ...plan.dependsOn], deleteBeforeReplace: true },
  );
  return web({ groupId: group.id }, "gateway-");
}
