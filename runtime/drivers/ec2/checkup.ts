import type { _InstanceType } from "@aws-sdk/client-ec2";
import { grantedBuckets } from "../../../core/backends/ec2/grants.js";
import { DEFAULT_DISK_GIB, DEFAULT_GATEWAY_TYPE, instanceTypeFor } from "../../../core/backends/ec2/instance-types.js";
import type { Environment } from "../../../core/environment/environment.js";
import { type CheckResult, checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import { AwsFailure, type Cloud, unless } from "./cloud.js";
import { filter } from "./inventory.js";
import { checkVcpuQuota, checkVpcQuota } from "./quotas.js";

interface Launch {
  /** Such as a service's name. */
  name: string;
  image?: string;
  type: string;
  diskGib: number;
  /** How many the run starts. */
  count: number;
}

async function checkLaunch({ ec2, settings }: Cloud, { image = "", type, diskGib }: Launch): Promise<CheckResult> {
  const problem = (message: string, fix: string): CheckResult => ({ status: "problem", message, fix });
  const zone = settings.zone ?? `${settings.region}a`;
  const [images, types, offerings] = await Promise.all([
    ec2.describeImages({ ImageIds: [image] }).catch(unless(/^InvalidAMIID/)),
    ec2.describeInstanceTypes({ InstanceTypes: [type as _InstanceType] }).catch(unless(/^InvalidInstanceType/)),
    ec2.describeInstanceTypeOfferings({ LocationType: "availability-zone", Filters: [filter("instance-type", type)] }),
  ]);
  const found = images?.Images?.[0];
  const size = types?.InstanceTypes?.[0];
  const zones = (offerings.InstanceTypeOfferings ?? []).map(({ Location }) => Location).sort();
  if (!found)
    return problem(`${settings.region} has no image ${image} that this account may use`, "Give an AMI of that region.");
  if (!size)
    return problem(`${settings.region} has no instance type ${type}`, "Set `ec2.instanceType` to one that it has.");
  if (!zones.includes(zone))
    return problem(
      `${zone} does not offer ${type}`,
      `Set \`ec2.zone\` to one that does: ${zones.join(", ") || "there is none"}.`,
    );
  if (found.Platform?.toLowerCase() === "windows") return problem(`${image} is a Windows image`, "Use Linux.");
  if (!size.ProcessorInfo?.SupportedArchitectures?.some((architecture) => architecture === found.Architecture)) {
    return problem(
      `${image} is for ${found.Architecture}, which ${type} does not run`,
      "Set `ec2.instanceType` to a type for that processor.",
    );
  }
  const needed =
    found.BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === found.RootDeviceName)?.Ebs?.VolumeSize ?? 0;
  if (needed > diskGib) return problem(`${image} needs a disk of ${needed} GiB`, "Raise `ec2.diskGib`.");
  return { status: "ok", message: `${image} runs on ${type}` };
}

/** The guest role works only through the VPC's S3 endpoint, which leads only to its own region. */
async function checkGrantedBucket({ s3, settings }: Cloud, Bucket: string): Promise<CheckResult> {
  const region = await s3.headBucket({ Bucket }).then(
    ({ BucketRegion }) => BucketRegion ?? settings.region,
    (error: unknown) => (error instanceof AwsFailure ? error.bucketRegion : Promise.reject(error)),
  );
  if (region === settings.region) return { status: "ok", message: `${Bucket} is in ${region}` };
  const fix = `Guests reach only buckets in ${settings.region}.`;
  if (region === undefined)
    return { status: "advice", message: `the region of the bucket ${Bucket} could not be read.`, fix };
  return {
    status: "problem",
    message: `the bucket ${Bucket} is in ${region}`,
    fix: `${fix} Copy the data there, or change \`ec2.region\`.`,
  };
}

function launchesOf({ settings }: Cloud, { services, count }: Environment): Launch[] {
  const { instanceType, diskGib = DEFAULT_DISK_GIB, gateway } = settings;
  const guests = Object.entries(services).map(([name, service]) => {
    const type = instanceType ?? instanceTypeFor(service) ?? "";
    return { name, image: service.image, type, diskGib, count };
  });
  if (!gateway) return guests;
  const type = gateway.instanceType ?? DEFAULT_GATEWAY_TYPE;
  return [...guests, { name: "the gateway", image: gateway.image, type, diskGib: DEFAULT_DISK_GIB, count: 1 }];
}

function checkNames({ allow }: Environment): Checkup[] {
  const name = allow.find((pattern) => pattern.includes("_"));
  if (name === undefined) return [];
  const message = `DNS Firewall is documented to take only letters, digits and hyphens, so AWS may refuse ${name}.`;
  return [{ name: "allowed names", status: "advice", message, fix: "If it does, allow the name with a wildcard." }];
}

export async function checkup(cloud: Cloud, environment: Environment): Promise<Checkup[]> {
  const account = await checked("AWS credentials", async () => ({
    status: "ok",
    message: await cloud.requireAccount(),
  }));
  if (account.status === "problem") return [account];
  const launches = launchesOf(cloud, environment);
  const types = launches.flatMap(({ type, count }) => Array<string>(count).fill(type));
  const buckets = grantedBuckets(cloud.settings.grants ?? []);
  const checks = await Promise.all([
    ...launches.map((launch) => checked(`image of ${launch.name}`, () => checkLaunch(cloud, launch))),
    ...buckets.map((bucket) => checked(`bucket ${bucket}`, () => checkGrantedBucket(cloud, bucket))),
    checked("VPC quota", () => checkVpcQuota(cloud)),
    checked("vCPU quota", () => checkVcpuQuota(cloud, types)),
  ]);
  return [account, ...checks, ...checkNames(environment)];
}
