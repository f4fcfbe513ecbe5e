import * as docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";
import type { Mirror } from "../../core/domains.js";
import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";
import { formatProfile, parseProfile } from "../../core/profile.js";
import { GATEWAY_SERVICE, type Readiness, type SandboxNetwork, type Service } from "../../core/service.js";
import { labelList, secondsUntilHealthy } from "./container-spec.js";
import type { DockerHost } from "./docker-host.js";
import { physicalName } from "./names.js";
import { type ContainerPlan, planSandbox } from "./sandbox-plan.js";

/** What each sandbox holds. */
export interface DockerSandboxContents {
  /** T0 or T1, H1, and any N. @example "T0.H1.N2" */
  profile: string;
  /** @example { default: { image: "python:3.12-slim", command: ["sleep", "infinity"] } } */
  services: Record<string, Service>;
  /** The networks that services name, other than `default`. */
  networks?: Record<string, SandboxNetwork>;
  /** N1: the names and `*.name` patterns that may be reached. @default none */
  allow?: string[];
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

  constructor(
    private readonly name: string,
    private readonly args: DockerSandboxArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("sandfleet:index:DockerSandbox", name, {}, opts);
    const { host, services, networks = {}, allow = [], mirrors = [], runtime } = args;
    const profile = parseProfile(args.profile);
    if (profile.host !== "H1" || profile.tooling === "T2") {
      throw new InputError({
        message: `a Docker sandbox cannot be ${formatProfile(profile)}`,
        fix: "Use T0 or T1, with H1.",
      });
    }
    const labels = { ...args.labels, [LABELS.sandbox]: name };
    const plan = planSandbox(
      { profile, services, networks, allow, mirrors, runtime, labels },
      {
        allocateSubnet: (prefix) => host.allocateSubnet(prefix),
        uplinkSubnet: () => host.uplink().subnet,
        publicAddresses: host.publicAddresses,
      },
    );

    for (const [key, network] of Object.entries(plan.networks)) {
      this.networks.set(key, host.network(`${name}/${key}-network`, network, labels, this));
    }
    for (const key of plan.volumes) {
      const volume = { name: physicalName(`${name}/${key}-volume`), labels: labelList(labels) };
      this.volumes.set(key, new docker.Volume(`${name}/${key}-volume`, volume, this.childOptions()));
    }
    const ids = Object.entries(plan.containers).map(
      ([key, container]) => [key, this.addContainer(key, container)] as const,
    );

    this.containerIds = pulumi.output(Object.fromEntries(ids));
    this.registerOutputs({ containerIds: this.containerIds });
  }

  private childOptions(): pulumi.CustomResourceOptions {
    return { parent: this, provider: this.args.host.daemon, deleteBeforeReplace: true };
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
      { ...this.childOptions(), dependsOn: earlier.flatMap((other) => this.containers.get(other) ?? []) },
    );
    this.containers.set(key, container);
    return isJob ? container.id : host.limitProcesses(container, pids);
  }
}
