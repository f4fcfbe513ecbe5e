function token(module: string, name: string): string {
  return `aws:${module}/${name.charAt(0).toLowerCase()}${name.slice(1)}:${name}`;
}

export const INSTANCE = token("ec2", "Instance");
export const LAUNCH_TEMPLATE = token("ec2", "LaunchTemplate");
export const SCALING_GROUP = token("autoscaling", "Group");

export const VPC = token("ec2", "Vpc");
export const SUBNET = token("ec2", "Subnet");
export const TABLE = token("ec2", "RouteTable");
export const DEFAULT_TABLE = token("ec2", "DefaultRouteTable");
export const ROUTE = token("ec2", "Route");
export const TABLE_ASSOCIATION = token("ec2", "RouteTableAssociation");
export const MAIN_TABLE_ASSOCIATION = token("ec2", "MainRouteTableAssociation");
export const INTERNET_GATEWAY = token("ec2", "InternetGateway");
export const INTERNET_ATTACHMENT = token("ec2", "InternetGatewayAttachment");
export const EGRESS_ONLY_GATEWAY = token("ec2", "EgressOnlyInternetGateway");
export const NAT_GATEWAY = token("ec2", "NatGateway");
export const EIP = token("ec2", "Eip");
export const EIP_ASSOCIATION = token("ec2", "EipAssociation");
export const IPV6_ASSOCIATION = token("ec2", "VpcIpv6CidrBlockAssociation");
export const ACL = token("ec2", "NetworkAcl");
export const DEFAULT_ACL = token("ec2", "DefaultNetworkAcl");
export const ACL_RULE = token("ec2", "NetworkAclRule");
export const ACL_ASSOCIATION = token("ec2", "NetworkAclAssociation");

export const GROUP = token("ec2", "SecurityGroup");
export const DEFAULT_GROUP = token("ec2", "DefaultSecurityGroup");
export const GROUP_RULE = token("ec2", "SecurityGroupRule");
export const EGRESS_RULE = token("vpc", "SecurityGroupEgressRule");
export const INGRESS_RULE = token("vpc", "SecurityGroupIngressRule");
export const PREFIX_LIST = token("ec2", "ManagedPrefixList");
export const PREFIX_ENTRY = token("ec2", "ManagedPrefixListEntry");

export const ENDPOINT = token("ec2", "VpcEndpoint");
export const ENDPOINT_POLICY = token("ec2", "VpcEndpointPolicy");
export const ENDPOINT_TABLE = token("ec2", "VpcEndpointRouteTableAssociation");
export const ENDPOINT_SUBNET = token("ec2", "VpcEndpointSubnetAssociation");
export const ENDPOINT_GROUP = token("ec2", "SecurityGroupAssociation");

export const DHCP_OPTIONS = token("ec2", "VpcDhcpOptions");
export const DHCP_ASSOCIATION = token("ec2", "VpcDhcpOptionsAssociation");
export const DNS_CONFIG = token("route53", "ResolverFirewallConfig");
export const DNS_LIST = token("route53", "ResolverFirewallDomainList");
export const DNS_RULE = token("route53", "ResolverFirewallRule");
export const DNS_GROUP = token("route53", "ResolverFirewallRuleGroup");
export const DNS_ASSOCIATION = token("route53", "ResolverFirewallRuleGroupAssociation");
export const QUERY_LOG = token("route53", "ResolverQueryLogConfig");
export const QUERY_LOG_ASSOCIATION = token("route53", "ResolverQueryLogConfigAssociation");
export const FLOW_LOG = token("ec2", "FlowLog");
export const LOG_GROUP = token("cloudwatch", "LogGroup");

export const ROLE = token("iam", "Role");
export const POLICY = token("iam", "Policy");
export const ROLE_POLICY = token("iam", "RolePolicy");
export const ROLE_ATTACHMENT = token("iam", "RolePolicyAttachment");
export const POLICY_ATTACHMENT = token("iam", "PolicyAttachment");
export const EXCLUSIVE_ATTACHMENTS = token("iam", "RolePolicyAttachmentsExclusive");
export const EXCLUSIVE_POLICIES = token("iam", "RolePoliciesExclusive");
export const PROFILE = token("iam", "InstanceProfile");

/** Version 6 of the provider has each of these with `V2` as well. */
const withV2 = (name: string): string[] => [token("s3", name), token("s3", `${name}V2`)];
export const BUCKETS = withV2("Bucket");
export const BUCKET_LIFECYCLES = withV2("BucketLifecycleConfiguration");
export const BUCKET_ENCRYPTIONS = withV2("BucketServerSideEncryptionConfiguration");
export const BUCKET_VERSIONINGS = withV2("BucketVersioning");
export const BUCKET_OWNERSHIP = token("s3", "BucketOwnershipControls");
export const BUCKET_POLICY = token("s3", "BucketPolicy");
export const BUCKET_BLOCK = token("s3", "BucketPublicAccessBlock");

export const KMS_KEY = token("kms", "Key");
export const KMS_ALIAS = token("kms", "Alias");
export const KMS_KEY_POLICY = token("kms", "KeyPolicy");

export const SCHEDULE = token("scheduler", "Schedule");
export const DOCUMENT = token("ssm", "Document");
