import type * as aws from "@pulumi/aws";
import { isBurstable } from "../../core/backends/ec2/instance-types.js";

/** What every instance has. The metadata service stays on because the SSM agent takes its credentials from it. */
export function hardened(instanceType: string, diskGib: number, tags: Record<string, string>): aws.ec2.InstanceArgs {
  return {
    instanceType,
    // An account's default may be `standard`, which throttles a new instance to a fraction of its CPUs, and so changes scores.
    creditSpecification: isBurstable(instanceType) ? { cpuCredits: "unlimited" } : undefined,
    metadataOptions: {
      httpEndpoint: "enabled",
      httpTokens: "required",
      httpPutResponseHopLimit: 1,
      instanceMetadataTags: "disabled",
    },
    rootBlockDevice: { encrypted: true, volumeType: "gp3", volumeSize: diskGib, deleteOnTermination: true },
    // A guest that shuts itself down must not take its disk with it before the snapshot.
    instanceInitiatedShutdownBehavior: "stop",
    tags,
    volumeTags: tags,
  };
}
