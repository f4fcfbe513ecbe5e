/** One sandbox as plain data. `DockerSandbox` creates it with Pulumi, and a harness gets it as a compose file. */

import { addressAt } from "../../core/addresses.js";
import { outwardNetworks } from "../../core/backends/docker/index.js";
import { InputError } from "../../core/errors.js";
import { type Inspection, inspectedNames, TRUST_FOLDER } from "../../core/inspection.js";
import { LABELS } from "../../core/ownership.js";
import type { Profile } from "../../core/profile.js";
import { parseBytes } from "../../core/quantities.js";
import { GATEWAY_SERVICE, networksOf, type SandboxNetwork, type Service, startOrder } from "../../core/service.js";
import { trustVariables } from "../gateway/sandbox-trust.js";
import { prefixFor } from "./address-plan.js";
import { type ContainerSpec, containerSpec, labelList } from "./container-spec.js";
import {
  domainGatewaySpec,
  GATEWAY_BUILD,
  gatewayAddress,
  KEYS_VOLUME,
  routerAddress,
  routerSpec,
} from "./gateway-spec.js";
import { imageName } from "./image-spec.js";

const BRIDGE = "com.docker.network.bridge";

/** The volume of the certificates that services trust, where the gateway opens TLS. */
export const TRUST_VOLUME = "_trust";

export interface NetworkPlan {
  subnet: string;
  gateway: string;
  internal: boolean;
  options: Record<string, string>;
}

export interface EndpointPlan {
  network: string;
  address: string;
  aliases: string[];
}

export interface ContainerPlan {
  /** Where the image comes from, what must start first, and which variables are secret. */
  service: Service;
  spec: ContainerSpec;
  endpoints: EndpointPlan[];
}

export interface SandboxPlan {
  networks: Record<string, NetworkPlan>;
  volumes: string[];
  /** In the order of starting. The gateway, if there is one, comes first and also joins the uplink. */
  containers: Record<string, ContainerPlan>;
}

export interface SandboxDesign extends Inspection {
  profile: Profile;
  services: Record<string, Service>;
  networks: Record<string, SandboxNetwork>;
  runtime?: string;
  labels: Record<string, string>;
}

/** What a sandbox needs of the host that it is placed on. */
export interface Site {
  allocateSubnet(prefix: number): string;
  uplinkSubnet(): string;
  publicAddresses: readonly string[];
  /** The daemon can hold a container to a size. */
  hasDiskQuota?: boolean;
}

/** The gateways' way out. They cannot reach one another on it. */
export function uplinkPlan(subnet: string): NetworkPlan {
  return { subnet, gateway: routerAddress(subnet), internal: false, options: { [`${BRIDGE}.enable_icc`]: "false" } };
}

/** The host takes no address on the bridge. At N0 the network is not internal only so that Docker sets a default route. */
function networkPlan(subnet: string, isRouted: boolean): NetworkPlan {
  const options = { [`${BRIDGE}.inhibit_ipv4`]: "true", [`${BRIDGE}.enable_ip_masquerade`]: "false" };
  return { subnet, gateway: routerAddress(subnet), internal: !isRouted, options };
}

const hasRouter = ({ profile, logsNames }: SandboxDesign): boolean => profile.network === "N0" && !logsNames;

/** Setup's door holds the whole environment's list, even where a sample's own is narrower. */
function mayInspect(design: SandboxDesign): boolean {
  return inspectedNames(design).length > 0 || (design.setup !== undefined && design.inspected !== undefined);
}

function gatewayPlan(design: SandboxDesign, site: Site, network: string, subnet: string): ContainerPlan {
  const place = { subnet, uplinkSubnet: site.uplinkSubnet(), closed: site.publicAddresses };
  const spec = hasRouter(design)
    ? routerSpec(place)
    : domainGatewaySpec(place, { ...design, logsNames: design.profile.network === "N0" });
  return {
    service: { build: GATEWAY_BUILD },
    spec: {
      ...spec,
      labels: labelList({
        ...design.labels,
        [LABELS.service]: GATEWAY_SERVICE,
        [LABELS.image]: imageName({ build: GATEWAY_BUILD }),
      }),
    },
    endpoints: [{ network, address: gatewayAddress(subnet), aliases: [] }],
  };
}

/** Many images start a shell or an interpreter, which ends at once unless it has an input to wait on. */
function keptAlive(service: Service): Service {
  return service.command || service.entrypoint ? service : { stdinOpen: true, ...service };
}

function trusting(name: string, service: Service): Service {
  return {
    ...service,
    environment: { ...service.environment, ...trustVariables(name) },
    volumes: [
      ...(service.volumes ?? []),
      { type: "volume", source: TRUST_VOLUME, target: TRUST_FOLDER, readOnly: true },
    ],
  };
}

/** The services of a plan that mount the trusted certificates. */
export function trustingServices({ containers }: SandboxPlan): string[] {
  return Object.keys(containers).filter((name) =>
    containers[name]?.spec.mounts?.some(({ source }) => source === TRUST_VOLUME),
  );
}

export function planSandbox(design: SandboxDesign, site: Site): SandboxPlan {
  const { profile, services } = design;
  const order = startOrder(services);
  // At N2, setup's gateway comes and goes on a network that leads nowhere without it.
  const isClosed = profile.network === "N2" && !design.setup?.allow.length;
  const [outward, second] = isClosed ? [] : outwardNetworks(services, design.networks);
  if (order.length < Object.keys(services).length || second !== undefined || Object.hasOwn(services, GATEWAY_SERVICE)) {
    const message = "the services have a broken `dependsOn`, two networks that lead outside, or the gateway's name";
    throw new InputError({ message, fix: "See docs/environment-file.md for what a sandbox may hold." });
  }

  // A lone service at N2 has nobody to talk to, so it gets no network at all.
  const joined = (service: Service): string[] =>
    order.length === 1 && outward === undefined ? [] : networksOf(service);
  const networks: SandboxPlan["networks"] = {};
  for (const name of new Set(Object.values(services).flatMap(joined))) {
    const subnet = site.allocateSubnet(prefixFor(order.length));
    networks[name] = networkPlan(subnet, name === outward && hasRouter(design));
  }
  const subnetOf = (network: string): string => networks[network]?.subnet ?? "";

  const containers: SandboxPlan["containers"] = {};
  if (outward !== undefined && profile.network !== "N2")
    containers[GATEWAY_SERVICE] = gatewayPlan(design, site, outward, subnetOf(outward));
  const opensTls = outward !== undefined && !hasRouter(design) && mayInspect(design);
  for (const [index, name] of order.entries()) {
    const service = name === "default" ? keptAlive(services[name] as Service) : (services[name] as Service);
    const hasGateway = outward !== undefined && joined(service).includes(outward);
    const diskBytes = parseBytes(service.disk ?? "")?.toString();
    const spec = containerSpec(hasGateway && opensTls ? trusting(name, service) : service, profile, {
      ...design.labels,
      [LABELS.service]: name,
      [LABELS.image]: imageName(service),
      ...(diskBytes && { [LABELS.disk]: diskBytes }),
    });
    if (diskBytes && site.hasDiskQuota) spec.storageOpts = { size: diskBytes };
    const endpoints = joined(service).map((network) => ({
      network,
      address: addressAt(subnetOf(network), 3 + index),
      aliases: [name, ...(service.aliases ?? [])],
    }));
    const connection =
      endpoints.length === 0
        ? { networkMode: spec.networkMode ?? "none" }
        : // Docker forwards other names to `dns` from within the container, where 127.0.0.1 leads nowhere.
          { dns: spec.dns ?? [hasGateway ? gatewayAddress(subnetOf(outward)) : "127.0.0.1"], dnsSearches: ["."] };
    containers[name] = { service, endpoints, spec: { ...spec, ...connection, runtime: design.runtime } };
  }
  if (design.runtime === "runsc") addPeerHosts(Object.values(containers));

  const named = Object.values(services).flatMap(({ volumes = [] }) => volumes.filter(({ type }) => type === "volume"));
  const volumes = [...new Set(named.flatMap(({ source }) => source ?? []))];
  return { networks, containers, volumes: opensTls ? [...volumes, KEYS_VOLUME, TRUST_VOLUME] : volumes };
}

/** gVisor's network stack cannot reach Docker's resolver, so services find each other in /etc/hosts. */
function addPeerHosts(containers: ContainerPlan[]): void {
  const all = containers.flatMap(({ endpoints }) => endpoints);
  for (const { spec, endpoints } of containers) {
    const peers = all.filter((peer) => endpoints.some(({ network }) => network === peer.network));
    spec.hosts = [
      ...(spec.hosts ?? []),
      ...peers.flatMap(({ address, aliases }) => aliases.map((host) => ({ host, ip: address }))),
    ];
  }
}
