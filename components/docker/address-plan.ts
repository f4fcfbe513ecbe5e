/** Docker's default pools run out at about 30 networks, so each network gets a small subnet of a block that the run owns. */
import { AddressSet, freeSubnets, prefixLength, subnetAt } from "../../core/addresses.js";
import { InputError } from "../../core/errors.js";
import { networksOf, type Service } from "../../core/service.js";

export const DEFAULT_ADDRESS_RANGE = "10.208.0.0/13";

/** The network, broadcast and gateway addresses, and the gateway container's. */
const RESERVED_ADDRESSES = 4;

/** The prefix length of the smallest subnet with room for this many containers. */
export function prefixFor(containers: number): number {
  return 32 - Math.max(3, Math.ceil(Math.log2(containers + RESERVED_ADDRESSES)));
}

/** The prefix length of a block that holds any sequence of allocations for `count` sandboxes and their uplink. */
export function blockPrefixFor(services: Record<string, Service>, count: number): number {
  const networks = new Set(Object.values(services).flatMap(networksOf)).size;
  const sandboxes = count * networks * 2 ** (32 - prefixFor(Object.keys(services).length));
  // Twice the uplink, since aligning it may skip as much again.
  return 32 - Math.ceil(Math.log2(sandboxes + 2 * 2 ** (32 - prefixFor(count))));
}

/** For a harness's uplink. A Linux bridge takes 1023 ports, so a larger subnet would be of no use. */
export function uplinkPrefix(addressRange: string): number {
  return Math.min(29, Math.max(22, prefixLength(addressRange) + 2));
}

/** A block of `range` that avoids `taken`. The same seed gives the same block while that block is free. */
export function chooseBlock(range: string, prefix: number, seed: string, taken = AddressSet.of()): string {
  const [block] = freeSubnets(range, prefix, seed, taken);
  if (block !== undefined) return block;
  throw new InputError({
    message: `the address range ${range} has no free /${prefix}`,
    fix: "Destroy old runs, lower `count`, or give the host a larger `addressRange`.",
  });
}

/** Hands out the subnets of a block in order. */
export class SubnetAllocator {
  private used = 0;

  constructor(readonly block: string) {}

  allocate(prefix: number): string {
    const size = 2 ** (32 - prefix);
    const index = Math.ceil(this.used / size);
    this.used = (index + 1) * size;
    if (this.used > 2 ** (32 - prefixLength(this.block))) {
      throw new InputError({
        message: `the address range ${this.block} is used up`,
        fix: "Give the host a larger one.",
      });
    }
    return subnetAt(this.block, prefix, index);
  }
}
