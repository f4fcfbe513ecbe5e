/** The run's transfer bucket, from outside. */
import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { GetObjectCommand, PutObjectCommand, paginateListObjectsV2 } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { bucketName, KEY_PREFIX } from "../../../core/backends/ec2/names.js";
import { MIB } from "../../../core/quantities.js";
import { type Cloud, ifMissing } from "./cloud.js";

const PART_BYTES = 16 * MIB;
/** A command's input may be hours in coming. The URL is useless once its object is deleted. */
const GET_URL_SECONDS = 12 * 3600;
/** Until then the guest could hand the URL to anyone, who could write that key. SSM may take 10 minutes to deliver it. */
const PUT_URL_SECONDS = 15 * 60;

export class Bucket {
  readonly name: string;

  constructor(
    private readonly cloud: Cloud,
    run: string,
  ) {
    this.name = bucketName(run, cloud.settings.accountId);
  }

  private get where(): { Bucket: string; ExpectedBucketOwner: string } {
    return { Bucket: this.name, ExpectedBucketOwner: this.cloud.settings.accountId };
  }

  /** The guests' role has no access here: a guest reaches only the keys for which it is given a URL. */
  newFolder(): string {
    return `${KEY_PREFIX}transfer/${randomBytes(16).toString("hex")}`;
  }

  urlToGet(Key: string): Promise<string> {
    return getSignedUrl(this.cloud.s3, new GetObjectCommand({ Bucket: this.name, Key }), {
      expiresIn: GET_URL_SECONDS,
    });
  }

  urlToPut(Key: string): Promise<string> {
    return getSignedUrl(this.cloud.s3, new PutObjectCommand({ Bucket: this.name, Key }), {
      expiresIn: PUT_URL_SECONDS,
    });
  }

  async put(Key: string, Body: Buffer | string): Promise<void> {
    await this.cloud.s3.putObject({ ...this.where, Key, Body });
  }

  async putStream(Key: string, Body: Readable): Promise<void> {
    const params = { ...this.where, Key, Body };
    await new Upload({ client: this.cloud.s3, params, partSize: PART_BYTES, queueSize: 2 }).done();
  }

  async get(Key: string): Promise<Readable | undefined> {
    return (await this.cloud.s3.getObject({ ...this.where, Key }).catch(ifMissing))?.Body as Readable | undefined;
  }

  async empty(Prefix = ""): Promise<void> {
    const { s3 } = this.cloud;
    for await (const { Contents = [] } of paginateListObjectsV2({ client: s3 }, { ...this.where, Prefix })) {
      const Objects = Contents.map(({ Key }) => ({ Key }));
      if (Objects.length > 0) await s3.deleteObjects({ ...this.where, Delete: { Objects, Quiet: true } });
    }
  }

  /** What cannot be deleted now expires in a day. */
  async discard(folder: string): Promise<void> {
    await this.empty(`${folder}/`).catch(() => {});
  }
}
