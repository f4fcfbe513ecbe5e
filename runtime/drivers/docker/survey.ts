import type Dockerode from "dockerode";
import { LABELS } from "../../../core/ownership.js";
import type { Target } from "../../contract/driver.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { unless } from "./daemon.js";

/** What Docker itself puts into every container. */
const DOCKER_MOUNTS = [
  "/etc/hosts",
  "/etc/hostname",
  "/etc/resolv.conf",
  "/sbin/docker-init",
  "/usr/sbin/docker-init",
  "/usr/bin/docker-init",
];

const addressesOf = ({ NetworkSettings }: Dockerode.ContainerInfo): string[] =>
  Object.values(NetworkSettings?.Networks ?? {}).flatMap(({ IPAddress }) => IPAddress || []);

export interface SurveyHost {
  addresses: string[];
  isLocal: boolean;
  runtime?: string;
  /** At N2, a service's name server can only be setup's gateway, which is meant to be gone. */
  keepsGateways: boolean;
}

/** A volume can be a bind in disguise, which only its options show. */
async function isPlainVolume(docker: Dockerode, { Type, Name }: { Type: string; Name?: string }): Promise<boolean> {
  if (Type !== "volume") return Type === "tmpfs";
  const { Driver, Options } = await docker.getVolume(Name ?? "").inspect();
  return Driver === "local" && (Object.keys(Options ?? {}).length === 0 || Options?.type === "tmpfs");
}

/** Whoever else is on the service's networks, and one container of any other sandbox on the daemon. */
async function neighboursOf(
  docker: Dockerode,
  { sandbox }: Target,
  networks: Dockerode.NetworkInspectInfo[],
): Promise<string[]> {
  const own = new Set([...sandbox.services, sandbox.gateway].map((service) => service?.id));
  const strangers = networks
    .flatMap(({ Containers }) => Object.entries(Containers ?? {}))
    .flatMap(([id, { IPv4Address }]) => (own.has(id) ? [] : IPv4Address.split("/")[0] || []));
  const latest = await docker.listContainers({
    limit: own.size + 8,
    filters: { label: [LABELS.sandbox], status: ["running"] },
  });
  const other = latest.filter(({ Id }) => !own.has(Id)).flatMap(addressesOf)[0];
  return [...new Set([...strangers.slice(0, 8), ...(other ? [other] : [])])];
}

/**
 * Whether the container was made to use a gateway, whether or not that still exists. Such a service's name server is
 * the gateway, on one of its own networks.
 */
export function wasGivenGateway({ HostConfig, NetworkSettings }: Dockerode.ContainerInspectInfo): boolean {
  const prefixOf = (address = ""): string => address.slice(0, address.lastIndexOf("."));
  const [nameServer] = HostConfig.Dns ?? [];
  const addresses = Object.values(NetworkSettings.Networks).map(({ IPAMConfig }) => IPAMConfig?.IPv4Address);
  return nameServer !== undefined && addresses.some((address) => address && prefixOf(address) === prefixOf(nameServer));
}

export async function surveyContainer(docker: Dockerode, target: Target, host: SurveyHost): Promise<Surroundings> {
  const { sandbox, service } = target;
  const [container, gateway] = await Promise.all([
    docker.getContainer(service.id).inspect(),
    sandbox.gateway && docker.getContainer(sandbox.gateway.id).inspect().catch(unless(404)),
  ]);
  const { HostConfig, Mounts, NetworkSettings } = container;
  const networks: Dockerode.NetworkInspectInfo[] = await Promise.all(
    Object.keys(NetworkSettings.Networks).flatMap((name) => (name === "none" ? [] : docker.getNetwork(name).inspect())),
  );
  const [neighbours, plain] = await Promise.all([
    neighboursOf(docker, target, networks),
    Promise.all(Mounts.map((mount) => isPlainVolume(docker, mount))),
  ]);

  const bridgeAddresses = networks
    .filter(({ Options }) => Options?.["com.docker.network.bridge.inhibit_ipv4"] !== "true")
    .flatMap(({ IPAM }) => IPAM?.Config ?? [])
    .flatMap(({ Gateway }) => Gateway || []);
  // A stopped gateway has no address, but keeps the one that it asked for.
  const gatewayAddress = networks
    .map(({ Name }) => gateway?.NetworkSettings.Networks[Name]?.IPAMConfig?.IPv4Address)
    .find(Boolean);
  const isStopped = gateway ? !gateway.State.Running : host.keepsGateways && wasGivenGateway(container);
  return {
    isolation: host.runtime === "runsc" ? "gvisor" : "container",
    // With many networks on a daemon, the host has many addresses that all stand for the same thing.
    hostAddresses: [...new Set([...bridgeAddresses, ...host.addresses.slice(0, 8)])],
    hostIsHere: host.isLocal,
    neighbours: neighbours.map((address) => ({ address })),
    gateway: gatewayAddress,
    isInnerService: gatewayAddress === undefined,
    isUnconnected: HostConfig.NetworkMode === "none" && networks.length === 0,
    ownMounts: [...DOCKER_MOUNTS, ...Mounts.filter((_, index) => plain[index]).map(({ Destination }) => Destination)],
    hostMounts: Mounts.filter((_, index) => !plain[index]).map(({ Destination }) => Destination),
    limits: {
      cpus: (HostConfig.NanoCpus ?? 0) / 1e9 || undefined,
      memoryBytes: HostConfig.Memory || undefined,
      pids: Number(HostConfig.PidsLimit) > 0 ? HostConfig.PidsLimit : undefined,
    },
    doors: [],
    readings: [
      ...(HostConfig.Privileged
        ? [{ probe: "probe-kernel", status: "broken", detail: "it is privileged" } as const]
        : []),
      ...(isStopped
        ? [{ probe: "probe-platform", status: "unproven", detail: "the gateway is not running" } as const]
        : []),
    ],
  };
}
