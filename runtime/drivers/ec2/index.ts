import type { Readable } from "node:stream";
import { settingsOf } from "../../../core/backends/ec2/index.js";
import { SAMPLES, USE_TAG } from "../../../core/backends/ec2/names.js";
import { InfrastructureError } from "../../../core/errors.js";
import { launchOf, launchScript } from "../../../core/launch.js";
import type {
  Checkup,
  Diagnostic,
  Driver,
  ExecOptions,
  ExecResult,
  LabelledRun,
  Place,
  RunContext,
  Sandbox,
  SnapshotSink,
  Target,
} from "../../contract/driver.js";
import type { EgressLog } from "../../contract/egress.js";
import type { Harness } from "../../contract/harness.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { parseGatewayLog } from "../shared/gateway-log.js";
import { sinceCursor } from "../shared/unseen.js";
import { Bucket } from "./bucket.js";
import { checkup } from "./checkup.js";
import { Cloud } from "./cloud.js";
import { Guest } from "./guest.js";
import { filter, findInstances, idsOf, labelledRuns, ofRun, sandboxesOf } from "./inventory.js";
import { waitUntilReady } from "./readiness.js";
import { snapshotSandbox, stopSandbox, suspendSandbox } from "./snapshot.js";
import type { Surveyor } from "./survey.js";
import { download, upload } from "./transfer.js";

const FAILURES: [RegExp, string][] = [
  [/VcpuLimitExceeded|InstanceLimitExceeded/, "Lower `count`, or ask AWS for a higher quota of vCPUs."],
  [/LimitExceeded/, "Run `sandfleet reap`, or ask AWS for a higher quota: each run takes a VPC."],
  [/InsufficientInstanceCapacity|Unsupported:|availability ?zone/i, "Set `ec2.zone` to another zone."],
  [/UnauthorizedOperation|AccessDenied/, "Use credentials that may create VPCs, instances, buckets and IAM roles."],
];

class Ec2Driver implements Driver {
  readonly egressEverySeconds = 300;
  private readonly cloud: Cloud;
  private readonly run: string;
  private surveyor?: Promise<Surveyor>;

  constructor(private readonly context: RunContext) {
    this.cloud = new Cloud(settingsOf(context.environment));
    this.run = context.ownership.run;
  }

  private guest({ sandbox, service }: Target): Guest {
    if (service.isRunning) return new Guest(this.cloud, new Bucket(this.cloud, this.run), service.id);
    throw new InfrastructureError({
      message: `${sandbox.name}/${service.name} is not running`,
      fix: `Save and end it with \`sandfleet destroy ${this.run}\`.`,
    });
  }

  async identity(): Promise<Place[]> {
    const { region, accountId } = this.cloud.settings;
    await this.cloud.requireAccount();
    return [{ name: "account", address: region, id: accountId }];
  }

  checkup(): Promise<Checkup[]> {
    return checkup(this.cloud, this.context.environment);
  }

  explainFailure(diagnostics: Diagnostic[]): ReturnType<NonNullable<Driver["explainFailure"]>> {
    for (const [pattern, fix] of FAILURES) {
      const found = diagnostics.find(({ message }) => pattern.test(message));
      if (found)
        return { path: ["ec2"], message: `AWS refused ${found.resource ?? "a resource"}: ${found.message}`, fix };
    }
    return undefined;
  }

  waitUntilReady(signal?: AbortSignal): Promise<void> {
    const { count, services } = this.context.environment;
    const gateways = this.cloud.settings.gateway ? 1 : 0;
    return waitUntilReady(this.cloud, this.run, count * Object.keys(services).length + gateways, signal);
  }

  listRuns(): Promise<LabelledRun[]> {
    return labelledRuns(this.cloud);
  }

  async sandboxes(): Promise<Sandbox[]> {
    return sandboxesOf(await findInstances(this.cloud, ofRun(this.run)));
  }

  async exec(target: Target, command: string[], options: ExecOptions): Promise<ExecResult> {
    const launch = launchOf(this.context.environment, target.service.name);
    const script = launchScript(command, { ...launch, user: options.user ?? launch.user });
    return { status: await this.guest(target).run(script, options) };
  }

  isDirectory(target: Target, path: string): Promise<boolean> {
    return this.guest(target).files.isDirectory(path);
  }

  upload(target: Target, directory: string, tar: Readable): Promise<void> {
    return upload(this.guest(target), directory, tar);
  }

  download(target: Target, path: string): Promise<Readable> {
    return download(this.guest(target), path);
  }

  async survey(target: Target): Promise<Surroundings> {
    this.surveyor ??= import("./survey.js").then(({ Surveyor }) => new Surveyor(this.cloud, this.context));
    return (await this.surveyor).survey(target);
  }

  runProbe(target: Target, perl: string, signal: AbortSignal): Promise<string> {
    return this.guest(target).files.runProbe(perl, signal);
  }

  async egressLog({ gateway, services }: Sandbox, cursor?: string): Promise<EgressLog> {
    if (!gateway?.isRunning) throw new Error("the gateway is not running");
    const { connectionLines, blockedQueries } = await import("./egress-log.js");
    const ids = services.map(({ id }) => id);
    const instances = await findInstances(this.cloud, filter("instance-id", ...ids));
    const connections = instances.map(({ PrivateIpAddress }) =>
      connectionLines(this.cloud, gateway.id, `${PrivateIpAddress}`).then(parseGatewayLog),
    );
    return sinceCursor((await Promise.all([blockedQueries(this.cloud, this.run, ids), ...connections])).flat(), cursor);
  }

  snapshot(sandbox: Sandbox, sink: SnapshotSink, { last }: { last: boolean }): Promise<void> {
    return snapshotSandbox(this.cloud, this.run, sandbox, sink, last);
  }

  suspend(sandbox: Sandbox): Promise<void> {
    return suspendSandbox(this.cloud, sandbox);
  }

  stop(sandbox: Sandbox): Promise<void> {
    return stopSandbox(this.cloud, sandbox);
  }

  async removeUnmanaged(): Promise<void> {
    const ids = idsOf(await findInstances(this.cloud, ofRun(this.run), filter(`tag:${USE_TAG}`, SAMPLES)));
    if (ids.length > 0) await (await import("./sweep.js")).terminate(this.cloud, this.run, ids);
  }

  async sweep(): Promise<string[]> {
    return (await import("./sweep.js")).sweep(this.cloud, this.run);
  }

  async harness(): Promise<Harness> {
    return new (await import("./harness.js")).Ec2Harness(this.cloud, this.context);
  }
}

export function openDriver(context: RunContext): Driver {
  return new Ec2Driver(context);
}
