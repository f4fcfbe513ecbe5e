/** Lets inspect-ec2-sandbox start an instance for each sample, in the run's subnet and group. */
import { instanceTypeFor } from "../../../core/backends/ec2/instance-types.js";
import { bucketName, KEY_PREFIX, roleName, SAMPLES, tagValues, USE_TAG } from "../../../core/backends/ec2/names.js";
import { partitionOf } from "../../../core/backends/ec2/partitions.js";
import { InfrastructureError, InputError, RejectedError } from "../../../core/errors.js";
import { LABELS, ownershipLabels } from "../../../core/ownership.js";
import { formatProfile } from "../../../core/profile.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import { isRecord } from "../../../policy-packs/values.js";
import type { RunContext, Sandbox } from "../../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../../contract/harness.js";
import { eventually } from "../../system/poll.js";
import type { Cloud } from "./cloud.js";
import { filter, findInstances, ofRun, sandboxesOf, tagsOf } from "./inventory.js";

/** The fields of the provider's configuration that decide a sample's boundary. */
export type Site = Record<
  "region" | "vpc_id" | "subnet_id" | "security_group_id" | "instance_profile" | "s3_bucket" | "s3_key_prefix",
  string
>;

interface Choices {
  ami_id?: string;
  instance_type?: string;
  volume_size?: number;
  extra_tags: [string, string][];
}

function refuse(message: string, fix: string): never {
  throw new RejectedError({ message: `the sample's EC2 configuration ${message}`, fix });
}

/** What a sample chooses for itself. It may repeat the run's site, but not depart from it. */
export function choicesOf(config: unknown, site: Site): Choices {
  if (config !== null && !isRecord(config))
    return refuse("is a file, which the provider does not read", "Give none, or an Ec2SandboxEnvironmentConfig.");
  const { ami_id, instance_type, volume_size, extra_tags, ...rest } = config ?? {};
  for (const [key, value] of Object.entries(rest)) {
    if (!Object.hasOwn(site, key)) refuse(`has \`${key}\`, which no rule understands`, "Remove it.");
    if (value && value !== site[key as keyof Site])
      refuse(`sets \`${key}\` to something that is not the run's`, "Remove it.");
  }
  const tags: unknown = extra_tags ?? [];
  const isPair = (tag: unknown): tag is [string, string] =>
    Array.isArray(tag) && tag.length === 2 && tag.every((part) => typeof part === "string");
  if (!Array.isArray(tags) || !tags.every(isPair))
    return refuse("has `extra_tags` that are not pairs of text", "Correct them.");
  if (typeof instance_type === "string" && instance_type.includes(".metal"))
    refuse("asks for bare metal, which is no virtual machine", "Use another type.");
  return {
    ...(typeof ami_id === "string" && ami_id !== "" && { ami_id }),
    ...(typeof instance_type === "string" && { instance_type }),
    ...(typeof volume_size === "number" && { volume_size }),
    // The run's own tags are added afresh, so that no sample can leave the time limit or pose as the gateway.
    extra_tags: tags.filter(([key]) => !key.toLowerCase().startsWith("sandfleet.")),
  };
}

export class Ec2Harness implements Harness {
  readonly provider = "ec2";
  readonly identityAttribute = "instance_id";
  private known?: Site;

  constructor(
    private readonly cloud: Cloud,
    private readonly context: RunContext,
  ) {
    if (partitionOf(cloud.settings.region)?.dnsSuffix !== "amazonaws.com") {
      throw new InputError({
        message: `inspect-ec2-sandbox cannot reach S3 in ${cloud.settings.region}`,
        fix: "Use a region outside China.",
      });
    }
  }

  private async site(): Promise<Site> {
    if (this.known) return this.known;
    const { ec2, settings } = this.cloud;
    const { run } = this.context.ownership;
    const Filters = [ofRun(run), filter(`tag:${USE_TAG}`, SAMPLES)];
    const [{ Subnets: [subnet] = [] }, { SecurityGroups: [group] = [] }] = await Promise.all([
      ec2.describeSubnets({ Filters }),
      ec2.describeSecurityGroups({ Filters }),
    ]);
    if (!subnet?.SubnetId || !group?.GroupId)
      throw new InfrastructureError({ message: `the network of ${run} is gone`, fix: "Start a new run." });
    this.known = {
      region: settings.region,
      vpc_id: `${subnet.VpcId}`,
      subnet_id: subnet.SubnetId,
      security_group_id: group.GroupId,
      instance_profile: roleName(run, "guest"),
      s3_bucket: bucketName(run, settings.accountId),
      s3_key_prefix: KEY_PREFIX,
    };
    return this.known;
  }

  private tags(more: Record<string, string> = {}): [string, string][] {
    const { ownership, environment } = this.context;
    return Object.entries(
      tagValues({ ...ownershipLabels(ownership, formatProfile(environment.profile)), [USE_TAG]: SAMPLES, ...more }),
    );
  }

  /** The image and type of the environment's default service. With no image, the provider takes the current Ubuntu. */
  private machine(): { ami_id: string; instance_type: string } {
    const { services, defaultService = "" } = this.context.environment;
    const service = services[defaultService];
    return {
      ami_id: service?.image ?? "",
      instance_type: this.cloud.settings.instanceType ?? (service && instanceTypeFor(service)) ?? "t3.large",
    };
  }

  async variables(): Promise<Record<string, string>> {
    const { accountId, region } = this.cloud.settings;
    const extra_tags_str = this.tags()
      .map((tag) => tag.join("="))
      .join(";");
    const fields = Object.entries({ ...(await this.site()), ...this.machine(), extra_tags_str });
    return {
      ...Object.fromEntries(fields.map(([key, value]) => [`INSPECT_EC2_SANDBOX_${key.toUpperCase()}`, value])),
      SANDFLEET_EC2_RUNNER_ROLE: `arn:${partitionOf(region)?.name}:iam::${accountId}:role/${roleName(this.context.ownership.run, "runner")}`,
    };
  }

  /** The provider cannot ask for encryption, so it must come from the account or the image. */
  private async requireEncryption(image: string): Promise<void> {
    const { ec2 } = this.cloud;
    if ((await ec2.getEbsEncryptionByDefault({})).EbsEncryptionByDefault) return;
    const mappings =
      image === "" ? [] : ((await ec2.describeImages({ ImageIds: [image] })).Images?.[0]?.BlockDeviceMappings ?? []);
    const disks = mappings.flatMap(({ Ebs }) => Ebs ?? []);
    if (disks.length > 0 && disks.every(({ Encrypted }) => Encrypted)) return;
    refuse(
      "would give a disk that is not encrypted",
      "Use an encrypted AMI, or turn on EBS encryption by default in this region.",
    );
  }

  async admit({ name, config }: SampleRequest): Promise<Admission> {
    const { services } = this.context.environment;
    if (Object.keys(services).length > 1)
      refuse("can start one instance, and the environment has several services", "Keep one service.");
    const site = await this.site();
    const { extra_tags, ...choices } = choicesOf(config, site);
    const template = { ...site, ...this.machine(), volume_size: this.cloud.settings.diskGib, ...choices };
    await this.requireEncryption(template.ami_id);
    const tags = [...extra_tags, ...this.tags({ [LABELS.sandbox]: name, [LABELS.service]: "default" })];
    return {
      config: { ...template, extra_tags: tags },
      template: [template.ami_id || "ubuntu", template.instance_type].join("-"),
      services: { default: { image: template.ami_id } },
      rendered: JSON.stringify(template, null, 2),
    };
  }

  async adopt({ name }: SampleRequest, identities: Record<string, string>): Promise<Sandbox> {
    const { cloud } = this;
    const InstanceId = `${identities.default}`;
    const instances = await eventually(
      { what: `${InstanceId} to be listed with the run's tags`, seconds: 30 },
      async () => {
        const found = await findInstances(cloud, ofRun(this.context.ownership.run), filter("instance-id", InstanceId));
        return found.some((instance) => tagsOf(instance)[LABELS.sandbox] === name) ? found : undefined;
      },
    );
    // The provider cannot ask for this either. The sample's first command comes after it.
    await cloud.ec2.modifyInstanceMetadataOptions({
      InstanceId,
      HttpEndpoint: "enabled",
      HttpTokens: "required",
      HttpPutResponseHopLimit: 1,
    });
    await eventually({ what: `${InstanceId} to require IMDSv2`, seconds: 120 }, async () => {
      const options = (await findInstances(cloud, filter("instance-id", InstanceId)))[0]?.MetadataOptions;
      return (options?.HttpTokens === "required" && options.State !== "pending") || undefined;
    });
    const gateways = await findInstances(
      cloud,
      ofRun(this.context.ownership.run),
      filter(`tag:${LABELS.service}`, GATEWAY_SERVICE),
    );
    return sandboxesOf([...instances, ...gateways])[0] as Sandbox;
  }
}
