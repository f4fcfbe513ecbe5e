import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { bucketName, KEY_PREFIX } from "../../core/backends/ec2/names.js";
import { bucketPolicy } from "./policies.js";
import { type AwsScope, Place } from "./scope.js";

export interface TransferBucketArgs {
  scope: AwsScope;
}

/** Where command output and copied files pass through: private, TLS only, and emptied after a day. */
export class TransferBucket extends pulumi.ComponentResource {
  readonly bucket: pulumi.Output<string>;
  /** The policies of the other components admit only keys below this. */
  readonly keyPrefix: pulumi.Output<string>;

  constructor(name: string, args: TransferBucketArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:TransferBucket", name, {}, opts);
    const place = new Place(args.scope);
    const child = { parent: this };
    // New buckets use SSE-S3. SSE-KMS would refuse the version 2 signatures that Inspect's provider makes in older regions.
    const { bucket } = new aws.s3.Bucket(
      `${name}/bucket`,
      { bucket: bucketName(place.run, place.accountId), forceDestroy: true, tags: place.tags(`${name}/bucket`) },
      child,
    );
    const block = new aws.s3.BucketPublicAccessBlock(
      `${name}/bucket-private`,
      { bucket, blockPublicAcls: true, blockPublicPolicy: true, ignorePublicAcls: true, restrictPublicBuckets: true },
      child,
    );
    // S3 refuses two changes to one bucket's configuration at once.
    const policy = new aws.s3.BucketPolicy(
      `${name}/bucket-policy`,
      { bucket, policy: bucketPolicy(place) },
      { ...child, dependsOn: block },
    );
    const expiry = { days: 1 };
    new aws.s3.BucketLifecycleConfiguration(
      `${name}/bucket-expiry`,
      {
        bucket,
        rules: [
          {
            id: "expire",
            status: "Enabled",
            filter: { prefix: KEY_PREFIX },
            expiration: expiry,
            abortIncompleteMultipartUpload: { daysAfterInitiation: 1 },
          },
        ],
      },
      { ...child, dependsOn: policy },
    );
    this.bucket = bucket;
    this.keyPrefix = pulumi.output(KEY_PREFIX);
    this.registerOutputs({ bucket: this.bucket, keyPrefix: this.keyPrefix });
  }
}
