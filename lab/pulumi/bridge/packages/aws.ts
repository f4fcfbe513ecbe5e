import { isProperties, type Properties, UNKNOWN, type Value } from "../../values.js";
import type { Defaults } from "../defaults.js";
import type { CheckedResource, PackageTables, ResourceEntry } from "../package-tables.js";

/** By module and class: the Terraform type without `aws_`, and the property that gets a generated name. */
const TYPES: Record<string, Record<string, [terraform: string, autoName?: string]>> = {
  cloudwatch: {
    LogGroup: ["cloudwatch_log_group", "name"],
    LogResourcePolicy: ["cloudwatch_log_resource_policy"],
  },
  ec2: {
    DefaultSecurityGroup: ["default_security_group"],
    Eip: ["eip"],
    FlowLog: ["flow_log"],
    Instance: ["instance"],
    InternetGateway: ["internet_gateway"],
    LaunchTemplate: ["launch_template", "name"],
    NatGateway: ["nat_gateway"],
    NetworkAcl: ["network_acl"],
    Route: ["route"],
    RouteTable: ["route_table"],
    RouteTableAssociation: ["route_table_association"],
    SecurityGroup: ["security_group", "name"],
    SecurityGroupRule: ["security_group_rule"],
    Subnet: ["subnet"],
    Vpc: ["vpc"],
    VpcEndpoint: ["vpc_endpoint"],
  },
  eks: {
    Cluster: ["eks_cluster", "name"],
    NodeGroup: ["eks_node_group", "nodeGroupName"],
  },
  iam: {
    InstanceProfile: ["iam_instance_profile", "name"],
    Policy: ["iam_policy", "name"],
    Role: ["iam_role", "name"],
    RolePolicy: ["iam_role_policy", "name"],
    RolePolicyAttachment: ["iam_role_policy_attachment"],
  },
  kms: {
    Alias: ["kms_alias"],
    Key: ["kms_key"],
  },
  route53: {
    ResolverFirewallConfig: ["route53_resolver_firewall_config"],
    ResolverFirewallDomainList: ["route53_resolver_firewall_domain_list", "name"],
    ResolverFirewallRule: ["route53_resolver_firewall_rule", "name"],
    ResolverFirewallRuleGroup: ["route53_resolver_firewall_rule_group", "name"],
    ResolverFirewallRuleGroupAssociation: ["route53_resolver_firewall_rule_group_association", "name"],
    ResolverQueryLogConfig: ["route53_resolver_query_log_config", "name"],
    ResolverQueryLogConfigAssociation: ["route53_resolver_query_log_config_association"],
  },
  s3: {
    Bucket: ["s3_bucket", "bucket"],
    BucketLifecycleConfiguration: ["s3_bucket_lifecycle_configuration"],
    BucketPolicy: ["s3_bucket_policy"],
    BucketPublicAccessBlock: ["s3_bucket_public_access_block"],
    BucketServerSideEncryptionConfiguration: ["s3_bucket_server_side_encryption_configuration"],
  },
  scheduler: { Schedule: ["scheduler_schedule", "name"] },
  ssm: { Document: ["ssm_document", "name"] },
  vpc: {
    SecurityGroupEgressRule: ["vpc_security_group_egress_rule"],
    SecurityGroupIngressRule: ["vpc_security_group_ingress_rule"],
  },
};

const resources = Object.entries(TYPES).flatMap(([module, classes]) =>
  Object.entries(classes).map(([name, [terraform, autoName]]): [string, ResourceEntry] => [
    `aws:${module}/${name.charAt(0).toLowerCase()}${name.slice(1)}:${name}`,
    { terraform: `aws_${terraform}`, autoName },
  ]),
);

/** Those of Pulumi's AWS provider 7: each default of the Terraform schema that is not false, 0 or "". */
const DEFAULTS: Record<string, Defaults> = {
  aws_flow_log: { logDestinationType: "cloud-watch-logs", maxAggregationInterval: 600 },
  aws_iam_instance_profile: { path: "/" },
  aws_iam_role: { maxSessionDuration: 3600, path: "/" },
  aws_instance: { "metadataOptions.httpProtocolIpv6": "disabled", sourceDestCheck: true },
  aws_nat_gateway: { connectivityType: "public" },
  aws_route53_resolver_firewall_rule: { firewallDomainRedirectionAction: "INSPECT_REDIRECTION_DOMAIN" },
  aws_s3_bucket_lifecycle_configuration: { transitionDefaultMinimumObjectSize: "all_storage_classes_128K" },
  aws_scheduler_schedule: { scheduleExpressionTimezone: "UTC", state: "ENABLED" },
  aws_ssm_document: { documentFormat: "JSON" },
  aws_vpc: { instanceTenancy: "default" },
};

function allTags({ inputs, settings }: CheckedResource): Value | undefined {
  if (inputs.tags === UNKNOWN) return UNKNOWN;
  const asMap = (value: Value | undefined): Properties => (isProperties(value) ? value : {});
  const tags = { ...asMap(asMap(settings.defaultTags).tags), ...asMap(inputs.tags) };
  return Object.keys(tags).length > 0 ? tags : undefined;
}

function defaults(resource: CheckedResource): Defaults {
  const { terraform, attributes, settings } = resource;
  return {
    ...DEFAULTS[terraform],
    region: attributes.includes("region") ? settings.region : undefined,
    tagsAll: attributes.includes("tagsAll") ? allTags(resource) : undefined,
  };
}

export const tables: PackageTables = {
  resources: Object.fromEntries(resources),
  functions: { "aws:index/getCallerIdentity:getCallerIdentity": "aws_caller_identity" },
  defaults,
  computedInputs: ["tagsAll"],
  names: { egress: "egress", ingress: "ingress" },
  singles: [
    "aws_eks_cluster.certificate_authority",
    "aws_s3_bucket_lifecycle_configuration.rule.abort_incomplete_multipart_upload",
    "aws_s3_bucket_lifecycle_configuration.rule.expiration",
    "aws_s3_bucket_lifecycle_configuration.rule.filter",
  ],
  jsonStrings: ["assume_role_policy", "policy"],
};
