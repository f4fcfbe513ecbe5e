import * as docker from "@pulumi/docker";
import * as pulumi from "@pulumi/pulumi";
import type { Service } from "../../core/service.js";
import { chooseBlock, DEFAULT_ADDRESS_RANGE, prefixFor, SubnetAllocator } from "./address-plan.js";
import { labelList } from "./container-spec.js";
import { defaultEndpoint, type Endpoint } from "./daemon.js";
import { isLocal } from "./host-addresses.js";
import { contextFingerprint, imageKey, imageName } from "./image-spec.js";
import { physicalName } from "./names.js";
import { limitProcesses } from "./process-limit.js";
import { type NetworkPlan, uplinkPlan } from "./sandbox-plan.js";

export interface DockerHostArgs {
  /**
   * The daemon: `unix:///path`, `ssh://user@host` or `tcp://host:2376`. It may be an output, such as an `Ec2DockerHost`'s `url`.
   * @default the daemon that the `docker` command would use
   */
  url?: pulumi.Input<string>;
  /** For `tcp://`: a folder with ca.pem, cert.pem and key.pem. */
  certPath?: pulumi.Input<string>;
  /**
   * The private IPv4 range that this host's sandboxes take their subnets from. Nothing else on the daemon may use it.
   * @default a /22 of 10.208.0.0/13, chosen by the stack's and the host's names
   */
  addressRange?: string;
  /** The host's public IPv4 addresses. Gateways refuse these, as they do every private address. */
  publicAddresses?: string[];
  /**
   * The most sandboxes at N0 or N1, whose gateways share the host's uplink.
   * @default 60
   */
  capacity?: number;
  /**
   * The daemon stores containers with overlay2 on XFS with project quotas, and so can enforce a service's `disk` itself.
   * @default false
   */
  hasDiskQuota?: boolean;
  /** Put on the uplink network. */
  labels?: Record<string, string>;
}

/** One Docker daemon, with the images and the address range that its sandboxes share. */
export class DockerHost extends pulumi.ComponentResource {
  /** @internal */
  readonly daemon: docker.Provider;
  /** @internal */
  readonly publicAddresses: string[];
  private readonly endpoint: pulumi.Output<Endpoint>;
  /** @internal */
  readonly hasDiskQuota: boolean;
  private readonly subnets: SubnetAllocator;
  private readonly images = new Map<string, docker.RemoteImage>();
  private uplinkNetwork?: { network: docker.Network; subnet: string };

  constructor(
    private readonly name: string,
    private readonly args: DockerHostArgs = {},
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("sandfleet:index:DockerHost", name, {}, opts);
    const { url, certPath } = args.url === undefined ? defaultEndpoint() : { url: args.url, certPath: args.certPath };
    this.endpoint = pulumi.output({ url, certPath });
    this.publicAddresses = args.publicAddresses ?? [];
    this.hasDiskQuota = args.hasDiskQuota ?? false;
    this.subnets = new SubnetAllocator(args.addressRange ?? chooseBlock(DEFAULT_ADDRESS_RANGE, 22, physicalName(name)));
    this.daemon = new docker.Provider(
      name,
      // Left out, these come from DOCKER_CERT_PATH and DOCKER_CONTEXT, and a context outranks `host`.
      { host: url, certPath: certPath ?? "", context: "" },
      { parent: this },
    );
    this.registerOutputs();
  }

  /** @internal */
  allocateSubnet(prefix: number): string {
    return this.subnets.allocate(prefix);
  }

  /** @internal The image of a service, pulled or built once for all sandboxes. It stays on the daemon as a cache. */
  image(service: Service): docker.RemoteImage {
    const key = imageKey(service);
    const { build, platform } = service;
    const image =
      this.images.get(key) ??
      new docker.RemoteImage(
        `${this.name}/image-${key}`,
        {
          name: imageName(service),
          keepLocally: true,
          platform: build ? undefined : platform,
          triggers: build && { context: contextFingerprint(build) },
          build: build && {
            context: build.context,
            dockerfile: build.dockerfile,
            buildArgs: build.args,
            target: build.target,
            platform,
            // Left out, it comes from BUILDX_BUILDER, and another builder could supply another base image.
            builder: "",
            // The provider's buildx path loses a remote daemon's address and certificate. This one uses BuildKit too.
            useLegacyBuilder: this.endpoint.apply((endpoint) => !isLocal(endpoint) || undefined),
          },
        },
        { parent: this, provider: this.daemon },
      );
    this.images.set(key, image);
    return image;
  }

  /** @internal Made when the first gateway needs it. */
  uplink(): { network: docker.Network; subnet: string } {
    if (!this.uplinkNetwork) {
      const plan = uplinkPlan(this.allocateSubnet(prefixFor(this.args.capacity ?? 60)));
      this.uplinkNetwork = {
        subnet: plan.subnet,
        network: this.network(`${this.name}/uplink`, plan, this.args.labels ?? {}, this),
      };
    }
    return this.uplinkNetwork;
  }

  /** @internal */
  network(
    name: string,
    plan: NetworkPlan,
    labels: Record<string, string>,
    parent: pulumi.Resource,
    daemonName = physicalName(name),
  ): docker.Network {
    const { subnet, gateway, internal, options } = plan;
    return new docker.Network(
      name,
      {
        name: daemonName,
        driver: "bridge",
        internal,
        options,
        ipamConfigs: [{ subnet, gateway }],
        labels: labelList(labels),
      },
      { parent, provider: this.daemon, deleteBeforeReplace: true },
    );
  }

  /** @internal The provider has no input for a process limit, so it is set on the daemon once the container exists. */
  limitProcesses(container: docker.Container, pids: number): pulumi.Output<string> {
    return pulumi.all([container.id, this.endpoint]).apply(async ([id, endpoint]) => {
      if (!pulumi.runtime.isDryRun()) await limitProcesses(endpoint, id, pids);
      return id;
    });
  }
}
