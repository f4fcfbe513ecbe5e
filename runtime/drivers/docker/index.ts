import { rmSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import type Dockerode from "dockerode";
import pLimit from "p-limit";
import { connect } from "../../../components/docker/daemon.js";
import { hostAddresses, isLocal } from "../../../components/docker/host-addresses.js";
import { imageKey } from "../../../components/docker/image-spec.js";
import { type HostPlacement, placeHosts, withPublicAddresses } from "../../../components/docker/placement.js";
import { AddressSet } from "../../../core/addresses.js";
import { InfrastructureError, InputError } from "../../../core/errors.js";
import { LABELS } from "../../../core/ownership.js";
import { hasDiskLimit } from "../../../core/tripwires.js";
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
import type { ImageFiles, RestoredImage } from "../../contract/snapshot.js";
import type { Surroundings } from "../../contract/surroundings.js";
import type { BlockedAttempts, DiskUse } from "../../contract/usage.js";
import { checkpointVariables } from "../../pulumi/state-store.js";
import { rejectedByRouter, unroutedIn } from "./blocked-attempts.js";
import { checkBuilds, checkDaemon } from "./checkup.js";
import { Daemon, ownedBy, unless } from "./daemon.js";
import { readEgressLog } from "./egress-log.js";
import { execWatched } from "./exec.js";
import { explainFailure } from "./failures.js";
import { download, isDirectory, upload } from "./files.js";
import { kill, pauseOrKill } from "./halt.js";
import { openImage } from "./image-files.js";
import { listRuns, listSandboxes, removeContainers, subnetsInUse, sweep } from "./inventory.js";
import { FirstProcesses, hasRefusedFork } from "./kernel-counters.js";
import { wasKilledFromOutside } from "./kills.js";
import { watchOtherContainers } from "./other-containers.js";
import { Prober } from "./prober.js";
import { requireStarted } from "./readiness.js";
import { surveyContainer, wasGivenGateway } from "./survey.js";

/** A socket in a folder that this user may not enter is not missing. */
function isMissing(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false }) === undefined;
}

function withGateway({ services, gateway }: Sandbox): LiveService[] {
  return gateway ? [...services, gateway] : services;
}

class DockerDriver implements Driver {
  readonly uploadKeepsFiles = true;
  readonly egressEverySeconds = 1;
  private connected?: Daemon[];
  private readonly firstProcesses = new FirstProcesses();
  private readonly prober: Prober;

  constructor(private readonly context: RunContext) {
    this.prober = new Prober(context);
  }

  private hosts(seed: string, taken?: (host: string) => AddressSet): HostPlacement[] {
    const { environment, places = [] } = this.context;
    const endpoints = new Map(
      places.map(({ name, address, access }) => [name, { url: address, certPath: access?.certPath }]),
    );
    return placeHosts(environment, seed, taken, endpoints);
  }

  /** Those of a container that is started to help. */
  private get labels(): Record<string, string> {
    return { [LABELS.run]: this.context.ownership.run };
  }

  private get daemons(): Daemon[] {
    this.connected ??= this.hosts(this.context.ownership.run).map((host) => new Daemon(host, connect(host)));
    return this.connected;
  }

  private async onEach<Item>(work: (daemon: Daemon) => Promise<Item[]>): Promise<Item[]> {
    return (await Promise.all(this.daemons.map(work))).flat();
  }

  private daemonOf({ host }: LiveService): Daemon {
    return this.daemons.find((daemon) => daemon.host.name === host) as Daemon;
  }

  private withContainer<Result>(
    service: LiveService,
    work: (container: Dockerode.Container) => Promise<Result>,
  ): Promise<Result> {
    return this.daemonOf(service).call((docker) => work(docker.getContainer(service.id)));
  }

  isAbsent(): boolean {
    return this.daemons.every(({ host }) => isLocal(host) && isMissing(host.url.slice("unix://".length)));
  }

  identity(): Promise<Place[]> {
    return this.onEach(async (daemon) => {
      const { name, url, certPath } = daemon.host;
      const { ID } = await daemon.call((docker) => docker.info());
      return [{ name, address: url, id: ID, access: certPath ? { certPath: resolve(certPath) } : undefined }];
    });
  }

  async engineVariables(): Promise<Record<string, string>> {
    // The provider would prefer these to the daemon and builder that a stack names.
    const overrides = { DOCKER_CONTEXT: "", DOCKER_CERT_PATH: "", BUILDX_BUILDER: "" };
    return { ...checkpointVariables(this.context.environment), ...overrides };
  }

  async checkup(): Promise<Checkup[]> {
    const { environment } = this.context;
    return [...(await this.onEach((daemon) => checkDaemon(daemon, environment))), ...checkBuilds(environment)];
  }

  /** The daemon refuses a subnet that overlaps another, so a block that two runs pick at once fails for one of them. */
  async place(attempt: number): Promise<HostPlacement[]> {
    const taken = new Map(
      await Promise.all(
        this.daemons.map(async (daemon) => [daemon.host.name, await this.addressesInUse(daemon)] as const),
      ),
    );
    const seed = `${this.context.ownership.run}/${attempt}`;
    const placed = await withPublicAddresses(this.hosts(seed, (host) => taken.get(host) ?? AddressSet.of()));
    if (!hasDiskLimit(this.context.environment)) return placed;
    const { hasDiskQuota } = await import("./disk-use.js");
    const quotas = await Promise.all(
      this.daemons.map((daemon) => daemon.call((docker) => hasDiskQuota({ docker, labels: this.labels }))),
    );
    return placed.map((host, index) => ({ ...host, hasDiskQuota: quotas[index] }));
  }

  private async addressesInUse(daemon: Daemon): Promise<AddressSet> {
    return (await subnetsInUse(daemon)).union(AddressSet.of(...(await hostAddresses(daemon.host))));
  }

  explainFailure(diagnostics: Diagnostic[]): ReturnType<typeof explainFailure> {
    return explainFailure(diagnostics, this.context.environment, imageKey);
  }

  async waitUntilReady(signal?: AbortSignal): Promise<void> {
    const { environment } = this.context;
    const doubtful = (await this.sandboxes())
      .flatMap(withGateway)
      .filter(({ name, isRunning }) => !isRunning || environment.services[name]?.restart !== undefined);
    await pLimit(32).map(doubtful, (service) =>
      this.withContainer(service, (container) => requireStarted(container, service.name, environment, signal)),
    );
  }

  listRuns(): Promise<LabelledRun[]> {
    return this.onEach(listRuns);
  }

  async sandboxes(): Promise<Sandbox[]> {
    const all = await this.onEach((daemon) => listSandboxes(daemon, this.context.ownership.run));
    return all.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  }

  exec({ service }: Target, command: string[], options: ExecOptions): Promise<ExecResult> {
    if (!service.isRunning) {
      throw new InfrastructureError({
        message: `${service.name} is not running`,
        fix: "Its files can still be copied out or snapshotted.",
      });
    }
    return this.daemonOf(service).call((docker) => execWatched(docker, service.id, command, options));
  }

  async outOfMemory({ services }: Sandbox): Promise<string[]> {
    const states = await Promise.all(
      services.map((service) => this.withContainer(service, (container) => container.inspect())),
    );
    return services.filter((_, index) => states[index]?.State.OOMKilled).map(({ name }) => name);
  }

  async outOfProcesses({ services }: Sandbox): Promise<string[]> {
    const wasRefused = ({ id, isRunning }: LiveService): boolean => {
      const pid = isRunning ? this.firstProcesses.of(id) : undefined;
      return pid !== undefined && hasRefusedFork(pid);
    };
    return services.filter(wasRefused).map(({ name }) => name);
  }

  async diskUse({ service }: Target): Promise<DiskUse> {
    const { diskUseOf } = await import("./disk-use.js");
    const limit = service.diskBytes ?? Number.POSITIVE_INFINITY;
    return this.daemonOf(service).call((docker) => diskUseOf({ docker, labels: this.labels }, service.id, limit));
  }

  async killedFromOutside({ services }: Sandbox): Promise<string[]> {
    const stopped = services.filter(({ isRunning }) => !isRunning);
    const wasKilled = await Promise.all(
      stopped.map((service) => this.daemonOf(service).call((docker) => wasKilledFromOutside(docker, service.id))),
    );
    return stopped.filter((_, index) => wasKilled[index]).map(({ name }) => name);
  }

  isDirectory({ service }: Target, path: string): Promise<boolean> {
    return this.withContainer(service, (container) => isDirectory(container, path));
  }

  async upload({ service }: Target, directory: string, tar: Readable): Promise<void> {
    await this.withContainer(service, (container) => upload(container, directory, tar));
  }

  download({ service }: Target, path: string): Promise<Readable> {
    return this.withContainer(service, (container) => download(container, service.name, path));
  }

  async survey(target: Target): Promise<Surroundings> {
    const daemon = this.daemonOf(target.service);
    const host = {
      addresses: [...daemon.host.publicAddresses, ...(await hostAddresses(daemon.host))],
      isLocal: isLocal(daemon.host),
      runtime: this.context.environment.settings.docker?.runtime,
      keepsGateways: this.context.environment.profile.network !== "N2",
    };
    return daemon.call((docker) => surveyContainer(docker, target, host));
  }

  runProbe({ service }: Target, perl: string, signal: AbortSignal): Promise<string> {
    return this.prober.run(this.daemonOf(service), service.id, perl, signal);
  }

  probingUnused<Result>(count: number, round: () => Promise<Result>): Promise<Result> {
    return this.prober.sharing(this.daemons, count, round);
  }

  async egressLog({ gateway, services }: Sandbox, cursor?: string): Promise<EgressLog> {
    if (gateway) return this.withContainer(gateway, (container) => readEgressLog(container, cursor));
    const containers = await Promise.all(
      services.map((one) => this.withContainer(one, (container) => container.inspect())),
    );
    if (cursor || containers.some(wasGivenGateway)) throw new Error("the gateway is gone");
    // A sandbox whose networks are all internal has nothing to log.
    return { requests: [], gaps: [], cursor: "" };
  }

  async blockedAttempts({ gateway, services }: Sandbox): Promise<BlockedAttempts> {
    if (gateway && this.context.environment.profile.network === "N0")
      return gateway.isRunning ? this.withContainer(gateway, rejectedByRouter) : { counts: [] };
    const each = await Promise.all(
      services.map((service) => this.withContainer(service, (one) => unroutedIn(one, this.firstProcesses))),
    );
    return { counts: each.flatMap(({ counts }) => counts), unseen: each.find(({ unseen }) => unseen)?.unseen };
  }

  /** The files hold still while they are read: the last snapshot kills the services, and any other pauses them. */
  async snapshot(sandbox: Sandbox, sink: SnapshotSink, { last }: { last: boolean }): Promise<void> {
    const { pause, resume, snapshotContainer } = await import("./snapshot.js");
    const { labels } = this;
    const paused: LiveService[] = [];
    try {
      if (last) await this.stop(sandbox);
      else for (const service of sandbox.services) if (await this.withContainer(service, pause)) paused.push(service);
      const volumes = new Set<string>();
      for (const service of sandbox.services)
        await this.daemonOf(service).call((docker) => snapshotContainer({ docker, labels }, service, sink, volumes));
    } finally {
      await Promise.all(paused.map((service) => this.withContainer(service, resume)));
    }
  }

  /** The gateway is paused too, since it may hold data that the sandbox has sent. */
  async suspend(sandbox: Sandbox): Promise<void> {
    await Promise.all(withGateway(sandbox).map((service) => this.withContainer(service, pauseOrKill)));
  }

  /** An image's id names its content, so any daemon that has it will do. */
  private async daemonWith(id: string): Promise<Daemon> {
    for (const daemon of this.daemons)
      if (await daemon.call((docker) => docker.getImage(id).inspect().catch(unless(404)))) return daemon;
    throw new InputError({
      message: `the daemon no longer has the image ${id}`,
      fix: "Pull or load that very image. A restored run's own image goes with it, so restore the first run again.",
    });
  }

  async openImage(id: string): Promise<ImageFiles> {
    return (await this.daemonWith(id)).call((docker) => openImage(docker, id));
  }

  async saveImage(id: string): Promise<Readable> {
    return (await this.daemonWith(id)).call(async (docker) => (await docker.getImage(id).get()) as Readable);
  }

  /** A run's one sandbox is on the first host. */
  async restoreImage(image: RestoredImage): Promise<void> {
    const { writeLayer, loadWithLayer } = await import("./restored-image.js");
    const addition = { name: image.name, layer: join(this.context.workFolder, "layer.tar"), labels: this.labels };
    try {
      await (await this.daemonWith(image.base)).call((docker) => writeLayer(docker, image, addition.layer));
      const base = await this.saveImage(image.base);
      await this.daemons[0]?.call((docker) => loadWithLayer(docker, base, addition));
    } finally {
      rmSync(addition.layer, { force: true });
    }
  }

  async stop(sandbox: Sandbox): Promise<void> {
    await Promise.all(withGateway(sandbox).map((service) => this.withContainer(service, kill)));
  }

  readonly setupDoor: Driver["setupDoor"] = {
    open: async (sandbox, door) => {
      const { openSetupGateway } = await import("./setup-gateway.js");
      return openSetupGateway(this.daemonOf(sandbox.services[0] as LiveService), this.context, sandbox, door);
    },
    close: async (sandbox) => {
      const { closeSetupGateway } = await import("./setup-gateway.js");
      return closeSetupGateway(this.daemonOf(sandbox.services[0] as LiveService), this.context, sandbox);
    },
  };

  async removeUnmanaged(): Promise<void> {
    const { environment, ownership } = this.context;
    // Beside the stack's own sandboxes there can be only a gateway that an interrupted setup left.
    const label = [...ownedBy(ownership.run).filters.label, ...(environment.count > 0 ? [LABELS.setup] : [])];
    const remove = async (docker: Dockerode): Promise<unknown> =>
      removeContainers(docker, await docker.listContainers({ all: true, filters: { label } }));
    await Promise.all(this.daemons.map((daemon) => daemon.call(remove)));
  }

  sweep(): Promise<string[]> {
    return this.onEach((daemon) => sweep(daemon, this.context.ownership.run));
  }

  async watchOtherContainers(onContainer: (container: string) => void, signal: AbortSignal): Promise<void> {
    await Promise.all(
      this.daemons.map((daemon) => daemon.call((docker) => watchOtherContainers(docker, onContainer, signal))),
    );
  }

  async harness(): Promise<Harness> {
    return (await import("./harness/index.js")).openHarness({ context: this.context, daemons: this.daemons });
  }
}

export async function openDriver(context: RunContext): Promise<Driver> {
  return new DockerDriver(context);
}
