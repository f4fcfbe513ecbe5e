import type { _InstanceType } from "@aws-sdk/client-ec2";
import { DEFAULT_DISK_GIB, DEFAULT_GATEWAY_TYPE, instanceTypeFor } from "../../../core/backends/ec2/instance-types.js";
import type { Environment } from "../../../core/environment/environment.js";
import { type CheckResult, checked } from "../../contract/checkups.js";
import type { Checkup } from "../../contract/driver.js";
import { type Cloud, unless } from "./cloud.js";

interface Launch {
  image?: string;
  type?: string;
  diskGib: number;
}

async function checkLaunch({ ec2, settings }: Cloud, { image = "", type, diskGib }: Launch): Promise<CheckResult> {
  const problem = (message: string, fix: string): CheckResult => ({ status: "problem", message, fix });
  const [images, types] = await Promise.all([
    ec2.describeImages({ ImageIds: [image] }).catch(unless(/^InvalidAMIID/)),
    ec2.describeInstanceTypes({ InstanceTypes: [type as _InstanceType] }).catch(unless(/^InvalidInstanceType/)),
  ]);
  const [[found] = [], [size] = []] = [images?.Images, types?.InstanceTypes];
  if (!found)
    return problem(`${settings.region} has no image ${image} that this account may use`, "Give an AMI of that region.");
  if (!size)
    return problem(`${settings.region} has no instance type ${type}`, "Set `ec2.instanceType` to one that it has.");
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

export async function checkup(cloud: Cloud, { services }: Environment): Promise<Checkup[]> {
  const account = await checked("AWS credentials", async () => ({
    status: "ok",
    message: await cloud.requireAccount(),
  }));
  if (account.status === "problem") return [account];
  const { instanceType, diskGib = DEFAULT_DISK_GIB, gateway } = cloud.settings;
  const launches = Object.entries(services).map(([name, service]): [string, Launch] => [
    name,
    { image: service.image, type: instanceType ?? instanceTypeFor(service), diskGib },
  ]);
  if (gateway)
    launches.push([
      "the gateway",
      { image: gateway.image, type: gateway.instanceType ?? DEFAULT_GATEWAY_TYPE, diskGib: DEFAULT_DISK_GIB },
    ]);
  return [
    account,
    ...(await Promise.all(
      launches.map(([name, launch]) => checked(`image of ${name}`, () => checkLaunch(cloud, launch))),
    )),
  ];
}
