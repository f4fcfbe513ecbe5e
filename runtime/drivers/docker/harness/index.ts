/** Inspect's own Docker provider starts each sample, from a compose file that is rendered and judged for it here. */

import { join } from "node:path";
import pLimit from "p-limit";
import { uplinkPrefix } from "../../../../components/docker/address-plan.js";
import {
  type ComposeNetwork,
  type ComposeTemplate,
  composeText,
  UPLINK,
} from "../../../../components/docker/compose-template.js";
import { GATEWAY_BUILD, KEYS_VOLUME } from "../../../../components/docker/gateway-spec.js";
import { hostAddresses, isLocal, publicHostAddresses } from "../../../../components/docker/host-addresses.js";
import { imageName } from "../../../../components/docker/image-spec.js";
import {
  harnessUplink,
  type SampleSite,
  samplePlan,
  sampleTemplate,
  uplinkName,
} from "../../../../components/docker/sample-template.js";
import { type SandboxPlan, trustingServices } from "../../../../components/docker/sandbox-plan.js";
import { AddressSet, prefixLength } from "../../../../core/addresses.js";
import { secretValuesOf } from "../../../../core/environment/environment.js";
import { InfrastructureError, InputError, RejectedError } from "../../../../core/errors.js";
import { type Finding, requireAccepted } from "../../../../core/findings.js";
import { readCredentials } from "../../../../core/inspection.js";
import { LABELS, ownershipLabels } from "../../../../core/ownership.js";
import { formatProfile } from "../../../../core/profile.js";
import { redact } from "../../../../core/secrets.js";
import { GATEWAY_SERVICE, type Service } from "../../../../core/service.js";
import { judgePlan } from "../../../../stacks/admission/docker/judge.js";
import { isSameFile, type Source, sampleSource, templateKey } from "../../../../stacks/admission/docker/source.js";
import { withNames } from "../../../../stacks/admission/docker/task-allow.js";
import { ENVIRONMENT_CONFIG, type TaskRequest } from "../../../../stacks/admission/task.js";
import type { Checkup, LiveService, RunContext, Sandbox } from "../../../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../../../contract/harness.js";
import { writeWhole } from "../../../system/home.js";
import { checkDaemon, type DaemonInfo, sandboxMemory } from "../checkup.js";
import type { Daemon } from "../daemon.js";
import { hasDiskQuota } from "../disk-use.js";
import { listSandboxes, subnetsInUse } from "../inventory.js";
import { waitForGateway } from "../setup-gateway.js";
import { checkCapacity, freeBytes } from "./capacity.js";
import { Copies } from "./copies.js";
import { designOf } from "./design.js";
import { fingerprintOf } from "./fingerprint.js";
import { daemonVariables, Images } from "./images.js";
import { createInspectionVolumes, inspectionVolumeNames, removeInspectionVolumes } from "./inspection.js";
import { createNetwork, isCollision, readNetwork, removeNetworks } from "./networks.js";
import { replaceGateway } from "./phases.js";
import { type Prepared, startedFile } from "./started-file.js";

const MOST_COLLISIONS = 8;

interface Rendering {
  plan: SandboxPlan;
  template: ComposeTemplate;
  text: string;
  findings: Finding[];
  site: SampleSite;
}

/** What an admitted sample's compose file was made from. */
interface Admitted {
  source: Source;
  site: SampleSite;
  prepared: Prepared;
}

class DockerHarness implements Harness {
  readonly provider = "docker";
  readonly identityAttribute = "_project.name";
  private readonly images: Images;
  private readonly copies: Copies;
  /** The subnets of this process's samples. */
  private readonly subnets = new Map<string, string[]>();
  /** The sizes of the subnets that each admitted set of services took. */
  private readonly prefixes = new WeakMap<Record<string, Service>, number[]>();
  /** For each admitted set of services, those whose memory limit is only the host's share. */
  private readonly unsized = new WeakMap<Record<string, Service>, string[]>();
  /** The samples for which this process made the volumes of an inspecting gateway. */
  private readonly inspecting = new Set<string>();
  private readonly admitted = new Map<string, Admitted>();
  private readonly oneAtATime = pLimit(1);
  private uplink?: ComposeNetwork;
  private diskQuota?: Promise<boolean>;
  private info?: DaemonInfo;

  constructor(
    private readonly context: RunContext,
    private readonly daemon: Daemon,
  ) {
    this.images = new Images(daemon);
    this.copies = new Copies(daemon, context.ownership.run, this.site("copies").labels);
  }

  private fileOf(name: string): string {
    return join(this.context.workFolder, `${name}.compose.yaml`);
  }

  private site(seed: string, taken = AddressSet.of()): SampleSite {
    const { ownership, environment } = this.context;
    const labels = ownershipLabels(ownership, formatProfile(environment.profile));
    return { labels, addressRange: this.daemon.host.addressRange, taken, seed: `${ownership.run}/${seed}` };
  }

  private async taken(): Promise<AddressSet> {
    const [subnets, own] = await Promise.all([subnetsInUse(this.daemon), hostAddresses(this.daemon.host)]);
    return subnets.union(AddressSet.of(...own));
  }

  private async sourceOf(request: TaskRequest): Promise<Source> {
    this.info ??= await this.daemon.call<DaemonInfo>((docker) => docker.info());
    const config = isSameFile(request.config, this.fileOf("template")) ? ENVIRONMENT_CONFIG : request.config;
    const host = { cpus: this.info.NCPU, memoryBytes: this.info.MemTotal };
    return sampleSource(this.context.environment, { ...request, config }, host);
  }

  async fingerprint(request: SampleRequest): Promise<string> {
    return fingerprintOf(await this.sourceOf(request));
  }

  /** The daemon is tried once, and only if a service has a disk limit. */
  private async enforcesDisk({ environment }: Source): Promise<boolean> {
    if (Object.values(environment.services).every(({ disk }) => disk === undefined)) return false;
    const labels = { [LABELS.run]: this.context.ownership.run };
    this.diskQuota ??= this.daemon.call((docker) => hasDiskQuota({ docker, labels }));
    return this.diskQuota;
  }

  /** Throws unless the rules accept the sandbox. It creates nothing. */
  private async render(source: Source, name: string, site: SampleSite): Promise<Rendering> {
    const { host } = this.daemon;
    const publicAddresses = [...new Set([...host.publicAddresses, ...(await publicHostAddresses(host))])];
    const uplink = this.uplink ?? harnessUplink(this.site("uplink"));
    const placed = { ...site, uplink, publicAddresses, hasDiskQuota: await this.enforcesDisk(source) };
    const plan = samplePlan(source.environment, name, placed);
    const findings = judgePlan(plan, uplink, source, this.context.environment);
    requireAccepted(findings);
    const template = sampleTemplate(source.environment, name, placed, plan);
    return { plan, template, text: composeText(template), findings, site };
  }

  /** The template is only to be read: a sample that names it is rendered and judged afresh. */
  async variables(): Promise<Record<string, string>> {
    const source = await this.sourceOf({ config: ENVIRONMENT_CONFIG, metadata: {} });
    const rendering = await this.render(source, "template", this.site("template"));
    // The stack emits none if it has sandboxes of its own, or the environment has no services.
    const { sampleTemplate: emitted } = await this.context.outputs();
    const text = typeof emitted === "string" ? emitted : rendering.text;
    writeWhole(this.fileOf("template"), redact(text, secretValuesOf(source.environment)));
    return { ...daemonVariables(this.daemon), SANDFLEET_TEMPLATE: this.fileOf("template") };
  }

  async capacity(samples: number, services = this.context.environment.services): Promise<Checkup[]> {
    const { host } = this.daemon;
    const environment = { ...this.context.environment, services };
    const [info, taken, checks] = await Promise.all([
      this.daemon.call<DaemonInfo>((docker) => docker.info()),
      this.taken(),
      checkDaemon(this.daemon, environment),
    ]);
    const sized = Object.entries(services).filter(([name]) => !this.unsized.get(services)?.includes(name));
    const memoryBytes = sandboxMemory({ ...environment, services: Object.fromEntries(sized) });
    const demand = { samples, subnets: this.prefixes.get(services) ?? [], memoryBytes };
    const supply = {
      addressRange: host.addressRange,
      taken: taken.minus(AddressSet.of(...[...this.subnets.values()].flat())),
      // The network's, the bridge's and the broadcast address are not for gateways.
      gateways: this.uplink && 2 ** (32 - uplinkPrefix(host.addressRange)) - 3,
      memoryBytes: info.MemTotal,
      diskBytes: isLocal(host) ? freeBytes(info.DockerRootDir) : undefined,
    };
    return [...checks.filter(({ status }) => status === "problem"), ...checkCapacity(demand, supply)];
  }

  /** The stack makes the uplink unless it has sandboxes of its own. Then the first Inspect process does. */
  private async ensureUplink(attempt: number): Promise<void> {
    const name = uplinkName(this.context.ownership.run);
    this.uplink ??= await readNetwork(this.daemon, name);
    if (this.uplink) return;
    const uplink = harnessUplink(this.site(`uplink/${attempt}`, await this.taken()));
    await createNetwork(this.daemon, name, uplink);
    this.uplink = uplink;
  }

  /** Renders the sample on free subnets, and takes them. */
  private async place(source: Source, name: string, hasGateway: boolean, attempt = 1): Promise<Rendering> {
    const { run } = this.context.ownership;
    try {
      if (hasGateway) await this.ensureUplink(attempt);
      const rendering = await this.render(source, name, this.site(`${name}/${attempt}`, await this.taken()));
      const own = Object.entries(rendering.template.networks).filter(([key]) => key !== UPLINK);
      const subnets = own.flatMap(([, { ipam }]) => ipam.config.map(({ subnet }) => subnet));
      this.subnets.set(name, subnets);
      this.prefixes.set(source.environment.services, subnets.map(prefixLength));
      for (const [key, network] of own) await createNetwork(this.daemon, `${name}-${key}`, network);
      return rendering;
    } catch (error) {
      if (error instanceof InputError) {
        const message = `the address range ${this.daemon.host.addressRange} is used up`;
        throw new InfrastructureError({
          message,
          fix: "Lower --max-sandboxes, or give the host a larger `addressRange`.",
        });
      }
      if (!isCollision(error) || attempt === MOST_COLLISIONS) throw error;
      await removeNetworks(this.daemon, run, name);
      return this.place(source, name, hasGateway, attempt + 1);
    }
  }

  private async copyFiles({ copies = {} }: Source, images: Record<string, string>): Promise<Record<string, string>> {
    const [anyImage = ""] = Object.values(images);
    const volumes = Object.entries(copies).map(async ([key, copy]) => [
      key,
      await this.copies.volumeOf(copy, anyImage),
    ]);
    return Object.fromEntries(await Promise.all(volumes));
  }

  /** Setup's gateway may need the image where the sample has no gateway of its own. */
  private async prepareGateway(
    request: SampleRequest,
    source: Source,
    plan: SandboxPlan,
    ids: Record<string, string>,
  ): Promise<Record<string, string>> {
    const { environment } = this.context;
    // A task's own file can name any variable of the harness's process.
    readCredentials(environment, source.environment.services, process.env);
    const opensTls = plan.volumes.includes(KEYS_VOLUME);
    if (!opensTls && !environment.setup?.allow.length) return {};
    const gateway = { image: imageName({ build: GATEWAY_BUILD }), build: GATEWAY_BUILD, volumes: [] };
    const { gateway: gatewayImage = "" } = await this.images.idsOf({ gateway }, request.signal);
    if (!opensTls || request.isSetup) return {};

    this.inspecting.add(request.name);
    await createInspectionVolumes(this.daemon, request.name, {
      inspection: environment,
      gatewayImage,
      services: source.environment.services,
      images: Object.fromEntries(trustingServices(plan).map((service) => [service, ids[service] ?? ""])),
      labels: this.site(request.name).labels,
    });
    return inspectionVolumeNames(request.name);
  }

  async admit(request: SampleRequest): Promise<Admission> {
    const { name, isSetup } = request;
    const source = await this.sourceOf(request);
    this.unsized.set(source.environment.services, source.unsized ?? []);

    // Nothing is built, pulled or created for a sample until the rules have accepted it.
    const draft = await this.render(source, name, this.site(name));
    const images = await this.images.idsOf(draft.template.services, request.signal);
    const copies = isSetup ? {} : await this.copyFiles(source, images);
    const inspection = await this.prepareGateway(request, source, draft.plan, images);
    const needsNetworks = !isSetup && Object.keys(draft.template.networks).length > 0;
    const { template, text, findings, site } = needsNetworks
      ? await this.oneAtATime(() => this.place(source, name, Object.hasOwn(images, GATEWAY_SERVICE)))
      : draft;

    const uplink = uplinkName(this.context.ownership.run);
    const prepared = { images, copies, inspection, uplink, sandbox: name };
    writeWhole(this.fileOf(name), composeText(startedFile(template, source, prepared)));
    this.admitted.set(name, { source, site, prepared });
    return {
      config: this.fileOf(name),
      template: templateKey(source, images),
      services: source.environment.services,
      design: designOf(source),
      images,
      hidden: [GATEWAY_SERVICE],
      findings,
      changes: source.changes,
      allow: source.environment.allow,
      rendered: redact(text, secretValuesOf(source.environment)),
    };
  }

  /** The file put the run's labels on everything. This confirms that those containers are the ones that Inspect holds. */
  async adopt({ name }: SampleRequest, identities: Record<string, string>): Promise<Sandbox> {
    const label = [`com.docker.compose.project=${Object.values(identities)[0]}`];
    const [[sandbox], held] = await Promise.all([
      listSandboxes(this.daemon, this.context.ownership.run, name),
      this.daemon.call((docker) => docker.listContainers({ all: true, filters: { label } })),
    ]);
    const own = new Set([...(sandbox?.services ?? []), sandbox?.gateway].map((service) => service?.id));
    if (sandbox && held.length > 0 && held.every(({ Id }) => own.has(Id))) {
      await this.waitUntilListening(sandbox.gateway);
      return sandbox;
    }
    throw new RejectedError({
      message: `the harness did not start ${name} as it was admitted, on ${this.daemon.host.url}`,
      fix: "Leave DOCKER_HOST as sandfleet sets it.",
    });
  }

  async switchGateway(
    { name }: SampleRequest,
    names: string[] | undefined,
    whenStopped: (allow: string[]) => Promise<void>,
  ): Promise<LiveService | undefined> {
    const gatewayNow = async (): Promise<LiveService | undefined> =>
      (await listSandboxes(this.daemon, this.context.ownership.run, name))[0]?.gateway;
    const admitted = this.admitted.get(name);
    const old = await gatewayNow();
    if (!admitted || !old?.isRunning) throw new Error(`${name} has no running gateway`);
    const { environment } = names ? withNames(admitted.source.environment, names) : admitted.source;
    const source = { ...admitted.source, environment };
    const { template } = await this.render(source, name, admitted.site);
    writeWhole(this.fileOf(name), composeText(startedFile(template, source, admitted.prepared)));
    await replaceGateway(this.daemon, old, this.fileOf(name), () => whenStopped(environment.allow));
    const gateway = await gatewayNow();
    await this.waitUntilListening(gateway);
    return gateway;
  }

  /** Compose waits only until the container runs, and a request that came before its servers would fail. */
  private async waitUntilListening(gateway: LiveService | undefined): Promise<void> {
    if (gateway && this.context.environment.profile.network === "N1")
      await this.daemon.call((docker) => waitForGateway(docker.getContainer(gateway.id)));
  }

  /** The file stays until the run ends: Inspect reads it again before a retry, and after a start that it abandoned. */
  async release({ name }: SampleRequest): Promise<void> {
    const { run } = this.context.ownership;
    if (this.subnets.has(name)) await removeNetworks(this.daemon, run, name);
    this.subnets.delete(name);
    this.admitted.delete(name);
    if (this.inspecting.delete(name)) await removeInspectionVolumes(this.daemon, name);
  }
}

export function openHarness({
  context,
  daemons: [daemon, second],
}: {
  context: RunContext;
  daemons: Daemon[];
}): Harness {
  if (daemon && !second) return new DockerHarness(context, daemon);
  throw new InputError({
    message: "Inspect talks to one Docker daemon, and `docker.hosts` lists several",
    fix: "Keep one host, and start a run for each.",
  });
}
