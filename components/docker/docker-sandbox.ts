import { createHash } from "node:crypto";
import * as docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";
import type { Mirror } from "../../core/domains.js";
import type { RequestRule, Setup } from "../../core/door.js";
import { InputError } from "../../core/errors.js";
import { type Inspection, inspectedNames } from "../../core/inspection.js";
import { LABELS } from "../../core/ownership.js";
import { formatProfile, parseProfile } from "../../core/profile.js";
import { GATEWAY_SERVICE, type Readiness, type SandboxNetwork, type Service } from "../../core/service.js";
import { labelList, secondsUntilHealthy } from "./container-spec.js";
import { connect } from "./daemon.js";
import type { DockerHost } from "./docker-host.js";
import { GATEWAY_BUILD, KEYS_VOLUME } from "./gateway-spec.js";
import { fillInspectionVolumes } from "./inspection-volumes.js";
import { physicalName } from "./names.js";
import { type ContainerPlan, planSandbox, type SandboxPlan, TRUST_VOLUME, trustingServices } from "./sandbox-plan.js";

/** What each sandbox holds. */
export interface DockerSandboxContents {
  /** T0 or T1, H1, and any N. @example "T0.H1.N2" */
  profile: string;
  /** @example { default: { image: "python:3.12-slim", command: ["sleep", "infinity"] } } */
  services: Record<string, Service>;
  /** The networks that services name, other than `default`. */
  networks?: Record<string, SandboxNetwork>;
  /** N1: the names and `*.name` or `**.name` patterns that may be reached. @default none */
  allow?: string[];
  /** N1: the requests that may be sent to some of those names. The gateway opens TLS for them. @default none */
  inspected?: RequestRule[];
  /** PEM certificates of more authorities, for the gateway's own connections. */
  trust?: string[];
  /** The door that `sandfleet` opens before the agent's first action. The component only makes room for it. */
  setup?: Setup;
  /** N0: every public name, but only over HTTP and HTTPS, through the N1 gateway, which logs them. @default false */
  logsNames?: boolean;
  /** N1: internal package mirrors. */
  mirrors?: Mirror[];
  /** `runsc` puts each service in gVisor. @default the daemon's */
  runtime?: string;
  /** Put on every container, network and volume. */
  labels?: Record<string, string>;
}

export interface DockerSandboxArgs extends DockerSandboxContents {
  host: DockerHost;
}

/** One sandbox: its services, on networks of their own, behind a gateway of their own at N0 and N1. */
export class DockerSandbox extends pulumi.ComponentResource {
  /** Each service's container id, available once its process limit is in force. */
  readonly containerIds: pulumi.Output<Record<string, string>>;
  private readonly networks = new Map<string, docker.Network>();
  private readonly volumes = new Map<string, docker.Volume>();
  private readonly containers = new Map<string, docker.Container>();
  private readonly volumesFilled: pulumi.Output<unknown> = pulumi.output(true);

  constructor(
    private readonly name: string,
    private readonly args: DockerSandboxArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("sandfleet:index:DockerSandbox", name, {}, opts);
    const {
      host,
      services,
      networks = {},
      allow = [],
      mirrors = [],
      inspected,
      trust,
      setup,
      logsNames,
      runtime,
    } = args;
    const inspection = { allow, mirrors, inspected, trust, setup, logsNames };
    const profile = parseProfile(args.profile);
    if (profile.host !== "H1" || profile.tooling === "T2") {
      throw new InputError({
        message: `a Docker sandbox cannot be ${formatProfile(profile)}`,
        fix: "Use T0 or T1, with H1.",
      });
    }
    const labels = { ...args.labels, [LABELS.sandbox]: name };
    const plan = planSandbox(
      { profile, services, networks, ...inspection, runtime, labels },
      {
        allocateSubnet: (prefix) => host.allocateSubnet(prefix),
        uplinkSubnet: () => host.uplink().subnet,
        publicAddresses: host.publicAddresses,
        hasDiskQuota: host.hasDiskQuota,
      },
    );

    for (const [key, network] of Object.entries(plan.networks)) {
      this.networks.set(key, host.network(`${name}/${key}-network`, network, labels, this));
    }
    for (const key of plan.volumes) this.addVolume(key, inspection, labels);
    if (this.volumes.has(KEYS_VOLUME)) this.volumesFilled = this.fillVolumes(plan, inspection);
    if (setup?.allow.length) host.image({ build: GATEWAY_BUILD });
    const ids = Object.entries(plan.containers).map(
      ([key, container]) => [key, this.addContainer(key, container)] as const,
    );

    this.containerIds = pulumi.output(Object.fromEntries(ids));
    this.registerOutputs({ containerIds: this.containerIds });
  }

  private childOptions(): pulumi.CustomResourceOptions {
    return { parent: this, provider: this.args.host.daemon, deleteBeforeReplace: true };
  }

  private addVolume(key: string, inspection: Inspection, labels: Record<string, string>): void {
    const name = `${this.name}/${key}-volume`;
    // The authority is constrained to the inspected names, so other names need new volumes.
    const namesDigest = createHash("sha256").update(inspectedNames(inspection).join()).digest("hex");
    const isForInspection = key === KEYS_VOLUME || key === TRUST_VOLUME;
    const volume = {
      name: physicalName(isForInspection ? `${name}-${namesDigest}` : name),
      labels: labelList(key === KEYS_VOLUME ? { ...labels, [LABELS.service]: GATEWAY_SERVICE } : labels),
    };
    this.volumes.set(key, new docker.Volume(name, volume, this.childOptions()));
  }

  private fillVolumes(plan: SandboxPlan, inspection: Inspection): pulumi.Output<void> {
    const { host, services, labels = {} } = this.args;
    const imageOf = (name: string): pulumi.Output<string> => host.image(services[name] as Service).imageId;
    const volumeId = (key: string): pulumi.Output<string> => (this.volumes.get(key) as docker.Volume).id;
    const made = pulumi.output({
      url: host.daemon.host,
      certPath: host.daemon.certPath,
      keys: volumeId(KEYS_VOLUME),
      trust: volumeId(TRUST_VOLUME),
      gatewayImage: host.image({ build: GATEWAY_BUILD }).imageId,
      images: Object.fromEntries(trustingServices(plan).map((name) => [name, imageOf(name)])),
    });
    return made.apply(async ({ url = "", certPath, ...ids }) => {
      if (pulumi.runtime.isDryRun()) return;
      const daemon = connect({ url, certPath: certPath || undefined });
      await fillInspectionVolumes(daemon, { ...ids, inspection, services, labels });
    });
  }

  /** Whether another service waits for this one to reach a state. */
  private isAwaited(key: string, readiness: Readiness): boolean {
    return Object.values(this.args.services).some(({ dependsOn }) => dependsOn?.[key] === readiness);
  }

  private addContainer(
    key: string,
    { service, spec: { pids, ...spec }, endpoints }: ContainerPlan,
  ): pulumi.Output<string> {
    const { host } = this.args;
    const joined = endpoints.map(({ network, address, aliases }) => ({
      name: (this.networks.get(network) as docker.Network).name,
      ipv4Address: address,
      aliases,
    }));
    const networksAdvanced = key === GATEWAY_SERVICE ? [{ name: host.uplink().network.name }, ...joined] : joined;
    const isSecret = (entry: string): boolean => service.secretVariables?.includes(entry.split("=")[0] ?? "") ?? false;
    const isJob = this.isAwaited(key, "completed");
    const hasCheck = service.healthcheck?.test !== undefined && service.healthcheck.test[0] !== "NONE";
    const waits = !isJob && (hasCheck || this.isAwaited(key, "healthy"));
    const earlier = [GATEWAY_SERVICE, ...Object.keys(service.dependsOn ?? {})];
    const dependencies = earlier.flatMap((other) => this.containers.get(other) ?? []);
    // In a preview nothing is filled, and the wait would hide the dependencies.
    const dependsOn = pulumi.runtime.isDryRun() ? dependencies : this.volumesFilled.apply(() => dependencies);

    const container = new docker.Container(
      `${this.name}/${key}`,
      {
        ...spec,
        name: physicalName(`${this.name}/${key}`),
        image: host.image(service).imageId,
        envs: spec.envs?.map((entry) => (isSecret(entry) ? pulumi.secret(entry) : entry)),
        mounts: spec.mounts?.map((mount) =>
          mount.type === "volume" && mount.source ? { ...mount, source: this.volumes.get(mount.source)?.name } : mount,
        ),
        // The provider takes the container off the default bridge. Naming a network as the mode would lose its address and aliases.
        networksAdvanced,
        ...(waits && { wait: true, waitTimeout: secondsUntilHealthy(service) }),
        ...(isJob && { attach: true, mustRun: false }),
      },
      { ...this.childOptions(), dependsOn },
    );
    this.containers.set(key, container);
    return isJob ? container.id : host.limitProcesses(container, pids);
  }
}
