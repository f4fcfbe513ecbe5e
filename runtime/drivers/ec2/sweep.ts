/** Removes a run without its state: by tag in EC2, and elsewhere by the names that follow from its id. */
import { CloudWatchLogs } from "@aws-sdk/client-cloudwatch-logs";
import { IAM } from "@aws-sdk/client-iam";
import { Scheduler } from "@aws-sdk/client-scheduler";
import { logGroupName, ROLE_PURPOSES, roleName, stemOf } from "../../../core/backends/ec2/names.js";
import { LABELS } from "../../../core/ownership.js";
import { eventually } from "../../system/poll.js";
import { Bucket } from "./bucket.js";
import { type Cloud, chunks, everyPage, ifMissing, unless } from "./cloud.js";
import { findInstances, idsOf, ofRun, tagsOf } from "./inventory.js";
import { resolverOf, rulesOf } from "./resolver.js";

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

async function resolverParts(cloud: Cloud, run: string): Promise<Leftover[]> {
  const resolver = resolverOf(cloud);
  const names = ["rules", "allow", "gateway", "block", "queries"].map((part) => `${stemOf(run)}-${part}`);
  const isOwn = ({ Name = "" }: { Name?: string }): boolean => names.includes(Name);
  const [groups, lists, logs] = await Promise.all([
    everyPage(
      (token) => resolver.listFirewallRuleGroups(token),
      (page) => page.FirewallRuleGroups?.filter(isOwn),
    ),
    everyPage(
      (token) => resolver.listFirewallDomainLists(token),
      (page) => page.FirewallDomainLists?.filter(isOwn),
    ),
    everyPage(
      (token) => resolver.listResolverQueryLogConfigs(token),
      (page) => page.ResolverQueryLogConfigs?.filter(isOwn),
    ),
  ]);
  const removeGroup = async (FirewallRuleGroupId: string | undefined): Promise<unknown> => {
    const uses = await everyPage(
      (token) => resolver.listFirewallRuleGroupAssociations({ FirewallRuleGroupId, ...token }),
      (page) => page.FirewallRuleGroupAssociations,
    );
    for (const { Id } of uses)
      await resolver.disassociateFirewallRuleGroup({ FirewallRuleGroupAssociationId: Id }).catch(ifMissing);
    for (const { FirewallDomainListId, Qtype } of await rulesOf(resolver, FirewallRuleGroupId)) {
      await resolver.deleteFirewallRule({ FirewallRuleGroupId, FirewallDomainListId, Qtype });
    }
    return resolver.deleteFirewallRuleGroup({ FirewallRuleGroupId });
  };
  const removeLog = async (ResolverQueryLogConfigId: string | undefined): Promise<unknown> => {
    const uses = await everyPage(
      (token) => resolver.listResolverQueryLogConfigAssociations(token),
      (page) => page.ResolverQueryLogConfigAssociations,
    );
    for (const { ResourceId } of uses.filter((use) => use.ResolverQueryLogConfigId === ResolverQueryLogConfigId)) {
      await resolver.disassociateResolverQueryLogConfig({ ResolverQueryLogConfigId, ResourceId }).catch(ifMissing);
    }
    return resolver.deleteResolverQueryLogConfig({ ResolverQueryLogConfigId });
  };
  return [
    ...groups.map(({ Id }): Leftover => [Id, () => removeGroup(Id)]),
    ...lists.map(({ Id }): Leftover => [Id, () => resolver.deleteFirewallDomainList({ FirewallDomainListId: Id })]),
    ...logs.map(({ Id }): Leftover => [Id, () => removeLog(Id)]),
  ];
}

async function namedParts(cloud: Cloud, run: string): Promise<Leftover[]> {
  const [iam, scheduler, logs, bucket] = [
    cloud.client(IAM),
    cloud.client(Scheduler),
    cloud.client(CloudWatchLogs),
    new Bucket(cloud, run),
  ];
  const [reaper, profile] = [{ Name: roleName(run, "reaper") }, { InstanceProfileName: roleName(run, "guest") }];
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

/** In an order in which they can be deleted, the VPC last. */
async function networkParts({ ec2 }: Cloud, run: string): Promise<Leftover[]> {
  const Filters = [ofRun(run)];
  const isOwn = (item: Parameters<typeof tagsOf>[0] & { State?: string }): boolean =>
    tagsOf(item)[LABELS.run] === run && item.State?.toLowerCase() !== "deleted";
  const [volumes, flows, endpoints, nats, addresses, internet, groups, subnets, tables, vpcs] = await Promise.all([
    everyPage(
      (token) => ec2.describeVolumes({ Filters, ...token }),
      (page) => page.Volumes?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeFlowLogs({ Filter: Filters, ...token }),
      (page) => page.FlowLogs?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeVpcEndpoints({ Filters, ...token }),
      (page) => page.VpcEndpoints?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeNatGateways({ Filter: Filters, ...token }),
      (page) => page.NatGateways?.filter(isOwn),
    ),
    ec2.describeAddresses({ Filters }).then(({ Addresses = [] }) => Addresses.filter(isOwn)),
    everyPage(
      (token) => ec2.describeInternetGateways({ Filters, ...token }),
      (page) => page.InternetGateways?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeSecurityGroups({ Filters, ...token }),
      (page) => page.SecurityGroups?.filter((group) => isOwn(group) && group.GroupName !== "default"),
    ),
    everyPage(
      (token) => ec2.describeSubnets({ Filters, ...token }),
      (page) => page.Subnets?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeRouteTables({ Filters, ...token }),
      (page) => page.RouteTables?.filter(isOwn),
    ),
    everyPage(
      (token) => ec2.describeVpcs({ Filters, ...token }),
      (page) => page.Vpcs?.filter(isOwn),
    ),
  ]);
  // A group cannot go while another refers to it, and only those of guests refer to others.
  const refers = ({ IpPermissionsEgress = [] }: (typeof groups)[number]): number =>
    Number(IpPermissionsEgress.some((rule) => rule.UserIdGroupPairs?.length));
  return [
    ...volumes.map(({ VolumeId }): Leftover => [VolumeId, () => ec2.deleteVolume({ VolumeId })]),
    ...flows.map(({ FlowLogId = "" }): Leftover => [FlowLogId, () => ec2.deleteFlowLogs({ FlowLogIds: [FlowLogId] })]),
    ...endpoints.map(
      ({ VpcEndpointId = "" }): Leftover => [
        VpcEndpointId,
        () => ec2.deleteVpcEndpoints({ VpcEndpointIds: [VpcEndpointId] }),
      ],
    ),
    ...nats.map(({ NatGatewayId }): Leftover => [NatGatewayId, () => ec2.deleteNatGateway({ NatGatewayId })]),
    ...groups
      .sort((a, b) => refers(b) - refers(a))
      .map(({ GroupId }): Leftover => [GroupId, () => ec2.deleteSecurityGroup({ GroupId })]),
    ...tables.map(
      ({ RouteTableId, Associations = [] }): Leftover => [
        RouteTableId,
        async () => {
          for (const { RouteTableAssociationId: AssociationId } of Associations)
            await ec2.disassociateRouteTable({ AssociationId }).catch(ifMissing);
          return ec2.deleteRouteTable({ RouteTableId });
        },
      ],
    ),
    ...subnets.map(({ SubnetId }): Leftover => [SubnetId, () => ec2.deleteSubnet({ SubnetId })]),
    ...addresses.map(({ AllocationId }): Leftover => [AllocationId, () => ec2.releaseAddress({ AllocationId })]),
    ...internet.map(
      ({ InternetGatewayId, Attachments = [] }): Leftover => [
        InternetGatewayId,
        async () => {
          for (const { VpcId } of Attachments)
            await ec2.detachInternetGateway({ InternetGatewayId, VpcId }).catch(unless(/NotAttached/));
          return ec2.deleteInternetGateway({ InternetGatewayId });
        },
      ],
    ),
    ...vpcs.map(({ VpcId }): Leftover => [VpcId, () => ec2.deleteVpc({ VpcId })]),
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
