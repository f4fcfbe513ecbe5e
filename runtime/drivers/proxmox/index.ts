import type { Readable } from "node:stream";
import { GUEST_PATHS, guestLaunchScript } from "../../../core/backends/proxmox/guest.js";
import { FIRST_VM_ID } from "../../../core/backends/proxmox/ids.js";
import { settingsOf, subnetsNeeded } from "../../../core/backends/proxmox/index.js";
import { labelsOfVm, PROXMOX_LABELS } from "../../../core/backends/proxmox/labels.js";
import { pickSubnets } from "../../../core/backends/proxmox/layout.js";
import { InfrastructureError, type Problem } from "../../../core/errors.js";
import { launchOf } from "../../../core/launch.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { ProxmoxPlacement } from "../../../stacks/proxmox.js";
import type {
  Checkup,
  Diagnostic,
  Driver,
  ExecOptions,
  ExecResult,
  LabelledRun,
  LiveService,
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
import { GuestFiles } from "../shared/guest-files.js";
import { SharedReading } from "../shared/live-readings.js";
import { Guest } from "./agent.js";
import { Api, unlessGone } from "./api.js";
import { openConnection, rememberEndpoint, trustFile } from "./connection.js";
import { disconnectVm, labelledVms, listRuns, removeVms, sandboxesOf, stopVm, sweep, vmPath } from "./inventory.js";
import { backUp } from "./snapshot.js";
import type { SandboxView } from "./survey.js";

/** One round of probes reads a sandbox's configuration once. */
const VIEW_LIFE_MS = 1000;
const MOST_LOG_BYTES = 32 * 2 ** 20;

class ProxmoxDriver implements Driver {
  private connected?: Promise<Api>;
  private readonly views = new WeakMap<Sandbox, SharedReading<SandboxView>>();

  constructor(private readonly context: RunContext) {}

  private api(): Promise<Api> {
    this.connected ??= openConnection(this.context).then(
      (connection) => new Api(connection, settingsOf(this.context.environment).node),
    );
    return this.connected;
  }

  private async guest(service: LiveService): Promise<Guest> {
    if (service.isRunning) return new Guest(await this.api(), vmPath(service));
    throw new InfrastructureError({
      message: `${service.name} (VM ${service.id}) is not running`,
      fix: "Its disk can still be snapshotted.",
    });
  }

  private async files(service: LiveService): Promise<GuestFiles> {
    const guest = await this.guest(service);
    return new GuestFiles(service.name, (script, options) => guest.run(script, options));
  }

  async identity(): Promise<Place[]> {
    return [{ name: "cluster", address: (await this.api()).connection.endpoint }];
  }

  async engineVariables(): Promise<Record<string, string>> {
    const { caFile, fingerprint } = settingsOf(this.context.environment);
    const file = (caFile ?? fingerprint) && trustFile((await this.api()).connection);
    return file ? { SSL_CERT_FILE: file } : {};
  }

  async checkup(): Promise<Checkup[]> {
    return (await import("./checkup.js")).checkCluster(() => this.api(), this.context.environment);
  }

  async platformCheckup(): Promise<Checkup[]> {
    const { checkManagementSet } = await import("./platform-checkup.js");
    return [{ name: "proxmox management", ...(await checkManagementSet(await this.api(), this.context.environment)) }];
  }

  async place(attempt: number): Promise<ProxmoxPlacement> {
    const { environment, ownership } = this.context;
    const { addressRange: range, hostAddresses = [] } = settingsOf(environment);
    const [api, { clusterAddresses, publicIpv4 }] = await Promise.all([this.api(), import("./boundary.js")]);
    const [vnets, cluster] = await Promise.all([api.list("/cluster/sdn/vnets"), clusterAddresses(api)]);
    const taken = { takenVnets: new Set(vnets.map(({ vnet }) => `${vnet}`)), takenAddresses: cluster.networks };
    const { endpoint } = api.connection;
    rememberEndpoint(this.context, endpoint);
    return {
      endpoint,
      subnets: pickSubnets({ range, count: subnetsNeeded(environment), seed: `${ownership.run}/${attempt}`, ...taken }),
      hostAddresses: [...new Set([...hostAddresses, ...publicIpv4(cluster.addresses)])],
    };
  }

  explainFailure(diagnostics: Diagnostic[]): Problem | "collision" | undefined {
    if (diagnostics.some(({ message }) => /vnet.*already (defined|exists)|config file already exists/i.test(message)))
      return "collision";
    const ssh = diagnostics.find(({ message }) => /\bssh\b/i.test(message));
    return (
      ssh && {
        message: `the user data could not be uploaded: ${ssh.message}`,
        fix: "Set PROXMOX_VE_SSH_USERNAME, and give that user's key to ssh-agent.",
      }
    );
  }

  async waitUntilReady(signal?: AbortSignal): Promise<void> {
    const { environment, ownership } = this.context;
    await (await import("./start.js")).startRun(await this.api(), environment, ownership.run, signal);
  }

  async listRuns(): Promise<LabelledRun[]> {
    return listRuns(await this.api());
  }

  async sandboxes(): Promise<Sandbox[]> {
    return sandboxesOf(await labelledVms(await this.api(), this.context.ownership.run));
  }

  async exec({ service }: Target, command: string[], options: ExecOptions): Promise<ExecResult> {
    const launch = service.name === GATEWAY_SERVICE ? {} : launchOf(this.context.environment, service.name);
    const script = guestLaunchScript(command, { ...launch, user: options.user ?? launch.user });
    return { status: await (await this.guest(service)).run(script, options) };
  }

  async isDirectory({ service }: Target, path: string): Promise<boolean> {
    return (await this.files(service)).isDirectory(path);
  }

  async upload({ service }: Target, directory: string, tar: Readable): Promise<void> {
    await (await this.files(service)).upload(directory, tar);
  }

  async download({ service }: Target, path: string): Promise<Readable> {
    return (await this.files(service)).download(path);
  }

  async survey(target: Target): Promise<Surroundings> {
    const [api, { viewOf, surroundingsOf }] = await Promise.all([this.api(), import("./survey.js")]);
    const { sandbox } = target;
    const view =
      this.views.get(sandbox) ?? new SharedReading(VIEW_LIFE_MS, () => viewOf(api, this.context.environment, sandbox));
    this.views.set(sandbox, view);
    return surroundingsOf(await view.get(), target);
  }

  async runProbe({ service }: Target, perl: string, signal: AbortSignal): Promise<string> {
    return (await this.files(service)).runProbe(perl, signal);
  }

  /** The cursor is the number of lines read. A line that is still being written is left for the next read. */
  async egressLog(sandbox: Sandbox, cursor = "0"): Promise<EgressLog> {
    const { gateway, services } = sandbox;
    const [first] = services;
    if (!gateway?.isRunning || !first) throw new Error("the gateway is not running");
    const { description } = await (await this.api()).get(`${vmPath(first)}/config`);
    const start = Number(labelsOfVm(description)[PROXMOX_LABELS.logStart]) || 0;
    const linesRead = Number(cursor);
    const script = `[ -f ${GUEST_PATHS.gatewayLog} ] && tail -c +${start + 1} ${GUEST_PATHS.gatewayLog} | tail -n +${linesRead + 1} | head -c ${MOST_LOG_BYTES}`;
    const text = await (await this.files(gateway)).outputOf("read the log", script);
    const lines = text.split("\n").slice(0, -1);
    const log = { requests: parseGatewayLog(lines), gaps: [], cursor: `${linesRead + lines.length}` };
    if (Buffer.byteLength(text) < MOST_LOG_BYTES || lines.length === 0) return log;
    const rest = await this.egressLog(sandbox, log.cursor);
    return { ...rest, requests: [...log.requests, ...rest.requests] };
  }

  async snapshot(sandbox: Sandbox, sink: SnapshotSink, { last }: { last: boolean }): Promise<void> {
    const api = await this.api();
    const { backupStorage } = settingsOf(this.context.environment);
    if (last) await this.stop(sandbox);
    // A node runs one vzdump at a time.
    for (const service of sandbox.services) {
      await sink.part({ service: service.name, name: "disks" }, async () => {
        sink.reference(service.name, await backUp(api, service, backupStorage, sink.label));
        return undefined;
      });
    }
  }

  async restoreDisks({ services }: Sandbox, snapshots: Record<string, string>): Promise<void> {
    const [api, { restoreDisks }] = await Promise.all([this.api(), import("./restore.js")]);
    for (const vm of await labelledVms(api, this.context.ownership.run)) {
      const service = services.find(({ id }) => id === `${vm.id}`);
      if (service) await restoreDisks(api, vm, `${snapshots[service.name]}`, settingsOf(this.context.environment));
    }
  }

  readonly setupDoor: Driver["setupDoor"] = {
    open: async ({ gateway }, door) => {
      const { openSetupDoor } = await import("./gateway.js");
      if (gateway) await openSetupDoor(await this.guest(gateway), this.context.environment, door);
    },
    close: async ({ gateway }) => {
      const { closeSetupDoor } = await import("./gateway.js");
      return gateway ? closeSetupDoor(await this.guest(gateway)) : { requests: [], gaps: [] };
    },
  };

  /** A VM that is merely paused would lose what it has not written out, so its links go down first, and then it stops. */
  async suspend(sandbox: Sandbox): Promise<void> {
    const api = await this.api();
    // A VM that is locked cannot be changed, and is stopped all the same.
    await Promise.allSettled(sandbox.services.map((service) => disconnectVm(api, vmPath(service))));
    await this.stop(sandbox);
  }

  /** The gateway runs on, so that its log can still be read. */
  async stop({ services }: Sandbox): Promise<void> {
    const api = await this.api();
    const stop = async (service: LiveService): Promise<void> => {
      // Cutting the power loses what the guest has not written out; a guest that does not answer is stopped all the same.
      await new Guest(api, vmPath(service)).step("sync", undefined, AbortSignal.timeout(15_000)).catch(() => {});
      await stopVm(api, vmPath(service)).catch(unlessGone);
    };
    await Promise.all(services.map(stop));
  }

  /** A harness's clones take the lowest free ids. */
  async removeUnmanaged(): Promise<void> {
    const api = await this.api();
    await removeVms(
      api,
      (await labelledVms(api, this.context.ownership.run)).filter(({ id }) => id < FIRST_VM_ID),
    );
  }

  async sweep(): Promise<string[]> {
    return sweep(await this.api(), this.context.ownership.run, settingsOf(this.context.environment).snippetStorage);
  }

  /** The token's rights on a VM come from its pool. So for a VM that is gone, Proxmox answers 403. */
  async failedOnWhatIsGone(diagnostics: Diagnostic[]): Promise<boolean> {
    const api = await this.api();
    const isGone = async ({ message }: Diagnostic): Promise<boolean> => {
      const vmid = /Permission check failed.*\/(?:vms|qemu)\/(\d+)/.exec(message)?.[1];
      // Anyone may ask whether an id is free, and gets an error if it is not.
      return vmid !== undefined && api.get("/cluster/nextid", { vmid }).then(Boolean, () => false);
    };
    return diagnostics.length > 0 && (await Promise.all(diagnostics.map(isGone))).every(Boolean);
  }

  async harness(): Promise<Harness> {
    return new (await import("./harness.js")).ProxmoxHarness(this.context, await this.api());
  }
}

export function openDriver(context: RunContext): Driver {
  return new ProxmoxDriver(context);
}
