/** Where an environment's Docker sandboxes go. It loads no Pulumi SDK, so the driver can use it too. */
import { resolve } from "node:path";
import type { AddressSet } from "../../core/addresses.js";
import { hostsOf } from "../../core/backends/docker/hosts.js";
import type { Environment } from "../../core/environment/environment.js";
import { blockPrefixFor, chooseBlock, DEFAULT_ADDRESS_RANGE, uplinkPrefix } from "./address-plan.js";
import { defaultEndpoint, type Endpoint } from "./daemon.js";
import { publicHostAddresses } from "./host-addresses.js";

export interface HostPlacement extends Endpoint {
  name: string;
  /** The range that the block comes from. */
  addressRange: string;
  /** The run's own block of addresses on this host. */
  block: string;
  /** The most sandboxes that this host gets. */
  capacity: number;
  publicAddresses: string[];
  /** Found out only where a service has a disk limit. */
  hasDiskQuota?: boolean;
}

/**
 * The placement that needs no daemon. `taken` gives the addresses that are in use on a host, and `endpoints` the
 * daemons of a run that has begun.
 */
export function placeHosts(
  environment: Environment,
  seed: string,
  taken?: (host: string) => AddressSet,
  endpoints?: ReadonlyMap<string, Endpoint>,
): HostPlacement[] {
  const hosts = hostsOf(environment);
  const capacity = Math.ceil(environment.count / hosts.length);
  // A harness finds each sample's subnets as it goes, so its run's block is the uplink alone.
  const prefixIn = (range: string): number =>
    environment.count === 0 ? uplinkPrefix(range) : blockPrefixFor(environment.services, capacity);
  const endpointOf = (url?: string, certPath?: string): Endpoint =>
    url === undefined ? defaultEndpoint() : { url, certPath: certPath && resolve(environment.folder, certPath) };
  return hosts.map(({ name, url, certPath, addressRange = DEFAULT_ADDRESS_RANGE, addresses = [] }) => ({
    name,
    ...(endpoints?.get(name) ?? endpointOf(url, certPath)),
    addressRange,
    block: chooseBlock(addressRange, prefixIn(addressRange), `${seed}/${name}`, taken?.(name)),
    capacity,
    publicAddresses: addresses,
  }));
}

/** Adds the public addresses that each host is found to have. */
export function withPublicAddresses(hosts: HostPlacement[]): Promise<HostPlacement[]> {
  return Promise.all(
    hosts.map(async (host) => ({
      ...host,
      publicAddresses: [...new Set([...host.publicAddresses, ...(await publicHostAddresses(host))])],
    })),
  );
}
