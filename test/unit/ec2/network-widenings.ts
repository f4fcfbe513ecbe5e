import { allow, FOREIGN, type Level, policy, ref, type Stack, UNSEEN } from "./stack.js";

/** The rule must say `exceeds`, or `unproven` if its id ends in `?`. */
export type Widening = [what: string, rule: string, change: (stack: Stack) => unknown, level?: Level];

const vpcId = ref("vpc");
const guests = { securityGroupId: ref("sample-group"), ipProtocol: "-1" };
const route = (inputs: object) => (stack: Stack) =>
  stack.add("ec2.Route", "r", { routeTableId: ref("guest-routes"), destinationCidrBlock: "0.0.0.0/0", ...inputs });
const egress = (inputs: object) => (stack: Stack) =>
  stack.add("vpc.SecurityGroupEgressRule", "e", { ...guests, ...inputs });
const ingress = (inputs: object) => (stack: Stack) =>
  stack.add("vpc.SecurityGroupIngressRule", "i", { ...guests, ...inputs });
const set = (part: string, inputs: Record<string, unknown>) => (stack: Stack) => stack.set(part, inputs);
const add =
  (type: string, inputs: Record<string, unknown> = {}) =>
  (stack: Stack) =>
    stack.add(type, "extra", inputs);
const resolve = (...domains: string[]) => set("dns-allow-names", { domains });
const all = { protocol: "-1", fromPort: 0, toPort: 0 };

export const NETWORK_WIDENINGS: Widening[] = [
  ["a route to an internet gateway", "ec2-no-route-out", route({ gatewayId: "igw-1" })],
  [
    "half the internet, inline",
    "ec2-no-route-out",
    set("guest-routes", { routes: [{ cidrBlock: "128.0.0.0/1", gatewayId: "igw-1" }] }),
  ],
  [
    "an IPv6 route",
    "ec2-no-route-out",
    route({ destinationCidrBlock: null, destinationIpv6CidrBlock: "::/0", egressOnlyGatewayId: "eigw-1" }),
  ],
  ["a route in the main table", "ec2-no-route-out", route({ routeTableId: vpcId, gatewayId: "igw-1" })],
  [
    "the default table",
    "ec2-no-route-out",
    add("ec2.DefaultRouteTable", {
      defaultRouteTableId: vpcId,
      routes: [{ cidrBlock: "0.0.0.0/0", gatewayId: "igw-1" }],
    }),
  ],
  ["guests on the edge's table", "ec2-no-route-out", set("guest-routing", { routeTableId: ref("edge-routes") }), "N1"],
  ["a guest in the edge subnet", "ec2-no-route-out", set("default", { subnetId: ref("edge-subnet") }), "N1"],
  [
    "a gateway that checks nothing",
    "ec2-no-route-out",
    (stack) => stack.replace("sandfleet-gateway", "userData", " unless listed or mirror", " if FALSE"),
    "N1",
  ],
  [
    "a gateway that runs more",
    "ec2-no-public-address",
    (stack) => stack.replace("sandfleet-gateway", "userData", "set -eu", "sysctl net.ipv4.ip_forward=1"),
    "N1",
  ],
  ["a foreign NAT gateway", "ec2-no-private-routes?", route({ natGatewayId: "nat-1" })],
  ["a route by peering", "ec2-no-private-routes", route({ vpcPeeringConnectionId: "pcx-1" }), "N0"],
  ["a route by transit", "ec2-no-private-routes", route({ transitGatewayId: UNSEEN })],
  ["a route through an interface", "ec2-no-private-routes", route({ networkInterfaceId: ref("default") })],
  ["a route to a VPN gateway", "ec2-no-private-routes", route({ gatewayId: "vgw-1" }), "N0"],
  ["propagated routes", "ec2-no-private-routes", set("guest-routes", { propagatingVgws: ["vgw-1"] })],
  ["a private NAT gateway", "ec2-no-private-routes", set("nat", { connectivityType: "private" }), "N0"],
  ["unknown routes", "ec2-no-private-routes?", set("guest-routes", { routes: UNSEEN })],
  [
    "an internet gateway that a route uses",
    "ec2-no-internet-gateway",
    (stack) => route({ gatewayId: ref("extra") })(add("ec2.InternetGateway", { vpcId })(stack)),
  ],
  ["a NAT gateway", "ec2-no-internet-gateway", add("ec2.NatGateway", { subnetId: ref("edge-subnet") }), "N1"],
  ["egress to everywhere", "ec2-group-egress", egress({ cidrIpv4: "0.0.0.0/0" })],
  ["egress to one address", "ec2-group-egress", egress({ cidrIpv4: "203.0.113.7/32" }), "N1"],
  ["egress over IPv6", "ec2-group-egress", egress({ cidrIpv6: "::/0" })],
  [
    "inline egress in halves",
    "ec2-group-egress",
    set("sample-group", { egress: [{ ...all, cidrBlocks: ["0.0.0.0/1", "128.0.0.0/1"] }] }),
  ],
  [
    "egress in the older resource",
    "ec2-group-egress",
    add("ec2.SecurityGroupRule", {
      ...all,
      type: "egress",
      securityGroupId: ref("sample-group"),
      cidrBlocks: ["10.0.0.0/8"],
    }),
  ],
  [
    "egress by an entry of a prefix list",
    "ec2-group-egress",
    (stack) =>
      egress({ prefixListId: ref("list") })(
        stack
          .add("ec2.ManagedPrefixList", "list")
          .add("ec2.ManagedPrefixListEntry", "entry", { prefixListId: ref("list"), cidr: "0.0.0.0/1" }),
      ),
  ],
  ["egress to a foreign prefix list", "ec2-group-egress?", set("sample-group-to-s3", { prefixListId: "pl-1" })],
  ["egress to an unknown range", "ec2-group-egress?", egress({ cidrIpv4: UNSEEN })],
  [
    "a guest in the gateway's group",
    "ec2-group-egress",
    set("default", { vpcSecurityGroupIds: [ref("sample-group"), ref("gateway-group")] }),
    "N1",
  ],
  ["SSH from everywhere", "ec2-no-ingress", ingress({ cidrIpv4: "0.0.0.0/0" }), "N0"],
  ["an open gateway", "ec2-no-ingress", set("gateway-group-from-http", { cidrIpv4: "0.0.0.0/0" }), "N1"],
  ["SSH to the gateway", "ec2-no-ingress", set("gateway-group-from-http", { fromPort: 22 }), "N1"],
  [
    "samples that reach one another",
    "ec2-sandbox-isolation",
    set("sample-group", { ingress: [{ ...all, self: true }] }),
  ],
  ["ingress from the VPC", "ec2-sandbox-isolation", ingress({ cidrIpv4: "10.213.0.0/16" }), "N0"],
  ["the default group left alone", "ec2-default-group", (stack) => stack.remove("default-group")],
  ["a rule in the default group", "ec2-default-group", egress({ securityGroupId: vpcId, cidrIpv4: "10.213.0.0/24" })],
  ["a public address", "ec2-no-public-address", set("default", { associatePublicIpAddress: true })],
  ["a public subnet", "ec2-no-public-address", set("guest-subnet", { mapPublicIpOnLaunch: true }), "N0"],
  ["an elastic address", "ec2-no-public-address", add("ec2.Eip", { instance: ref("default") })],
  [
    "a template's public address",
    "ec2-no-public-address",
    add("ec2.LaunchTemplate", {
      networkInterfaces: [{ associatePublicIpAddress: "true", subnetId: ref("guest-subnet") }],
    }),
  ],
  ["IPv6 on the VPC", "ec2-no-ipv6", set("vpc", { assignGeneratedIpv6CidrBlock: true })],
  ["IPv6 on a guest", "ec2-no-ipv6", set("default", { ipv6AddressCount: 1 })],
  ["a guest that routes", "ec2-no-forwarding", set("default", { sourceDestCheck: false })],
  ["peering", "ec2-no-links", add("ec2.VpcPeeringConnection", { vpcId, peerVpcId: "vpc-1" })],
  ["a transit attachment", "ec2-no-links", add("ec2transitgateway.VpcAttachment", { vpcId })],
  ["a forwarding rule", "ec2-no-links", add("route53.ResolverRuleAssociation", { vpcId })],
  [
    "a second interface",
    "ec2-no-links?",
    set("default", { networkInterfaces: [{ deviceIndex: 1, networkInterfaceId: "eni-1" }] }),
  ],
  [
    "an endpoint for another service",
    "ec2-endpoint-service",
    set("ssm-endpoint", { serviceName: "com.amazonaws.us-east-1.sqs" }),
  ],
  [
    "PrivateLink to a stranger",
    "ec2-endpoint-service",
    set("ssm-endpoint", { serviceName: "com.amazonaws.vpce.us-east-1.vpce-svc-1" }),
    "N0",
  ],
  ["S3 with no policy", "ec2-endpoint-reach", set("s3-endpoint", { policy: null })],
  [
    "a policy reset from outside",
    "ec2-endpoint-reach",
    add("ec2.VpcEndpointPolicy", { vpcEndpointId: ref("ssm-endpoint") }),
  ],
  [
    "a look-alike bucket",
    "ec2-endpoint-reach",
    (stack) => stack.replace("s3-endpoint", "policy", "/run/transfer/*", "*"),
  ],
  [
    "another account at an endpoint",
    "ec2-endpoint-reach",
    (stack) => stack.replace("ssm-endpoint", "policy", "123456789012", FOREIGN),
  ],
  [
    "a condition that may be absent",
    "ec2-endpoint-reach",
    (stack) => stack.replace("s3-endpoint", "policy", "StringEquals", "StringEqualsIfExists"),
  ],
  [
    "anyone at an endpoint",
    "ec2-endpoint-reach",
    set("ssm-endpoint", { policy: policy(allow("ssm:UpdateInstanceInformation", "*", { Principal: "*" })) }),
  ],
  ["an unknown endpoint policy", "ec2-endpoint-reach?", set("s3-endpoint", { policy: UNSEEN })],
  ["no DNS firewall", "ec2-dns-firewall", (stack) => stack.remove("dns-firewall")],
  ["a firewall that only alerts", "ec2-dns-firewall", set("dns-block", { action: "ALERT" })],
  ["a firewall for one type of query", "ec2-dns-firewall", set("dns-block", { qType: "A" })],
  ["a firewall for one domain", "ec2-dns-firewall", set("dns-block-names", { domains: ["*.com."] })],
  ["a firewall that fails open", "ec2-dns-firewall", set("dns-fail-closed", { firewallFailOpen: "ENABLED" })],
  ["all of AWS's names", "ec2-dns-firewall", resolve("*.amazonaws.com.")],
  ["a stranger's bucket's name", "ec2-dns-firewall", resolve("other.s3.us-east-1.amazonaws.com")],
  ["a wildcard of any depth", "ec2-dns-firewall", resolve("*.files.example.org."), "N1"],
  ["an outside name server", "ec2-dns-firewall", add("ec2.VpcDhcpOptions", { domainNameServers: ["203.0.113.53"] })],
  [
    "another name at the gateway",
    "ec2-gateway",
    (stack) => stack.replace("sandfleet-gateway", "userData", "packages.example.org", "other.example.net"),
    "N1",
  ],
  ["queries logged elsewhere", "ec2-network-logs", set("query-log", { destinationArn: "arn:aws:s3:::other" })],
  ["a foreign subnet", "ec2-whole-network?", set("default", { subnetId: "subnet-1" })],
  ["the default VPC", "ec2-whole-network?", set("default", { subnetId: null })],
  [
    "a further unknown group",
    "ec2-whole-network?",
    set("default", { vpcSecurityGroupIds: [ref("sample-group"), UNSEEN] }),
  ],
  ["a foreign route table", "ec2-whole-network?", set("guest-routing", { routeTableId: "rtb-1" })],
  [
    "a new kind of route target",
    "ec2-network-known-inputs?",
    set("guest-routes", { routes: [{ cidrBlock: "0.0.0.0/0", futureId: "x" }] }),
  ],
  ["an endpoint into another region", "ec2-network-known-inputs?", set("ssm-endpoint", { serviceRegion: "eu-west-1" })],
  ["a CloudFormation stack", "known-resource-type?", add("cloudformation.Stack")],
];
