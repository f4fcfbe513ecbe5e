import * as aws from "@pulumi/aws";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { partitionOf } from "../../core/backends/ec2/partitions.js";
import { Cilium } from "./cilium.js";
import { managedPolicies, nodeGroup, serviceRole } from "./node-group.js";

export interface PrivateClusterArgs {
  clusterName: string;
  region: string;
  /** 1.31 or later. @example "1.34" */
  version: string;
  /** Existing private subnets in two zones or more, from which nodes can pull images, as through a NAT gateway. */
  subnetIds: pulumi.Input<string>[];
  /** Groups that let the machine that runs Pulumi reach the private endpoint. */
  securityGroupIds?: pulumi.Input<string>[];
  /** @default the Cilium component's */
  ciliumVersion?: string;
  /** @default the Cilium component's */
  podRange?: string;
  /** A mirror of Cilium's images. @default the chart's */
  ciliumRegistry?: string;
  /** false leaves cluster DNS to the caller. @default true */
  coreDns?: boolean;
}

/** An EKS cluster with no public endpoint, Cilium in place of the VPC CNI and kube-proxy, and two nodes for its own pods. */
export class PrivateCluster extends pulumi.ComponentResource {
  readonly clusterName: pulumi.Output<string>;
  /** It holds no credential: it asks the AWS CLI for one. */
  readonly kubeconfig: pulumi.Output<string>;

  constructor(name: string, args: PrivateClusterArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:PrivateCluster", name, {}, opts);
    const { clusterName, region, version, subnetIds, securityGroupIds, coreDns = true } = args;
    const partition = partitionOf(region)?.name ?? "aws";
    const role = serviceRole(name, "eks.amazonaws.com", managedPolicies(partition, "AmazonEKSClusterPolicy"), this);
    const cluster = new aws.eks.Cluster(
      name,
      {
        name: clusterName,
        version,
        roleArn: role.arn,
        bootstrapSelfManagedAddons: false,
        accessConfig: { authenticationMode: "API", bootstrapClusterCreatorAdminPermissions: true },
        enabledClusterLogTypes: ["audit", "authenticator"],
        vpcConfig: { subnetIds, securityGroupIds, endpointPrivateAccess: true, endpointPublicAccess: false },
      },
      { parent: this, dependsOn: role.attachments },
    );
    this.kubeconfig = kubeconfigOf(cluster, region);

    const provider = new k8s.Provider(`${name}-api`, { kubeconfig: this.kubeconfig }, { parent: this });
    const apiServerHost = cluster.endpoint.apply((endpoint) => endpoint.replace("https://", ""));
    const cilium = new Cilium(
      name,
      {
        version: args.ciliumVersion,
        podRange: args.podRange,
        registry: args.ciliumRegistry,
        apiServerHost,
        waitUntilReady: false,
      },
      { parent: this, providers: [provider] },
    );
    const size = {
      instanceTypes: ["m6i.large"],
      amiType: "AL2023_x86_64_STANDARD",
      minNodes: 2,
      maxNodes: 2,
      diskGib: 40,
    };
    const system = nodeGroup(
      `${name}-system`,
      { ...size, partition, clusterName: cluster.name, subnetIds, dependsOn: [cilium] },
      this,
    );
    if (coreDns)
      new aws.eks.Addon(`${name}-dns`, { clusterName: system.clusterName, addonName: "coredns" }, { parent: this });

    // Taken from the system pool, so that whatever uses the name waits until the cluster has a network.
    this.clusterName = system.clusterName;
    this.registerOutputs({ clusterName: this.clusterName, kubeconfig: this.kubeconfig });
  }
}

function kubeconfigOf(
  { name, endpoint, certificateAuthority }: aws.eks.Cluster,
  region: string,
): pulumi.Output<string> {
  const args = ["eks", "get-token", "--region", region, "--cluster-name", name, "--output", "json"];
  return pulumi.jsonStringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "eks",
    clusters: [{ name: "eks", cluster: { server: endpoint, "certificate-authority-data": certificateAuthority.data } }],
    users: [
      { name: "eks", user: { exec: { apiVersion: "client.authentication.k8s.io/v1beta1", command: "aws", args } } },
    ],
    contexts: [{ name: "eks", context: { cluster: "eks", user: "eks" } }],
  });
}
