/** The run's transfer bucket, from outside. */
import { randomBytes } from "node:crypto";
import type { Readable } from "node:stream";
import { GetObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";
import { bucketName, KEY_PREFIX } from "../../../core/backends/ec2/names.js";
import { MIB } from "../../../core/quantities.js";
import { type Cloud, ifMissing } from "./cloud.js";

const PART_BYTES = 16 * MIB;
/** A URL is useless to anyone once its object is deleted, and dies sooner with temporary credentials. */
const URL_SECONDS = 12 * 3600;

async function* parts(source: AsyncIterable<Buffer | string>): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  for await (const chunk of source) {
    if (size >= PART_BYTES) {
      yield Buffer.concat(held);
      [held, size] = [[], 0];
    }
    held.push(Buffer.from(chunk));
    size += Buffer.byteLength(chunk);
  }
  yield Buffer.concat(held);
}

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

  /** Guests share one role and cannot list the bucket, so a name that cannot be guessed keeps them apart. */
  newFolder(kind: "exec" | "transfer"): string {
    return `${KEY_PREFIX}${kind}/${randomBytes(16).toString("hex")}`;
  }

  url(method: "GET" | "PUT", Key: string): Promise<string> {
    const [{ s3 }, object, options] = [this.cloud, { Bucket: this.name, Key }, { expiresIn: URL_SECONDS }];
    return method === "GET"
      ? getSignedUrl(s3, new GetObjectCommand(object), options)
      : getSignedUrl(s3, new PutObjectCommand(object), options);
  }

  async put(Key: string, Body: Buffer | string): Promise<void> {
    await this.cloud.s3.putObject({ ...this.where, Key, Body });
  }

  /** A stream of any length, with one part in memory at a time. */
  async putStream(Key: string, source: AsyncIterable<Buffer | string>): Promise<void> {
    const { s3 } = this.cloud;
    const Parts: { PartNumber: number; ETag?: string }[] = [];
    let upload: { Bucket: string; Key: string; UploadId: string | undefined } | undefined;
    try {
      for await (const Body of parts(source)) {
        if (!upload && Body.length < PART_BYTES) return await this.put(Key, Body);
        upload ??= { ...this.where, Key, UploadId: (await s3.createMultipartUpload({ ...this.where, Key })).UploadId };
        const PartNumber = Parts.length + 1;
        Parts.push({ PartNumber, ETag: (await s3.uploadPart({ ...upload, PartNumber, Body })).ETag });
      }
      if (upload) await s3.completeMultipartUpload({ ...upload, MultipartUpload: { Parts } });
    } catch (error) {
      if (upload) await s3.abortMultipartUpload(upload).catch(() => {});
      throw error;
    }
  }

  async get(Key: string): Promise<Readable | undefined> {
    return (await this.cloud.s3.getObject({ ...this.where, Key }).catch(ifMissing))?.Body as Readable | undefined;
  }

  async empty(Prefix = ""): Promise<void> {
    const { s3 } = this.cloud;
    let ContinuationToken: string | undefined;
    do {
      const page = await s3.listObjectsV2({ ...this.where, Prefix, ContinuationToken });
      const Objects = (page.Contents ?? []).map(({ Key }) => ({ Key }));
      if (Objects.length > 0) await s3.deleteObjects({ ...this.where, Delete: { Objects, Quiet: true } });
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  /** What cannot be deleted now expires in a day. */
  async discard(...folders: string[]): Promise<void> {
    await Promise.allSettled(folders.map((folder) => this.empty(`${folder}/`)));
  }
}
