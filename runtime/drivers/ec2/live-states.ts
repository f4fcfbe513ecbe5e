/** A run's boundary as AWS reports it now, under Pulumi's types and input names, so that the same rules can judge it. */
import {
  type Instance,
  type IpPermission,
  paginateDescribePrefixLists,
  type Route,
  type RouteTable,
  type SecurityGroup,
  type Tag,
  type VpcEndpoint,
} from "@aws-sdk/client-ec2";
import { IAM } from "@aws-sdk/client-iam";
import { paginateListFirewallDomains } from "@aws-sdk/client-route53resolver";
import { bucketName, roleName } from "../../../core/backends/ec2/names.js";
import * as aws from "../../../policy-packs/rules/ec2/types.js";
import type { ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { allItems, type Cloud, ifMissing } from "./cloud.js";
import { asTags, filter, isGateway, ofRun, placeOf, tagsOf } from "./inventory.js";
import { firewallAssociations, resolverOf, rulesOf } from "./resolver.js";
import { findVolumes, findVpcParts, findVpcs } from "./vpc-parts.js";

function state(
  type: string,
  id: string | undefined,
  inputs: Record<string, unknown>,
  named: { Tags?: Tag[] } = {},
): ResourceState {
  return {
    urn: `urn:pulumi:live::${id}::${type}::${tagsOf(named).Name ?? id}`,
    type,
    custom: true,
    id,
    inputs: { ...inputs, tags: named.Tags && tagsOf(named) },
  };
}

function ruleOf({
  IpProtocol,
  FromPort,
  ToPort,
  IpRanges,
  Ipv6Ranges,
  PrefixListIds,
  UserIdGroupPairs,
}: IpPermission): object {
  return {
    protocol: IpProtocol,
    fromPort: FromPort,
    toPort: ToPort,
    cidrBlocks: IpRanges?.map(({ CidrIp }) => CidrIp),
    ipv6CidrBlocks: Ipv6Ranges?.map(({ CidrIpv6 }) => CidrIpv6),
    prefixListIds: PrefixListIds?.map(({ PrefixListId }) => PrefixListId),
    securityGroups: UserIdGroupPairs?.map(({ GroupId }) => GroupId),
  };
}

/** Targets keep their names, so that one of a new kind is an unknown input. */
function routeOf({
  DestinationCidrBlock,
  DestinationIpv6CidrBlock,
  EgressOnlyInternetGatewayId,
  Origin,
  State,
  InstanceOwnerId,
  ...rest
}: Route): object {
  const targets = Object.entries(rest).map(([key, value]) => [key.charAt(0).toLowerCase() + key.slice(1), value]);
  return {
    cidrBlock: DestinationCidrBlock,
    ipv6CidrBlock: DestinationIpv6CidrBlock,
    egressOnlyGatewayId: EgressOnlyInternetGatewayId,
    ...Object.fromEntries(targets),
  };
}

function tableStates(vpcId: string, table: RouteTable): ResourceState[] {
  const { RouteTableId: routeTableId, Routes, PropagatingVgws: propagatingVgws, Associations = [] } = table;
  const associations = Associations.map(({ RouteTableAssociationId: id, Main, SubnetId: subnetId }) =>
    Main
      ? state(aws.MAIN_TABLE_ASSOCIATION, id, { routeTableId, vpcId })
      : state(aws.TABLE_ASSOCIATION, id, { routeTableId, subnetId }),
  );
  return [
    state(aws.TABLE, routeTableId, { vpcId, routes: Routes?.map(routeOf), propagatingVgws }, table),
    ...associations,
  ];
}

function groupState(vpcId: string, group: SecurityGroup): ResourceState {
  const inputs = { vpcId, ingress: group.IpPermissions?.map(ruleOf), egress: group.IpPermissionsEgress?.map(ruleOf) };
  return state(group.GroupName === "default" ? aws.DEFAULT_GROUP : aws.GROUP, group.GroupId, inputs, group);
}

/** Groups and routes name a gateway endpoint by its service's prefix list. */
async function endpointStates(
  { ec2: client }: Cloud,
  vpcId: string,
  endpoints: VpcEndpoint[],
): Promise<ResourceState[]> {
  if (endpoints.length === 0) return [];
  const Filters = [filter("prefix-list-name", ...endpoints.map(({ ServiceName = "" }) => ServiceName))];
  const lists = await allItems(paginateDescribePrefixLists({ client }, { Filters }), "PrefixLists");
  return endpoints.map((endpoint) => {
    const inputs = {
      vpcId,
      serviceName: endpoint.ServiceName,
      vpcEndpointType: endpoint.VpcEndpointType,
      policy: endpoint.PolicyDocument,
      securityGroupIds: endpoint.Groups?.map(({ GroupId }) => GroupId),
    };
    const prefixListId = lists.find(({ PrefixListName }) => PrefixListName === endpoint.ServiceName)?.PrefixListId;
    return { ...state(aws.ENDPOINT, endpoint.VpcEndpointId, inputs, endpoint), outputs: { prefixListId } };
  });
}

async function vpcStates(cloud: Cloud, vpcId: string): Promise<ResourceState[]> {
  const parts = await findVpcParts(cloud, filter("vpc-id", vpcId), filter("attachment.vpc-id", vpcId));
  return [
    ...parts.subnets.map((subnet) =>
      state(aws.SUBNET, subnet.SubnetId, { vpcId, mapPublicIpOnLaunch: subnet.MapPublicIpOnLaunch }, subnet),
    ),
    ...parts.tables.flatMap((table) => tableStates(vpcId, table)),
    ...parts.groups.map((group) => groupState(vpcId, group)),
    ...(await endpointStates(cloud, vpcId, parts.endpoints)),
    ...parts.internetGateways.map((gateway) =>
      state(aws.INTERNET_GATEWAY, gateway.InternetGatewayId, { vpcId }, gateway),
    ),
    ...parts.natGateways.map((nat) =>
      state(aws.NAT_GATEWAY, nat.NatGatewayId, { subnetId: nat.SubnetId, connectivityType: nat.ConnectivityType }, nat),
    ),
  ];
}

async function dnsStates(cloud: Cloud, vpcId: string): Promise<ResourceState[]> {
  const resolver = resolverOf(cloud);
  const { FirewallConfig } = await resolver.getFirewallConfig({ ResourceId: vpcId });
  const states = [
    state(aws.DNS_CONFIG, "dns-fail-closed", { resourceId: vpcId, firewallFailOpen: FirewallConfig?.FirewallFailOpen }),
  ];
  const associations = await firewallAssociations(resolver, { VpcId: vpcId });
  for (const { Id, FirewallRuleGroupId: firewallRuleGroupId, Priority } of associations) {
    states.push(
      state(aws.DNS_ASSOCIATION, Id, { vpcId, firewallRuleGroupId, priority: Priority }),
      state(aws.DNS_GROUP, firewallRuleGroupId, {}),
    );
    for (const rule of await rulesOf(resolver, firewallRuleGroupId)) {
      const { FirewallDomainListId } = rule;
      states.push(
        state(aws.DNS_RULE, `dns-${rule.Name}`, {
          action: rule.Action,
          priority: rule.Priority,
          qType: rule.Qtype,
          blockResponse: rule.BlockResponse,
          blockOverrideDomain: rule.BlockOverrideDomain,
          firewallRuleGroupId,
          firewallDomainListId: FirewallDomainListId,
        }),
      );
      if (FirewallDomainListId === undefined || states.some(({ id }) => id === FirewallDomainListId)) continue;
      // AWS does not show the lists that it manages, which the rules then take as unknown.
      const pages = paginateListFirewallDomains({ client: resolver }, { FirewallDomainListId });
      const domains = await allItems(pages, "Domains").catch(() => undefined);
      if (domains) states.push(state(aws.DNS_LIST, FirewallDomainListId, { domains }));
    }
  }
  return states;
}

async function authorityStates(cloud: Cloud, run: string): Promise<ResourceState[]> {
  const iam = cloud.client(IAM);
  const bucket = bucketName(run, cloud.settings.accountId);
  const { InstanceProfile } = await iam.getInstanceProfile({ InstanceProfileName: roleName(run, "guest") });
  const { RoleName, AssumeRolePolicyDocument = "" } = InstanceProfile?.Roles?.[0] ?? {};
  const [inline, attached, policy, block] = await Promise.all([
    iam.listRolePolicies({ RoleName, MaxItems: 1000 }),
    iam.listAttachedRolePolicies({ RoleName }),
    cloud.s3.getBucketPolicy({ Bucket: bucket }).catch(ifMissing),
    cloud.s3.getPublicAccessBlock({ Bucket: bucket }).catch(ifMissing),
  ]);
  const documents = await Promise.all(
    (inline.PolicyNames ?? []).map((PolicyName) => iam.getRolePolicy({ RoleName, PolicyName })),
  );
  const blocks = Object.entries(block?.PublicAccessBlockConfiguration ?? {}).map(([key, value]) => [
    key.charAt(0).toLowerCase() + key.slice(1),
    value,
  ]);
  return [
    state(aws.PROFILE, InstanceProfile?.Arn, { role: RoleName }),
    state(aws.ROLE, RoleName, {
      name: RoleName,
      assumeRolePolicy: decodeURIComponent(AssumeRolePolicyDocument),
      inlinePolicies: documents.map(({ PolicyDocument = "" }) => ({ policy: decodeURIComponent(PolicyDocument) })),
      managedPolicyArns: attached.AttachedPolicies?.map(({ PolicyArn }) => PolicyArn),
    }),
    state(`${aws.BUCKETS[0]}`, bucket, { bucket, policy: policy?.Policy }),
    state(aws.BUCKET_BLOCK, "bucket-private", { bucket, ...Object.fromEntries(blocks) }),
  ];
}

/** Everything but the instances. */
export async function boundaryStates(cloud: Cloud, run: string): Promise<ResourceState[]> {
  const vpcs = await findVpcs(cloud, ofRun(run));
  const parts = await Promise.all([
    authorityStates(cloud, run),
    ...vpcs.flatMap(({ VpcId = "" }) => [vpcStates(cloud, VpcId), dnsStates(cloud, VpcId)]),
  ]);
  const own = vpcs.map((vpc) =>
    state(
      aws.VPC,
      vpc.VpcId,
      { cidrBlock: vpc.CidrBlock, ipv6CidrBlock: vpc.Ipv6CidrBlockAssociationSet?.[0]?.Ipv6CidrBlock },
      vpc,
    ),
  );
  return [...own, ...parts.flat()];
}

export function instanceName(instance: Instance): string {
  const { sandbox, service } = placeOf(instance);
  return `${sandbox}/${service}`;
}

/** As far as the listing of instances tells. */
export function instanceState(instance: Instance, more: Record<string, unknown> = {}): ResourceState {
  const { NetworkInterfaces: cards = [], MetadataOptions: options } = instance;
  const groups = [...(instance.SecurityGroups ?? []), ...cards.flatMap(({ Groups = [] }) => Groups)];
  const inputs = {
    instanceType: instance.InstanceType,
    subnetId: instance.SubnetId,
    vpcSecurityGroupIds: [...new Set(groups.map(({ GroupId }) => GroupId))],
    networkInterfaces: cards.length > 1 ? cards.slice(1) : undefined,
    associatePublicIpAddress: Boolean(instance.PublicIpAddress),
    ipv6Addresses: cards.flatMap(({ Ipv6Addresses = [] }) => Ipv6Addresses),
    sourceDestCheck: instance.SourceDestCheck,
    iamInstanceProfile: instance.IamInstanceProfile?.Arn,
    keyName: instance.KeyName,
    metadataOptions: {
      httpEndpoint: options?.HttpEndpoint,
      httpTokens: options?.HttpTokens,
      instanceMetadataTags: options?.InstanceMetadataTags,
      httpPutResponseHopLimit: options?.HttpPutResponseHopLimit,
    },
    ...more,
  };
  return state(aws.INSTANCE, instance.InstanceId, inputs, {
    Tags: asTags({ ...tagsOf(instance), Name: instanceName(instance) }),
  });
}

/** With its disks, and a gateway's user data. */
export async function wholeInstanceState(cloud: Cloud, instance: Instance): Promise<ResourceState> {
  const { InstanceId = "" } = instance;
  const volumes = await findVolumes(cloud, filter("attachment.instance-id", InstanceId));
  const [rootBlockDevice, ...ebsBlockDevices] = volumes.map(({ Encrypted }) => ({ encrypted: Encrypted }));
  const attribute = isGateway(instance)
    ? await cloud.ec2.describeInstanceAttribute({ InstanceId, Attribute: "userData" })
    : undefined;
  return instanceState(instance, { rootBlockDevice, ebsBlockDevices, userDataBase64: attribute?.UserData?.Value });
}
