import type { Axis } from "../../../core/findings.js";
import { always, type Rule } from "../../rule.js";
import { type Fields, fields, onlyDefault, type Shape, unknownInputs } from "../shape.js";
import { isOnlyForEks } from "./eks.js";
import * as aws from "./types.js";

/**
 * For some types, the inputs that a rule judges or that cannot widen anything. `a.b` is the key `b` of the input `a`,
 * or of each of its items; an input with no such entry is taken whole.
 */
type Inputs = [types: string[], inputs: string][];

const under = (input: string, keys: string): string =>
  keys
    .trim()
    .split(/\s+/)
    .map((key) => `${input}.${key}`)
    .join(" ");

const RULE_KEYS = "cidrBlocks description fromPort ipv6CidrBlocks prefixListIds protocol self toPort";
const TARGETS = `carrierGatewayId coreNetworkArn destinationPrefixListId egressOnlyGatewayId gatewayId instanceId localGatewayId
  natGatewayId networkInterfaceId odbNetworkArn transitGatewayId vpcEndpointId vpcPeeringConnectionId`;
const MACHINE = `capacityReservationSpecification cpuOptions creditSpecification disableApiStop disableApiTermination ebsOptimized
  iamInstanceProfile instanceInitiatedShutdownBehavior instanceMarketOptions instanceType keyName maintenanceOptions monitoring
  privateDnsNameOptions userData vpcSecurityGroupIds
  ${under("metadataOptions", "httpEndpoint httpProtocolIpv6 httpPutResponseHopLimit httpTokens instanceMetadataTags")}`;

const MACHINES: Inputs = [
  [
    [aws.INSTANCE],
    `${MACHINE} ami associatePublicIpAddress availabilityZone ebsBlockDevices enablePrimaryIpv6 ephemeralBlockDevices forceDestroy
    hibernation ipv6AddressCount ipv6Addresses privateIp rootBlockDevice sourceDestCheck subnetId tenancy userDataBase64
    userDataReplaceOnChange volumeTags`,
  ],
  [
    [aws.LAUNCH_TEMPLATE],
    `${MACHINE} blockDeviceMappings description hibernationOptions imageId name namePrefix tagSpecifications updateDefaultVersion
    ${under(
      "networkInterfaces",
      `associateCarrierIpAddress associatePublicIpAddress deleteOnTermination description deviceIndex ipv6AddressCount
      ipv6Addresses ipv6PrefixCount ipv6Prefixes primaryIpv6 privateIpAddress securityGroups subnetId`,
    )}`,
  ],
  [
    [aws.SCALING_GROUP],
    `availabilityZoneDistribution capacityRebalance defaultCooldown defaultInstanceWarmup desiredCapacity enabledMetrics forceDelete
    forceDeleteWarmPool healthCheckGracePeriod healthCheckType ignoreFailedScalingActivities instanceMaintenancePolicy instanceRefresh
    maxInstanceLifetime maxSize metricsGranularity minSize name namePrefix protectFromScaleIn suspendedProcesses terminationPolicies
    vpcZoneIdentifiers waitForCapacityTimeout ${under("launchTemplate", "id name version")}`,
  ],
];

const NETWORK: Inputs = [
  [
    [aws.VPC],
    `assignGeneratedIpv6CidrBlock cidrBlock enableDnsHostnames enableDnsSupport enableNetworkAddressUsageMetrics instanceTenancy
    ipv6CidrBlock ipv6CidrBlockNetworkBorderGroup ipv6IpamPoolId ipv6NetmaskLength`,
  ],
  [
    [aws.SUBNET],
    `assignIpv6AddressOnCreation availabilityZone availabilityZoneId cidrBlock enableDns64 enableResourceNameDnsARecordOnLaunch
    ipv6CidrBlock ipv6IpamPoolId ipv6Native ipv6NetmaskLength mapPublicIpOnLaunch privateDnsHostnameTypeOnLaunch vpcId`,
  ],
  [
    [aws.IPV6_ASSOCIATION],
    "assignGeneratedIpv6CidrBlock ipv6CidrBlock ipv6IpamPoolId ipv6NetmaskLength ipv6Pool vpcId",
  ],
  [
    [aws.TABLE, aws.DEFAULT_TABLE],
    `defaultRouteTableId propagatingVgws vpcId ${under("routes", `cidrBlock ipv6CidrBlock ${TARGETS}`)}`,
  ],
  [[aws.ROUTE], `destinationCidrBlock destinationIpv6CidrBlock routeTableId ${TARGETS}`],
  [[aws.TABLE_ASSOCIATION], "routeTableId subnetId"],
  [[aws.MAIN_TABLE_ASSOCIATION], "routeTableId vpcId"],
  [[aws.INTERNET_GATEWAY, aws.EGRESS_ONLY_GATEWAY], "vpcId"],
  [[aws.INTERNET_ATTACHMENT], "internetGatewayId vpcId"],
  [[aws.NAT_GATEWAY], "allocationId availabilityMode connectivityType privateIp secondaryAllocationIds subnetId vpcId"],
  [[aws.EIP], "domain instance networkInterface"],
  [[aws.EIP_ASSOCIATION], "allocationId allowReassociation instanceId networkInterfaceId"],
  // A network ACL can only narrow the default, which allows everything, and no rule relies on one.
  [[aws.ACL, aws.DEFAULT_ACL], "defaultNetworkAclId egress ingress subnetIds vpcId"],
  [
    [aws.ACL_RULE],
    "cidrBlock egress fromPort icmpCode icmpType ipv6CidrBlock networkAclId protocol ruleAction ruleNumber toPort",
  ],
  [[aws.ACL_ASSOCIATION], "networkAclId subnetId"],
  [
    [aws.GROUP, aws.DEFAULT_GROUP],
    `description name namePrefix revokeRulesOnDelete vpcId
    ${under("egress", `${RULE_KEYS} securityGroups`)} ${under("ingress", `${RULE_KEYS} securityGroups`)}`,
  ],
  [[aws.GROUP_RULE], `${RULE_KEYS} securityGroupId sourceSecurityGroupId type`],
  [
    [aws.EGRESS_RULE, aws.INGRESS_RULE],
    "cidrIpv4 cidrIpv6 description fromPort ipProtocol prefixListId referencedSecurityGroupId securityGroupId toPort",
  ],
  [[aws.PREFIX_LIST], "addressFamily entries.cidr entries.description maxEntries name"],
  [[aws.PREFIX_ENTRY], "cidr description prefixListId"],
  [
    [aws.ENDPOINT],
    `dnsOptions.dnsRecordIpType ipAddressType policy privateDnsEnabled routeTableIds securityGroupIds serviceName subnetConfigurations
    subnetIds vpcEndpointType vpcId`,
  ],
  [[aws.ENDPOINT_POLICY], "policy vpcEndpointId"],
  [[aws.ENDPOINT_TABLE], "routeTableId vpcEndpointId"],
  [[aws.ENDPOINT_SUBNET], "subnetId vpcEndpointId"],
  [[aws.ENDPOINT_GROUP], "replaceDefaultAssociation securityGroupId vpcEndpointId"],
  [[aws.DHCP_OPTIONS], "domainName domainNameServers"],
  [[aws.DHCP_ASSOCIATION], "dhcpOptionsId vpcId"],
  [[aws.DNS_CONFIG], "firewallFailOpen resourceId"],
  [[aws.DNS_LIST], "domains name"],
  [[aws.DNS_GROUP], "name"],
  [
    [aws.DNS_RULE],
    `action blockOverrideDnsType blockOverrideDomain blockOverrideTtl blockResponse confidenceThreshold dnsThreatProtection
    firewallDomainListId firewallDomainRedirectionAction firewallRuleGroupId name priority qType`,
  ],
  [[aws.DNS_ASSOCIATION], "firewallRuleGroupId mutationProtection name priority vpcId"],
  [[aws.QUERY_LOG], "destinationArn name"],
  [[aws.QUERY_LOG_ASSOCIATION], "resolverQueryLogConfigId resourceId"],
  [
    [aws.FLOW_LOG],
    "destinationOptions iamRoleArn logDestination logDestinationType logFormat maxAggregationInterval subnetId trafficType vpcId",
  ],
  [[aws.LOG_GROUP], "kmsKeyId logGroupClass name namePrefix retentionInDays skipDestroy"],
];

const AUTHORITY: Inputs = [
  [
    [aws.ROLE],
    `assumeRolePolicy description forceDetachPolicies inlinePolicies.name inlinePolicies.policy managedPolicyArns maxSessionDuration
    name namePrefix path permissionsBoundary`,
  ],
  [[aws.POLICY], "delayAfterPolicyCreationInMs description name namePrefix path policy"],
  [[aws.ROLE_POLICY], "name namePrefix policy role"],
  [[aws.ROLE_ATTACHMENT], "policyArn role"],
  [[aws.POLICY_ATTACHMENT], "groups name policyArn roles users"],
  [[aws.EXCLUSIVE_ATTACHMENTS], "policyArns roleName"],
  [[aws.EXCLUSIVE_POLICIES], "policyNames roleName"],
  [[aws.PROFILE], "name namePrefix path role"],
  [
    aws.BUCKETS,
    `acl bucket bucketPrefix forceDestroy lifecycleRules policy serverSideEncryptionConfiguration serverSideEncryptionConfigurations
    versioning versionings`,
  ],
  [[aws.BUCKET_POLICY], "bucket policy"],
  [[aws.BUCKET_BLOCK], "blockPublicAcls blockPublicPolicy bucket ignorePublicAcls restrictPublicBuckets skipDestroy"],
  [[aws.BUCKET_OWNERSHIP], "bucket rule"],
  [
    [...aws.BUCKET_LIFECYCLES, ...aws.BUCKET_ENCRYPTIONS],
    "bucket expectedBucketOwner rules transitionDefaultMinimumObjectSize",
  ],
  [aws.BUCKET_VERSIONINGS, "bucket expectedBucketOwner versioningConfiguration"],
  [
    [aws.SCHEDULE],
    `actionAfterCompletion description endDate flexibleTimeWindow groupName name namePrefix scheduleExpression
    scheduleExpressionTimezone startDate state ${under("target", "arn input retryPolicy roleArn")}`,
  ],
  [
    [aws.KMS_KEY],
    `bypassPolicyLockoutSafetyCheck customerMasterKeySpec deletionWindowInDays description enableKeyRotation isEnabled keyUsage
    multiRegion policy rotationPeriodInDays`,
  ],
  [[aws.KMS_KEY_POLICY], "bypassPolicyLockoutSafetyCheck keyId policy"],
  [[aws.KMS_ALIAS], "name namePrefix targetKeyId"],
  [[aws.DOCUMENT], "content documentFormat documentType name"],
];

export const UNDERSTOOD_TYPES: readonly string[] = [...MACHINES, ...NETWORK, ...AUTHORITY].flatMap(([types]) => types);

/** What the provider fills in, of the inputs that no rule understands. */
const DEFAULTS: Readonly<Record<string, Fields>> = {
  [aws.INSTANCE]: { getPasswordData: onlyDefault(false) },
  [aws.SUBNET]: { enableResourceNameDnsAaaaRecordOnLaunch: onlyDefault(false) },
};

function shapeOf(type: string, inputs: string): Fields {
  const shape: Record<string, Shape> = fields("region tags tagsAll", DEFAULTS[type]);
  const nested = new Map<string, string>();
  for (const [input = "", key] of inputs
    .trim()
    .split(/\s+/)
    .map((path) => path.split("."))) {
    if (key === undefined) shape[input] = true;
    else nested.set(input, `${nested.get(input) ?? ""} ${key}`);
  }
  for (const [input, keys] of nested) shape[input] = fields(keys);
  return shape;
}

/** Each axis has its own, so that no pack passes what it cannot read. */
function knownInputs(id: string, axis: Axis, what: string, table: Inputs): Rule {
  const shapes = new Map(
    table.flatMap(([types, inputs]) => types.map((type) => [type, shapeOf(type, inputs)] as const)),
  );
  return {
    id,
    axis,
    requirement: `Every setting of ${what} is one that the rules judge or know to be harmless.`,
    fix: "Remove the setting, or review it by hand and add an exception.",
    undermines: true,
    appliesTo: always,

    *check(graph) {
      for (const [type, shape] of shapes) {
        for (const resource of graph.ofType(type)) {
          const found = [...unknownInputs(resource, shape)];
          if (found.length > 0 && !isOnlyForEks(graph, resource)) yield* found;
        }
      }
    },
  };
}

export const knownMachineInputs = knownInputs(
  "ec2-known-inputs",
  "host",
  "an instance, launch template or Auto Scaling group",
  MACHINES,
);
export const knownNetworkInputs = knownInputs("ec2-network-known-inputs", "network", "a VPC and its parts", NETWORK);
export const knownAuthorityInputs = knownInputs(
  "ec2-iam-known-inputs",
  "iam",
  "a role, policy, bucket, key or schedule",
  AUTHORITY,
);
