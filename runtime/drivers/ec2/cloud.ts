import { EC2 } from "@aws-sdk/client-ec2";
import { S3 } from "@aws-sdk/client-s3";
import { SSM } from "@aws-sdk/client-ssm";
import { STS } from "@aws-sdk/client-sts";
import type { Ec2Settings } from "../../../core/backends/ec2/index.js";
import { InfrastructureError, messageOf } from "../../../core/errors.js";
import { redact } from "../../../core/secrets.js";
import { field } from "../../../policy-packs/values.js";

export class AwsFailure extends InfrastructureError {
  /** The service's name for the error, such as `InvalidInstanceId`. */
  readonly code: string;
  /** S3 names a bucket's region even when it refuses or redirects a request. */
  readonly bucketRegion?: string;

  constructor(operation: string, error: unknown) {
    const code = error instanceof Error ? error.name : "";
    const isAboutCredentials = /Credentials|ExpiredToken|InvalidClientTokenId|AuthFailure/.test(code);
    super({
      message: `AWS could not ${operation}: ${code}: ${redact(messageOf(error))}`,
      fix: isAboutCredentials
        ? "Log in to AWS, or set AWS_PROFILE."
        : "Remove the cause and try again; `sandfleet doctor ENV` may name it.",
    });
    this.code = code;
    const region = ["$response", "headers", "x-amz-bucket-region"].reduce(field, error);
    this.bucketRegion = typeof region === "string" ? region : undefined;
  }
}

type Handler = (input: never) => Promise<unknown>;
type Middleware = (next: Handler, context: { commandName?: string }) => Handler;

/** Outside the SDK's own retries, which need the errors as they are. */
const explainErrors: Middleware = (next, context) => (input) =>
  next(input).catch((error: unknown) => {
    throw new AwsFailure(context.commandName?.replace(/Command$/, "") ?? "answer", error);
  });

export class Cloud {
  readonly ec2: EC2;
  readonly ssm: SSM;
  readonly s3: S3;
  private identity?: Promise<string>;

  constructor(readonly settings: Ec2Settings) {
    // On Node 20 the SDK would put a notice about its later releases into every command's standard error.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    this.ec2 = this.client(EC2);
    this.ssm = this.client(SSM);
    // By default a presigned PUT would carry the checksum of an empty body.
    this.s3 = this.client(S3, { requestChecksumCalculation: "WHEN_REQUIRED" });
  }

  client<Client extends { middlewareStack: { add(middleware: never, options: never): void } }>(
    Service: new (config: object) => Client,
    more: object = {},
  ): Client {
    const requestHandler = { connectionTimeout: 10_000, socketTimeout: 120_000 };
    const client = new Service({ region: this.settings.region, maxAttempts: 8, requestHandler, ...more });
    client.middlewareStack.add(explainErrors as never, { step: "initialize" } as never);
    return client;
  }

  /** The caller's ARN. In another account a search by label would find nothing, and call the run gone. */
  requireAccount(): Promise<string> {
    this.identity ??= this.client(STS, { maxAttempts: 3 })
      .getCallerIdentity({})
      .then(({ Account, Arn = "" }) => {
        if (Account === this.settings.accountId) return Arn;
        throw new InfrastructureError({
          message: `the AWS credentials are for account ${Account}, not ${this.settings.accountId}`,
          fix: "Set AWS_PROFILE, or correct `ec2.accountId`.",
        });
      })
      .catch((error: unknown) => {
        this.identity = undefined;
        throw error;
      });
    return this.identity;
  }
}

/** For `catch`: undefined for a failure with such a code, and the failure again for any other. */
export function unless(codes: RegExp): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof AwsFailure && codes.test(error.code)) return undefined;
    throw error;
  };
}

export const ifMissing = unless(/NotFound|NoSuch|^InvalidDocument$/);

type ItemOf<List> = List extends (infer Item)[] ? Item : never;

/** One list of every page that a paginator gives. */
export async function allItems<Page, Key extends keyof Page>(
  pages: AsyncIterable<Page>,
  key: Key,
): Promise<ItemOf<Page[Key]>[]> {
  const items: ItemOf<Page[Key]>[] = [];
  for await (const page of pages) items.push(...((page[key] ?? []) as ItemOf<Page[Key]>[]));
  return items;
}

export function chunks<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
