/** Lists the parts of VPCs. A paginator writes its token into the request, so each gets one of its own. */
import * as sdk from "@aws-sdk/client-ec2";
import { allItems, type Cloud } from "./cloud.js";

export interface VpcParts {
  subnets: sdk.Subnet[];
  tables: sdk.RouteTable[];
  groups: sdk.SecurityGroup[];
  endpoints: sdk.VpcEndpoint[];
  internetGateways: sdk.InternetGateway[];
  natGateways: sdk.NatGateway[];
}

/** A deleted endpoint or NAT gateway stays listed for a while. */
export function isNotDeleted({ State }: { State?: string }): boolean {
  return State?.toLowerCase() !== "deleted";
}

export function findVpcs({ ec2: client }: Cloud, ...Filters: sdk.Filter[]): Promise<sdk.Vpc[]> {
  return allItems(sdk.paginateDescribeVpcs({ client }, { Filters }), "Vpcs");
}

export function findVolumes({ ec2: client }: Cloud, ...Filters: sdk.Filter[]): Promise<sdk.Volume[]> {
  return allItems(sdk.paginateDescribeVolumes({ client }, { Filters }), "Volumes");
}

export async function findVpcParts(
  { ec2: client }: Cloud,
  filter: sdk.Filter,
  forInternetGateways = filter,
): Promise<VpcParts> {
  const Filters = [filter];
  const [subnets, tables, groups, endpoints, internetGateways, natGateways] = await Promise.all([
    allItems(sdk.paginateDescribeSubnets({ client }, { Filters }), "Subnets"),
    allItems(sdk.paginateDescribeRouteTables({ client }, { Filters }), "RouteTables"),
    allItems(sdk.paginateDescribeSecurityGroups({ client }, { Filters }), "SecurityGroups"),
    allItems(sdk.paginateDescribeVpcEndpoints({ client }, { Filters }), "VpcEndpoints"),
    allItems(sdk.paginateDescribeInternetGateways({ client }, { Filters: [forInternetGateways] }), "InternetGateways"),
    allItems(sdk.paginateDescribeNatGateways({ client }, { Filter: Filters }), "NatGateways"),
  ]);
  return {
    subnets,
    tables,
    groups,
    endpoints: endpoints.filter(isNotDeleted),
    internetGateways,
    natGateways: natGateways.filter(isNotDeleted),
  };
}
