/** Which vnets a sandbox has, and who has which address on them. */
import { type AddressSet, addressAt, freeSubnets } from "../../addresses.js";
import { InputError } from "../../errors.js";
import type { NetworkLevel } from "../../profile.js";
import { networksOf, type SandboxNetwork, type Service } from "../../service.js";
import { SUBNET_PREFIX, vnetIdOf } from "./ids.js";

export const UPLINK = "sandfleet-uplink";
export const MOST_SERVICES = 50;
/** A VM's tenth interface on the node would have a name longer than Linux allows. */
export const MOST_NICS = 8;

const FIRST_SERVICE_OFFSET = 10;
export const nodeAddress = (subnet: string): string => addressAt(subnet, 1);
export const gatewayAddress = (subnet: string): string => addressAt(subnet, 2);

export interface SandboxShape {
  level: NetworkLevel;
  services: Record<string, Service>;
  networks: Record<string, SandboxNetwork>;
}

export interface VnetPlace {
  name: string;
  id: string;
  subnet: string;
  /** The node has an address here, and translates what leaves. */
  isRouted: boolean;
  /** The way out at N0, or to the gateway at N1. */
  isOutward: boolean;
}

export interface Port {
  vnet: VnetPlace;
  address: string;
}

export interface SandboxLayout {
  vnets: VnetPlace[];
  ports: Record<string, Port[]>;
  gateway?: { inside: Port; uplink: Port };
}

/** A clone that is given no NIC keeps its template's, so a service with no network gets an empty one. */
function joinedBy(name: string, service: Service): string[] {
  const joined = [...new Set(networksOf(service))];
  return joined.length > 0 ? joined : [`sandfleet-only-${name}`];
}

export function outwardNetworks({ level, services, networks }: SandboxShape): string[] {
  const used = new Set(Object.values(services).flatMap(networksOf));
  return level === "N2" ? [] : [...used].filter((name) => !networks[name]?.internal);
}

export function vnetNames(shape: SandboxShape): string[] {
  const names = new Set(Object.entries(shape.services).flatMap(([name, service]) => joinedBy(name, service)));
  return shape.level === "N1" && outwardNetworks(shape).length > 0 ? [...names, UPLINK] : [...names];
}

/** `subnets` has one entry for each of `vnetNames`. */
export function layOut(shape: SandboxShape, subnets: readonly string[]): SandboxLayout {
  const [outward] = outwardNetworks(shape);
  const vnets = vnetNames(shape).map((name, index): VnetPlace => {
    const subnet = subnets[index] as string;
    const isOutward = name === outward;
    return {
      name,
      id: vnetIdOf(subnet),
      subnet,
      isOutward,
      isRouted: shape.level === "N0" ? isOutward : name === UPLINK,
    };
  });
  const port = (name: string, address: (subnet: string) => string): Port => {
    const vnet = vnets.find((candidate) => candidate.name === name) as VnetPlace;
    return { vnet, address: address(vnet.subnet) };
  };
  const ports = Object.entries(shape.services).map(([name, service], index): [string, Port[]] => [
    name,
    joinedBy(name, service).map((network) =>
      port(network, (subnet) => addressAt(subnet, FIRST_SERVICE_OFFSET + index)),
    ),
  ]);
  const gateway =
    shape.level === "N1" && outward !== undefined
      ? { inside: port(outward, gatewayAddress), uplink: port(UPLINK, gatewayAddress) }
      : undefined;
  return { vnets, ports: Object.fromEntries(ports), gateway };
}

export interface SubnetRequest {
  range: string;
  count: number;
  /** Decides where the search starts, so that runs which start together seldom meet. */
  seed: string;
  takenVnets?: ReadonlySet<string>;
  takenAddresses?: AddressSet;
}

export function pickSubnets({ range, count, seed, takenVnets, takenAddresses }: SubnetRequest): string[] {
  const subnets: string[] = [];
  for (const subnet of freeSubnets(range, SUBNET_PREFIX, seed, takenAddresses)) {
    if (subnets.length === count) break;
    if (!takenVnets?.has(vnetIdOf(subnet))) subnets.push(subnet);
  }
  if (subnets.length === count) return subnets;
  throw new InputError({
    message: `${range} has ${subnets.length} free /${SUBNET_PREFIX} subnets, and ${count} are needed`,
    fix: "Widen `proxmox.addressRange`, lower `count`, or destroy other runs.",
  });
}

/** The lines of /etc/hosts by which a service finds those that share a vnet with it. */
export function hostsLines(services: Record<string, Service>, layout: SandboxLayout, name: string): string[] {
  const own = new Set(layout.ports[name]?.map(({ vnet }) => vnet));
  const peers = Object.entries(layout.ports).flatMap(([peer, ports]) => {
    const shared = ports.find(({ vnet }) => own.has(vnet));
    return shared ? [[shared.address, peer, ...(services[peer]?.aliases ?? [])].join(" ")] : [];
  });
  return [...peers, ...Object.entries(services[name]?.extraHosts ?? {}).map(([host, address]) => `${address} ${host}`)];
}
