import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { isIpv4Range, prefixLength, subnetAt } from "../../core/addresses.js";
import { type Grant, grantedBuckets } from "../../core/backends/ec2/grants.js";
import { bucketName, SAMPLES, USE_TAG } from "../../core/backends/ec2/names.js";
import { internalDomain } from "../../core/backends/ec2/partitions.js";
import { parseDomainPattern } from "../../core/domains.js";
import { InputError } from "../../core/errors.js";
import { parseProfile } from "../../core/profile.js";
import { dnsFirewall } from "./dns-firewall.js";
import {
  type Ec2GatewayOptions,
  gatewayAddress,
  gatewayEdge,
  natEdge,
  type RoutedSubnet,
  routedSubnet,
  type Site,
} from "./edge.js";
import { networkLogs } from "./network-logs.js";
import { agentServices, endpointPolicy } from "./policies.js";
import { type AwsScope, Place } from "./scope.js";
import { type Opening, securityGroup } from "./security-groups.js";

export interface SealedVpcArgs {
  scope: AwsScope;
  /** Only its network level matters here. @example "T0.H3.N2" */
  profile: string;
  /** N1: names, and `*.name` and `**.name` patterns. */
  allow?: string[];
  /** Required at N1. */
  gateway?: Ec2GatewayOptions;
  /** From /16 to /24. Guests get the first half. @default "10.213.0.0/16" */
  addressRange?: string;
  /** @default the region's `a` */
  zone?: string;
  /** What the endpoints and DNS let through beyond the agent's needs. Give the `GuestRole` the same. */
  grants?: Grant[];
  /** For SSM agents before 3.3.40. @default false */
  ec2messages?: boolean;
}

function endpoints(
  site: Site,
  args: SealedVpcArgs,
  range: string,
  guests: RoutedSubnet,
): { openings: Opening[]; resources: pulumi.Resource[] } {
  const { parent, name, place, vpcId } = site;
  const { grants = [] } = args;
  const group = securityGroup(parent, `${name}/endpoint-group`, place, {
    vpcId,
    ingress: [{ name: "vpc", port: 443, range }],
  });
  const endpoint = (service: string, rest: Partial<aws.ec2.VpcEndpointArgs>): aws.ec2.VpcEndpoint =>
    new aws.ec2.VpcEndpoint(
      `${name}/${service}-endpoint`,
      {
        vpcId,
        serviceName: `com.amazonaws.${place.region}.${service}`,
        tags: place.tags(`${name}/${service}-endpoint`),
        ...rest,
      },
      { parent },
    );
  const agent = agentServices(args.ec2messages).map((service) =>
    endpoint(service, {
      vpcEndpointType: "Interface",
      privateDnsEnabled: true,
      subnetIds: [guests.subnetId],
      securityGroupIds: [group.id],
      policy: endpointPolicy(place, service, grants),
    }),
  );
  const s3 = endpoint("s3", {
    vpcEndpointType: "Gateway",
    routeTableIds: [guests.routeTableId],
    // All of the region's S3 traffic takes this route, and at N0 that includes other people's public buckets.
    policy: parseProfile(args.profile).network === "N0" ? undefined : endpointPolicy(place, "s3", grants),
  });
  return {
    openings: [
      { name: "ssm", port: 443, groupId: group.id },
      { name: "s3", port: 443, prefixListId: s3.prefixListId },
    ],
    resources: [...agent, s3, ...group.rules],
  };
}

function awsNames(place: Place, { grants = [], ec2messages }: SealedVpcArgs): string[] {
  const buckets = [bucketName(place.run, place.accountId), ...grantedBuckets(grants)];
  const hosts = [...agentServices(ec2messages), "s3", ...buckets.map((bucket) => `${bucket}.s3`)];
  return hosts.map((host) => `${host}.${place.region}.${place.dnsSuffix}`);
}

/** A VPC whose guests reach SSM and the run's bucket, and beyond that only what the network level allows. */
export class SealedVpc extends pulumi.ComponentResource {
  readonly vpcId: pulumi.Output<string>;
  readonly subnetId: pulumi.Output<string>;
  /** For instances that a harness starts. It lets nothing in, so they cannot reach one another. */
  readonly securityGroupId: pulumi.Output<string>;
  private readonly egress: Opening[];

  constructor(name: string, args: SealedVpcArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:SealedVpc", name, {}, opts);
    const place = new Place(args.scope);
    const { network } = parseProfile(args.profile);
    const { addressRange = "10.213.0.0/16", gateway } = args;
    const allow = (args.allow ?? []).map(parseDomainPattern);
    const prefix = prefixLength(addressRange);
    if (!isIpv4Range(addressRange) || prefix < 16 || prefix > 24) {
      throw new InputError({
        message: `${name} cannot use the range ${addressRange}`,
        fix: "Give an IPv4 range from /16 to /24.",
      });
    }
    if (network === "N1" ? !gateway : gateway || allow.length > 0) {
      throw new InputError({
        message: `${name} is ${network}`,
        fix: "Give `gateway` and `allow` at N1, and only there.",
      });
    }
    const cidrBlock = subnetAt(addressRange, prefix, 0);
    const guestRange = subnetAt(cidrBlock, prefix + 1, 0);
    const edgeRange = subnetAt(subnetAt(cidrBlock, prefix + 1, 1), 28, 0);

    const { id: vpcId } = new aws.ec2.Vpc(
      `${name}/vpc`,
      { cidrBlock, enableDnsSupport: true, enableDnsHostnames: true, tags: place.tags(`${name}/vpc`) },
      { parent: this },
    );
    const site: Site = { parent: this, name, place, vpcId, zone: args.zone ?? `${place.region}a` };
    // Adopting the default group removes its rules.
    new aws.ec2.DefaultSecurityGroup(
      `${name}/default-group`,
      { vpcId, tags: place.tags(`${name}/default-group`) },
      { parent: this },
    );
    const guests = routedSubnet(site, "guest", guestRange, { [USE_TAG]: SAMPLES });
    const doors = endpoints(site, args, cidrBlock, guests);
    networkLogs(this, name, place, vpcId);

    this.egress = doors.openings;
    if (network === "N0") this.egress = natEdge(site, edgeRange, guests.routeTableId);
    else {
      const to = `ip-${gatewayAddress(edgeRange).replaceAll(".", "-")}.${internalDomain(place.region)}`;
      dnsFirewall(this, name, place, {
        vpcId,
        resolved: awsNames(place, args),
        redirect: gateway && { names: allow, to },
      });
    }
    if (gateway) {
      this.egress = [
        ...this.egress,
        ...gatewayEdge(site, { ...gateway, range: edgeRange, guestRange, allow, dependsOn: doors.resources }),
      ];
    }

    this.vpcId = vpcId;
    this.subnetId = guests.subnetId;
    const samples = { vpcId, egress: this.egress, tags: { [USE_TAG]: SAMPLES } };
    this.securityGroupId = securityGroup(this, `${name}/sample-group`, place, samples).id;
    this.registerOutputs({ vpcId, subnetId: this.subnetId, securityGroupId: this.securityGroupId });
  }

  /** A group for the VMs of one sandbox, which reach one another and what any guest reaches. */
  sharedGroup(
    parent: pulumi.Resource,
    name: string,
    scope: AwsScope,
  ): { id: pulumi.Output<string>; rules: pulumi.Resource[] } {
    return securityGroup(parent, name, new Place(scope), { vpcId: this.vpcId, egress: this.egress, isShared: true });
  }
}
