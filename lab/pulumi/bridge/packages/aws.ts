import type { PackageTables, ResourceEntry } from "../package-tables.js";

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

export const tables: PackageTables = {
  resources: Object.fromEntries(resources),
  functions: { "aws:index/getCallerIdentity:getCallerIdentity": "aws_caller_identity" },
  names: { egress: "egress", ingress: "ingress" },
  singles: [
    "aws_eks_cluster.certificate_authority",
    "aws_s3_bucket_lifecycle_configuration.rule.abort_incomplete_multipart_upload",
    "aws_s3_bucket_lifecycle_configuration.rule.expiration",
    "aws_s3_bucket_lifecycle_configuration.rule.filter",
  ],
  jsonStrings: ["assume_role_policy", "policy"],
};
