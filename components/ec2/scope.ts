import { tagValues } from "../../core/backends/ec2/names.js";
import { isAccountId, partitionOf } from "../../core/backends/ec2/partitions.js";
import { InputError } from "../../core/errors.js";
import { isRunId, LABELS } from "../../core/ownership.js";

/** Where and for whom resources are built. With these as plain values, every policy document is known at preview. */
export interface AwsScope {
  /** The provider's account. */
  accountId: string;
  /** The provider's region. */
  region: string;
  /** Components that work together share this. It starts their names, and policies match it as the tag `sandfleet.run`. */
  run: string;
  /** More tags for every resource. */
  tags?: Record<string, string>;
}

/** A checked scope, with what follows from it. */
export class Place {
  readonly accountId: string;
  readonly region: string;
  readonly run: string;
  readonly partition: string;
  readonly dnsSuffix: string;

  constructor(private readonly scope: AwsScope) {
    const partition = partitionOf(scope.region);
    if (!partition || !isAccountId(scope.accountId) || !isRunId(scope.run)) {
      throw new InputError({
        message: `${JSON.stringify([scope.accountId, scope.region, scope.run])} is not an account, a region and a run`,
        fix: "Give 12 digits, a region such as eu-west-2, and a name of lower-case letters, digits and hyphens.",
      });
    }
    this.accountId = scope.accountId;
    this.region = scope.region;
    this.run = scope.run;
    this.partition = partition.name;
    this.dnsSuffix = partition.dnsSuffix;
  }

  arn(service: string, resource: string): string {
    return `arn:${this.partition}:${service}:${service === "iam" ? "" : this.region}:${this.accountId}:${resource}`;
  }

  bucketArn(bucket: string): string {
    return `arn:${this.partition}:s3:::${bucket}`;
  }

  tags(name: string, more: Record<string, string> = {}): Record<string, string> {
    return tagValues({ ...this.scope.tags, Name: name, [LABELS.run]: this.run, ...more });
  }
}
