/** The account's limits that a run would otherwise meet only minutes after it starts. */
import type { _InstanceType } from "@aws-sdk/client-ec2";
import { ServiceQuotas } from "@aws-sdk/client-service-quotas";
import type { CheckResult } from "../../contract/checkups.js";
import { AwsFailure, type Cloud, chunks } from "./cloud.js";
import { findInstances } from "./inventory.js";
import { findVpcs } from "./vpc-parts.js";

const VPCS = { ServiceCode: "vpc", QuotaCode: "L-F678F1CE", unit: "VPCs" };
const STANDARD_VCPUS = { ServiceCode: "ec2", QuotaCode: "L-1216C47A", unit: "on-demand vCPUs" };
/** The families that share that quota. The others, such as those with GPUs, each have their own. */
const STANDARD_TYPE = /^(?!dl|hpc|inf|mac|trn)[acdhimrtz]/;

async function checkRoom(
  cloud: Cloud,
  { ServiceCode, QuotaCode, unit }: typeof VPCS,
  { used, needed }: { used: number; needed: number },
): Promise<CheckResult> {
  const { region } = cloud.settings;
  const answer = await cloud
    .client(ServiceQuotas, { maxAttempts: 2 })
    .getServiceQuota({ ServiceCode, QuotaCode })
    .catch((error: unknown) => (error instanceof AwsFailure ? undefined : Promise.reject(error)));
  const quota = answer?.Quota?.Value;
  if (quota === undefined) {
    const message = `the quota of ${unit} could not be read; ${used} are in use, and the run needs ${needed}.`;
    return { status: "advice", message, fix: "Allow servicequotas:GetServiceQuota." };
  }
  const message = `${region} allows ${quota} ${unit}; ${used} are in use, and the run needs ${needed}`;
  if (used + needed <= quota) return { status: "ok", message };
  return {
    status: "problem",
    message,
    fix: `Run \`sandfleet reap\`, ask for less, or have AWS raise quota ${QuotaCode}.`,
  };
}

export async function checkVpcQuota(cloud: Cloud): Promise<CheckResult> {
  return checkRoom(cloud, VPCS, { used: (await findVpcs(cloud)).length, needed: 1 });
}

/** `types` has an entry for each instance that the run starts. */
export async function checkVcpuQuota(cloud: Cloud, types: string[]): Promise<CheckResult> {
  const wanted = types.filter((type) => STANDARD_TYPE.test(type));
  const running = (await findInstances(cloud))
    .filter(({ State, InstanceLifecycle }) => State?.Name !== "stopped" && InstanceLifecycle === undefined)
    .map(({ InstanceType = "" }) => InstanceType)
    .filter((type) => STANDARD_TYPE.test(type));
  const vcpus = new Map<string | undefined, number | undefined>();
  for (const some of chunks([...new Set([...wanted, ...running])], 100)) {
    const { InstanceTypes = [] } = await cloud.ec2.describeInstanceTypes({ InstanceTypes: some as _InstanceType[] });
    for (const { InstanceType, VCpuInfo } of InstanceTypes) vcpus.set(InstanceType, VCpuInfo?.DefaultVCpus);
  }
  const total = (all: string[]): number => all.reduce((sum, type) => sum + (vcpus.get(type) ?? 0), 0);
  return checkRoom(cloud, STANDARD_VCPUS, { used: total(running), needed: total(wanted) });
}
