import * as pulumi from "@pulumi/pulumi";
import { partitionOf } from "../../core/backends/ec2/partitions.js";
import { isGvisorTooOld, OLDEST_GVISOR } from "../../core/backends/kubernetes/index.js";
import { InputError } from "../../core/errors.js";
import { GVISOR_NODE } from "./names.js";
import { nodeGroup } from "./node-group.js";
import { nodeUserData } from "./node-user-data.js";

export interface GvisorRelease {
  /** @example "20260803.0" */
  version: string;
  /** Of the release's gvisor.tar.bz2 for the pool's architecture. A node whose download differs takes no sandbox. */
  sha512: string;
  /** A mirror of that file. @default gVisor's own bucket */
  url?: string;
}

export interface GvisorNodePoolArgs {
  clusterName: pulumi.Input<string>;
  subnetIds: pulumi.Input<string>[];
  gvisor: GvisorRelease;
  /** The cluster's region, which says whether it is in GovCloud or China. @default one that is in neither */
  region?: string;
  /** `x86_64` or `aarch64`. @default "x86_64" */
  architecture?: string;
  /** @default m6i.2xlarge, or m7g.2xlarge on aarch64 */
  instanceTypes?: string[];
  /** With 0, the group also tells Cluster Autoscaler what its first node will be like. @default 1 */
  minNodes?: number;
  /** @default 10, or `minNodes` if that is more */
  maxNodes?: number;
  /** @default 100 */
  diskGib?: number;
  /** The most host processes and threads of one pod. @default 4096 */
  podPids?: number;
}

/**
 * With no node to look at, Cluster Autoscaler reads the group, and cannot see the label that the start-up script sets. A
 * node whose download failed is then labelled too. It has no runsc, so a pod that lands there never starts.
 */
function nodeTemplate(diskGib: number): { labels: Record<string, string>; tags: Record<string, string> } {
  const prefix = "k8s.io/cluster-autoscaler/node-template";
  return {
    labels: { [GVISOR_NODE]: "true" },
    tags: { [`${prefix}/label/${GVISOR_NODE}`]: "true", [`${prefix}/resources/ephemeral-storage`]: `${diskGib}Gi` },
  };
}

/** An EKS managed node group that runs gVisor, and is tainted so that only the RuntimeClass's pods land on it. */
export class GvisorNodePool extends pulumi.ComponentResource {
  readonly nodeGroupName: pulumi.Output<string>;

  constructor(name: string, args: GvisorNodePoolArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:GvisorNodePool", name, {}, opts);
    const {
      clusterName,
      subnetIds,
      gvisor,
      architecture = "x86_64",
      minNodes = 1,
      diskGib = 100,
      podPids = 4096,
    } = args;
    if (isGvisorTooOld(gvisor.version)) {
      throw new InputError({
        message: `gVisor ${gvisor.version} ignores the MTU that Cilium's overlay sets, so large packets would be lost`,
        fix: `Use ${OLDEST_GVISOR} or later.`,
      });
    }
    const isArm = architecture === "aarch64";
    const url =
      gvisor.url ??
      `https://storage.googleapis.com/gvisor/releases/release/${gvisor.version}/${architecture}/gvisor.tar.bz2`;
    const plan = {
      clusterName,
      subnetIds,
      partition: partitionOf(args.region ?? "")?.name ?? "aws",
      ...(minNodes === 0 && nodeTemplate(diskGib)),
      instanceTypes: args.instanceTypes ?? [isArm ? "m7g.2xlarge" : "m6i.2xlarge"],
      amiType: isArm ? "AL2023_ARM_64_STANDARD" : "AL2023_x86_64_STANDARD",
      minNodes,
      maxNodes: args.maxNodes ?? Math.max(10, minNodes),
      diskGib,
      userData: nodeUserData({ url, sha512: gvisor.sha512, podPids }),
      taints: [{ key: GVISOR_NODE, value: "true", effect: "NO_SCHEDULE" }],
      // A group is not created until its nodes are ready, and they are not until Cilium is there.
      dependsOn: Array.isArray(opts?.dependsOn) ? (opts.dependsOn as pulumi.Resource[]) : [],
    };
    this.nodeGroupName = nodeGroup(name, plan, this).nodeGroupName;
    this.registerOutputs({ nodeGroupName: this.nodeGroupName });
  }
}
