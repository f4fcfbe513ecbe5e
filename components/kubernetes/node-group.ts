/** The parts that the sandbox pool and a cluster's system pool share. */
import * as aws from "@pulumi/aws";
import type * as pulumi from "@pulumi/pulumi";

export function managedPolicies(partition: string, ...names: string[]): Record<string, string> {
  return Object.fromEntries(names.map((name) => [name, `arn:${partition}:iam::aws:policy/${name}`]));
}

/** A role that one AWS service may assume, with managed policies only. Returns the role's ARN and what must precede its use. */
export function serviceRole(
  name: string,
  service: string,
  policies: Record<string, string>,
  parent: pulumi.Resource,
): { arn: pulumi.Output<string>; attachments: pulumi.Resource[] } {
  const statement = { Effect: "Allow", Principal: { Service: service }, Action: "sts:AssumeRole" };
  const assumeRolePolicy = JSON.stringify({ Version: "2012-10-17", Statement: [statement] });
  const role = new aws.iam.Role(`${name}-role`, { namePrefix: "sandfleet-eks-", assumeRolePolicy }, { parent });
  const attachments = Object.entries(policies).map(
    ([policy, policyArn]) =>
      new aws.iam.RolePolicyAttachment(`${name}-${policy}`, { role: role.name, policyArn }, { parent }),
  );
  return { arn: role.arn, attachments };
}

export interface NodeGroupPlan {
  clusterName: pulumi.Input<string>;
  subnetIds: pulumi.Input<string>[];
  partition: string;
  instanceTypes: string[];
  amiType: string;
  minNodes: number;
  maxNodes: number;
  diskGib: number;
  userData?: string;
  labels?: Record<string, string>;
  tags?: Record<string, string>;
  taints?: aws.types.input.eks.NodeGroupTaint[];
  dependsOn?: pulumi.Resource[];
}

/** Cilium removes this once it manages the node. A pod that started earlier would have no policy. */
const UNTIL_CILIUM = { key: "node.cilium.io/agent-not-ready", value: "true", effect: "NO_EXECUTE" };

export function nodeGroup(name: string, plan: NodeGroupPlan, parent: pulumi.Resource): aws.eks.NodeGroup {
  const {
    clusterName,
    subnetIds,
    instanceTypes,
    amiType,
    minNodes,
    maxNodes,
    userData,
    taints = [],
    dependsOn = [],
  } = plan;
  const role = serviceRole(
    name,
    "ec2.amazonaws.com",
    managedPolicies(plan.partition, "AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly"),
    parent,
  );
  const template = new aws.ec2.LaunchTemplate(
    `${name}-template`,
    {
      // AL2023's own default is two hops, which a pod is within.
      metadataOptions: { httpEndpoint: "enabled", httpTokens: "required", httpPutResponseHopLimit: 1 },
      blockDeviceMappings: [
        { deviceName: "/dev/xvda", ebs: { volumeSize: plan.diskGib, volumeType: "gp3", encrypted: "true" } },
      ],
      userData: userData && Buffer.from(userData).toString("base64"),
    },
    { parent },
  );
  return new aws.eks.NodeGroup(
    `${name}-nodes`,
    {
      clusterName,
      nodeGroupNamePrefix: "sandfleet-",
      subnetIds,
      instanceTypes,
      amiType,
      nodeRoleArn: role.arn,
      launchTemplate: { id: template.id, version: template.latestVersion.apply(String) },
      scalingConfig: { minSize: minNodes, maxSize: maxNodes, desiredSize: minNodes },
      labels: plan.labels,
      tags: plan.tags,
      taints: [UNTIL_CILIUM, ...taints],
    },
    // An autoscaler owns the desired size.
    { parent, dependsOn: [...role.attachments, ...dependsOn], ignoreChanges: ["scalingConfig.desiredSize"] },
  );
}
