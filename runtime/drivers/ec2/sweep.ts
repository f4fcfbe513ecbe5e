/** Removes a run without its state: by tag in EC2, and elsewhere by the names that follow from its id. */
import { CloudWatchLogs } from "@aws-sdk/client-cloudwatch-logs";
import {
  type InternetGateway,
  paginateDescribeFlowLogs,
  type RouteTable,
  type SecurityGroup,
  type Tag,
} from "@aws-sdk/client-ec2";
import { IAM } from "@aws-sdk/client-iam";
import * as dns from "@aws-sdk/client-route53resolver";
import { Scheduler } from "@aws-sdk/client-scheduler";
import { logGroupName, ROLE_PURPOSES, roleName, stemOf } from "../../../core/backends/ec2/names.js";
import { LABELS } from "../../../core/ownership.js";
import { eventually } from "../../system/poll.js";
import { Bucket } from "./bucket.js";
import { allItems, type Cloud, chunks, ifMissing, unless } from "./cloud.js";
import { findInstances, idsOf, ofRun, tagsOf } from "./inventory.js";
import { firewallAssociations, isStaying, resolverOf, rulesOf } from "./resolver.js";
import { findVolumes, findVpcParts, findVpcs, isNotDeleted } from "./vpc-parts.js";

/** One thing that is left, and how to remove it. */
type Leftover = [id: string | undefined, remove: () => Promise<unknown>];

/** AWS frees what a deleted resource held only minutes later. */
const IN_USE = /DependencyViolation|InUse|ConflictException|InvalidRequestException|DeleteConflict|BucketNotEmpty/;

export async function terminate(cloud: Cloud, run: string, ids: string[]): Promise<void> {
  for (const InstanceIds of chunks(ids, 100)) await cloud.ec2.terminateInstances({ InstanceIds });
  await eventually({ what: "the instances to terminate", seconds: 900 }, async () => {
    const left = idsOf(await findInstances(cloud, ofRun(run)));
    return ids.every((id) => !left.includes(id)) || undefined;
  });
}

async function removeRuleGroup(resolver: dns.Route53Resolver, FirewallRuleGroupId: string | undefined): Promise<void> {
  for (const { Id } of await firewallAssociations(resolver, { FirewallRuleGroupId }))
    await resolver.disassociateFirewallRuleGroup({ FirewallRuleGroupAssociationId: Id }).catch(ifMissing);
  for (const { FirewallDomainListId, Qtype } of await rulesOf(resolver, FirewallRuleGroupId))
    await resolver.deleteFirewallRule({ FirewallRuleGroupId, FirewallDomainListId, Qtype });
  await resolver.deleteFirewallRuleGroup({ FirewallRuleGroupId });
}

async function removeQueryLog(
  client: dns.Route53Resolver,
  ResolverQueryLogConfigId: string | undefined,
): Promise<void> {
  const pages = dns.paginateListResolverQueryLogConfigAssociations({ client }, {});
  const uses = (await allItems(pages, "ResolverQueryLogConfigAssociations")).filter(
    (use) => use.ResolverQueryLogConfigId === ResolverQueryLogConfigId && isStaying(use),
  );
  for (const { ResourceId } of uses)
    await client.disassociateResolverQueryLogConfig({ ResolverQueryLogConfigId, ResourceId }).catch(ifMissing);
  await client.deleteResolverQueryLogConfig({ ResolverQueryLogConfigId });
}

async function resolverParts(cloud: Cloud, run: string): Promise<Leftover[]> {
  const client = resolverOf(cloud);
  const names = ["rules", "allow", "gateway", "block", "queries"].map((part) => `${stemOf(run)}-${part}`);
  const ownIds = (all: { Id?: string; Name?: string }[]): (string | undefined)[] =>
    all.filter(({ Name = "" }) => names.includes(Name)).map(({ Id }) => Id);
  const [groups, lists, logs] = await Promise.all([
    allItems(dns.paginateListFirewallRuleGroups({ client }, {}), "FirewallRuleGroups"),
    allItems(dns.paginateListFirewallDomainLists({ client }, {}), "FirewallDomainLists"),
    allItems(dns.paginateListResolverQueryLogConfigs({ client }, {}), "ResolverQueryLogConfigs"),
  ]);
  return [
    ...ownIds(groups).map((id): Leftover => [id, () => removeRuleGroup(client, id)]),
    ...ownIds(lists).map((id): Leftover => [id, () => client.deleteFirewallDomainList({ FirewallDomainListId: id })]),
    ...ownIds(logs).map((id): Leftover => [id, () => removeQueryLog(client, id)]),
  ];
}

async function namedParts(cloud: Cloud, run: string): Promise<Leftover[]> {
  const iam = cloud.client(IAM);
  const scheduler = cloud.client(Scheduler);
  const logs = cloud.client(CloudWatchLogs);
  const bucket = new Bucket(cloud, run);
  const reaper = { Name: roleName(run, "reaper") };
  const profile = { InstanceProfileName: roleName(run, "guest") };
  const owned = { Bucket: bucket.name, ExpectedBucketOwner: cloud.settings.accountId };
  const part = async (id: string, lookUp: Promise<unknown>, remove: () => Promise<unknown>): Promise<Leftover[]> =>
    (await lookUp.catch(ifMissing)) ? [[id, remove]] : [];
  const removeProfile = async (): Promise<unknown> => {
    for (const { RoleName } of (await iam.getInstanceProfile(profile)).InstanceProfile?.Roles ?? [])
      await iam.removeRoleFromInstanceProfile({ ...profile, RoleName });
    return iam.deleteInstanceProfile(profile);
  };
  const removeRole = async (RoleName: string): Promise<unknown> => {
    for (const PolicyName of (await iam.listRolePolicies({ RoleName })).PolicyNames ?? [])
      await iam.deleteRolePolicy({ RoleName, PolicyName });
    for (const { PolicyArn } of (await iam.listAttachedRolePolicies({ RoleName })).AttachedPolicies ?? [])
      await iam.detachRolePolicy({ RoleName, PolicyArn });
    return iam.deleteRole({ RoleName });
  };
  const found = await Promise.all([
    part(`schedule ${reaper.Name}`, scheduler.getSchedule(reaper), () => scheduler.deleteSchedule(reaper)),
    part(`document ${reaper.Name}`, cloud.ssm.describeDocument(reaper), () => cloud.ssm.deleteDocument(reaper)),
    part(`bucket ${bucket.name}`, cloud.s3.headBucket(owned), () =>
      bucket.empty().then(() => cloud.s3.deleteBucket(owned)),
    ),
    part(`profile ${profile.InstanceProfileName}`, iam.getInstanceProfile(profile), removeProfile),
    ...ROLE_PURPOSES.map((purpose) => roleName(run, purpose)).map((RoleName) => {
      const lookUp = iam.getRole({ RoleName }).then(({ Role = {} }) => tagsOf(Role)[LABELS.run] === run);
      return part(`role ${RoleName}`, lookUp, () => removeRole(RoleName));
    }),
    ...[logGroupName(run, "flows"), logGroupName(run, "queries")].map((name) => {
      const lookUp = logs
        .describeLogGroups({ logGroupNamePrefix: name })
        .then(({ logGroups }) => logGroups?.some((group) => group.logGroupName === name));
      return part(name, lookUp, () => logs.deleteLogGroup({ logGroupName: name }));
    }),
  ]);
  return found.flat();
}

async function removeTable({ ec2 }: Cloud, { RouteTableId, Associations = [] }: RouteTable): Promise<void> {
  for (const { RouteTableAssociationId: AssociationId } of Associations)
    await ec2.disassociateRouteTable({ AssociationId }).catch(ifMissing);
  await ec2.deleteRouteTable({ RouteTableId });
}

async function removeInternetGateway(
  { ec2 }: Cloud,
  { InternetGatewayId, Attachments = [] }: InternetGateway,
): Promise<void> {
  for (const { VpcId } of Attachments)
    await ec2.detachInternetGateway({ InternetGatewayId, VpcId }).catch(unless(/NotAttached/));
  await ec2.deleteInternetGateway({ InternetGatewayId });
}

/** A group cannot go while another refers to it, and only those of guests refer to others. The default group goes with its VPC. */
function inOrderOfRemoval(groups: SecurityGroup[]): SecurityGroup[] {
  const refersToOthers = ({ IpPermissionsEgress = [] }: SecurityGroup): boolean =>
    IpPermissionsEgress.some((rule) => rule.UserIdGroupPairs?.length);
  const removable = groups.filter(({ GroupName }) => GroupName !== "default");
  return [...removable.filter(refersToOthers), ...removable.filter((group) => !refersToOthers(group))];
}

/** In an order in which they can be deleted, the VPC last. */
async function networkParts(cloud: Cloud, run: string): Promise<Leftover[]> {
  const { ec2 } = cloud;
  const [volumes, flowLogs, { Addresses: addresses = [] }, parts, vpcs] = await Promise.all([
    findVolumes(cloud, ofRun(run)),
    allItems(paginateDescribeFlowLogs({ client: ec2 }, { Filter: [ofRun(run)] }), "FlowLogs"),
    ec2.describeAddresses({ Filters: [ofRun(run)] }),
    findVpcParts(cloud, ofRun(run)),
    findVpcs(cloud, ofRun(run)),
  ]);
  // Nothing is deleted on a filter's word alone.
  const own = <Item extends { Tags?: Tag[] }>(
    items: Item[],
    id: keyof Item,
    remove: (item: Item) => Promise<unknown>,
  ): Leftover[] =>
    items.filter((item) => tagsOf(item)[LABELS.run] === run).map((item) => [`${item[id]}`, () => remove(item)]);
  return [
    ...own(volumes.filter(isNotDeleted), "VolumeId", ({ VolumeId }) => ec2.deleteVolume({ VolumeId })),
    ...own(flowLogs, "FlowLogId", ({ FlowLogId = "" }) => ec2.deleteFlowLogs({ FlowLogIds: [FlowLogId] })),
    ...own(parts.endpoints, "VpcEndpointId", ({ VpcEndpointId = "" }) =>
      ec2.deleteVpcEndpoints({ VpcEndpointIds: [VpcEndpointId] }),
    ),
    ...own(parts.natGateways, "NatGatewayId", ({ NatGatewayId }) => ec2.deleteNatGateway({ NatGatewayId })),
    ...own(inOrderOfRemoval(parts.groups), "GroupId", ({ GroupId }) => ec2.deleteSecurityGroup({ GroupId })),
    ...own(parts.tables, "RouteTableId", (table) => removeTable(cloud, table)),
    ...own(parts.subnets, "SubnetId", ({ SubnetId }) => ec2.deleteSubnet({ SubnetId })),
    ...own(addresses, "AllocationId", ({ AllocationId }) => ec2.releaseAddress({ AllocationId })),
    ...own(parts.internetGateways, "InternetGatewayId", (gateway) => removeInternetGateway(cloud, gateway)),
    ...own(vpcs, "VpcId", ({ VpcId }) => ec2.deleteVpc({ VpcId })),
  ];
}

/** Instances go first, so that none outlives a part of its boundary. */
export async function sweep(cloud: Cloud, run: string): Promise<string[]> {
  const instances = idsOf(await findInstances(cloud, ofRun(run)));
  if (instances.length > 0) await terminate(cloud, run, instances);
  const parts = (
    await Promise.all([resolverParts(cloud, run), namedParts(cloud, run), networkParts(cloud, run)])
  ).flat();
  for (const [id, remove] of parts) {
    await eventually(
      {
        what: `${id} to be free`,
        seconds: 600,
        fix: "Remove whatever else was put in the run's VPC, and destroy again.",
      },
      () =>
        remove()
          .catch(ifMissing)
          .then(() => true, unless(IN_USE)),
    );
  }
  return [...instances, ...parts.map(([id]) => `${id}`)];
}
