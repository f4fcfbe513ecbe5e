/** Whether a daemon has the addresses, memory and disk for so many samples at once. */
import { statfsSync } from "node:fs";
import { AddressSet, prefixLength } from "../../../../core/addresses.js";
import { formatBytes, MIB } from "../../../../core/quantities.js";
import type { Checkup } from "../../../contract/driver.js";

/** What Inspect's helper programs and a little output take in a container. A task's own needs cannot be known. */
const DISK_PER_SAMPLE = 64 * MIB;

export interface Demand {
  samples: number;
  /** The prefix length of each of one sandbox's subnets. */
  subnets: number[];
  /** What one sandbox's services may use together. */
  memoryBytes: number;
}

export interface Supply {
  addressRange: string;
  /** Without the addresses of this run's own samples. */
  taken: AddressSet;
  /** How many gateways the uplink holds; undefined if the sandbox has none. */
  gateways?: number;
  memoryBytes: number;
  /** Undefined where the daemon's disk cannot be seen from here. */
  diskBytes?: number;
}

export function freeBytes(folder: string): number | undefined {
  try {
    const { bavail, bsize } = statfsSync(folder);
    return bavail * bsize;
  } catch {
    return undefined;
  }
}

function roomForSandboxes({ subnets }: Demand, { addressRange, taken, gateways = Infinity }: Supply): number {
  if (subnets.length === 0) return Infinity;
  const prefix = Math.min(...subnets);
  const free = AddressSet.of(addressRange).minus(taken).toCidrs();
  const blocks = free.reduce((sum, cidr) => sum + Math.floor(2 ** (prefix - prefixLength(cidr))), 0);
  return Math.min(gateways, Math.floor(blocks / subnets.length));
}

export function* checkCapacity(demand: Demand, supply: Supply): Generator<Checkup> {
  const { samples, memoryBytes } = demand;
  const room = roomForSandboxes(demand, supply);
  if (room < samples) {
    yield {
      name: "addresses",
      status: "problem",
      message: `${samples} samples would run at once, and ${supply.addressRange} has addresses for ${room}`,
      fix: "Lower --max-sandboxes, or give the host a larger `addressRange`.",
    };
  }

  // Limits are ceilings that most samples stay far below, so only a sandbox that cannot fit alone is certain to fail.
  const has = `and the Docker host has ${formatBytes(supply.memoryBytes)}`;
  if (memoryBytes > supply.memoryBytes) {
    const message = `one sample may use ${formatBytes(memoryBytes)} of memory, ${has}`;
    yield { name: "memory", status: "problem", message, fix: "Lower its memory limit, or use a larger host." };
  } else if (samples * memoryBytes > supply.memoryBytes) {
    const message = `${samples} samples at once may use ${formatBytes(samples * memoryBytes)} of memory, ${has}.`;
    const fix = `--max-sandboxes ${Math.floor(supply.memoryBytes / memoryBytes)} is certain to fit.`;
    yield { name: "memory", status: "advice", message, fix };
  }

  const needs = `the samples that run at once need at least ${formatBytes(samples * DISK_PER_SAMPLE)} of the Docker host's disk`;
  if (supply.diskBytes === undefined) {
    yield {
      name: "disk",
      status: "advice",
      message: `${needs}, which cannot be seen from here.`,
      fix: "Check it there.",
    };
  } else if (supply.diskBytes < samples * DISK_PER_SAMPLE) {
    const message = `${needs}, and ${formatBytes(supply.diskBytes)} is free`;
    yield { name: "disk", status: "problem", message, fix: "Free some space, or lower --max-sandboxes." };
  }
}
