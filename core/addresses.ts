import { createHash } from "node:crypto";
import { isIPv4 } from "node:net";
import ipaddr from "ipaddr.js";

/** Inclusive bounds on one number line: IPv4 first, then all of IPv6, with a gap so that no range spans both. */
type Span = readonly [first: bigint, last: bigint];

const IPV6_START = 1n << 33n;

/** An address or a CIDR range as a span. A strict test goes first because ipaddr.js reads `010.0.0.1` as octal. */
function parseSpan(text: string): Span | undefined {
  const [address = "", prefix, extra] = text.split("/");
  // Node's own test for IPv6 compiles a pattern so large that it shows in the start-up time.
  const family = /^[\da-f.]*:[\da-f:.]+$/i.test(address) && URL.canParse(`http://[${address}]`) ? 6 : 4;
  if ((family === 4 && !isIPv4(address)) || extra !== undefined) return undefined;
  const bits = family === 4 ? 32 : 128;
  if (prefix !== undefined && (!/^(0|[1-9]\d{0,2})$/.test(prefix) || Number(prefix) > bits)) return undefined;

  const bytes = ipaddr.parse(address).toByteArray();
  const value = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  const size = 1n << BigInt(bits - Number(prefix ?? bits));
  const first = value - (value % size) + (family === 4 ? 0n : IPV6_START);
  return [first, first + size - 1n];
}

function formatAddress(point: bigint): string {
  const [value, length] = point < IPV6_START ? [point, 4] : [point - IPV6_START, 16];
  const bytes = Array.from({ length }, (_, index) => Number((value >> BigInt(8 * (length - 1 - index))) & 255n));
  return ipaddr.fromByteArray(bytes).toString();
}

/** An immutable set of IPv4 and IPv6 addresses. */
export class AddressSet {
  private constructor(private readonly spans: readonly Span[]) {}

  /** The union of addresses and CIDR ranges; undefined if any of them is neither. */
  static parse(ranges: readonly string[]): AddressSet | undefined {
    const spans = ranges.map(parseSpan);
    return spans.every((span) => span !== undefined) ? AddressSet.merge(spans) : undefined;
  }

  /** As `parse`, for ranges that are known to be valid. */
  static of(...ranges: string[]): AddressSet {
    const set = AddressSet.parse(ranges);
    if (!set) throw new RangeError(`not addresses or CIDR ranges: ${ranges.join(", ")}`);
    return set;
  }

  /** Every address from `first` to `last`; undefined unless they are two addresses of one family, in order. */
  static range(first: string, last: string): AddressSet | undefined {
    const start = first.includes("/") ? undefined : parseSpan(first)?.[0];
    const end = last.includes("/") ? undefined : parseSpan(last)?.[0];
    if (start === undefined || end === undefined || start > end) return undefined;
    return start < IPV6_START === end < IPV6_START ? new AddressSet([[start, end]]) : undefined;
  }

  private static merge(spans: readonly Span[]): AddressSet {
    const merged: [bigint, bigint][] = [];
    for (const [first, last] of [...spans].sort(([a], [b]) => (a < b ? -1 : Number(a > b)))) {
      const previous = merged.at(-1);
      if (!previous || first > previous[1] + 1n) merged.push([first, last]);
      else if (last > previous[1]) previous[1] = last;
    }
    return new AddressSet(merged);
  }

  get isEmpty(): boolean {
    return this.spans.length === 0;
  }

  union(other: AddressSet): AddressSet {
    return AddressSet.merge([...this.spans, ...other.spans]);
  }

  minus(other: AddressSet): AddressSet {
    const kept: Span[] = [];
    for (const [start, last] of this.spans) {
      let first = start;
      for (const [holeFirst, holeLast] of other.spans) {
        if (holeFirst > last) break;
        if (holeLast < first) continue;
        if (holeFirst > first) kept.push([first, holeFirst - 1n]);
        first = holeLast + 1n;
      }
      if (first <= last) kept.push([first, last]);
    }
    return new AddressSet(kept);
  }

  intersect(other: AddressSet): AddressSet {
    return this.minus(this.minus(other));
  }

  contains(other: AddressSet): boolean {
    return other.minus(this).isEmpty;
  }

  overlaps(other: AddressSet): boolean {
    return !this.intersect(other).isEmpty;
  }

  /** False for text that is not an address or range. */
  has(addressOrRange: string): boolean {
    const other = AddressSet.parse([addressOrRange]);
    return other !== undefined && this.contains(other);
  }

  /** The fewest CIDR ranges that make up the set. */
  toCidrs(): string[] {
    const cidrs: string[] = [];
    for (const [start, last] of this.spans) {
      const [origin, bits] = start < IPV6_START ? [0n, 32] : [IPV6_START, 128];
      for (let first = start; first <= last; ) {
        let hostBits = 0;
        const fits = (size: bigint): boolean => (first - origin) % size === 0n && first + size - 1n <= last;
        while (hostBits < bits && fits(2n << BigInt(hostBits))) hostBits++;
        cidrs.push(`${formatAddress(first)}/${bits - hostBits}`);
        first += 1n << BigInt(hostBits);
      }
    }
    return cidrs;
  }
}

export const ALL_IPV4 = AddressSet.of("0.0.0.0/0");
export const ALL_ADDRESSES = AddressSet.of("0.0.0.0/0", "::/0");

/** What no allowed name may lead to and N0 leaves out. The documentation ranges count as public. */
export const NON_PUBLIC = AddressSet.of(
  "0.0.0.0/8",
  "10.0.0.0/8",
  "100.64.0.0/10",
  "127.0.0.0/8",
  "168.63.129.16/32", // Azure's host agent, the one metadata service on a public address
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.0.0.0/24",
  "192.168.0.0/16",
  "198.18.0.0/15",
  "224.0.0.0/3",
).union(AddressSet.of("::/0").minus(AddressSet.of("2000::/3")));

export function isIpv4Range(text: string): boolean {
  return text.includes("/") && ALL_IPV4.has(text);
}

export function prefixLength(cidr: string): number {
  return Number(cidr.split("/")[1]);
}

/** The address `offset` places into a range. */
export function addressAt(cidr: string, offset: number): string {
  const span = parseSpan(cidr);
  if (!span || span[0] + BigInt(offset) > span[1]) throw new RangeError(`${cidr} has no address number ${offset}`);
  return formatAddress(span[0] + BigInt(offset));
}

/** How many places into `cidr` an address, or the start of a range, lies. The inverse of `addressAt`. */
export function offsetIn(cidr: string, addressOrRange: string): number {
  const outer = parseSpan(cidr);
  const start = parseSpan(addressOrRange)?.[0];
  if (!outer || start === undefined || start < outer[0] || start > outer[1])
    throw new RangeError(`${addressOrRange} is not in ${cidr}`);
  return Number(start - outer[0]);
}

/** The subnet number `index` of the given prefix length within an IPv4 range. */
export function subnetAt(cidr: string, prefix: number, index: number): string {
  if (prefix < prefixLength(cidr)) throw new RangeError(`${cidr} is smaller than a /${prefix}`);
  return `${addressAt(cidr, index * 2 ** (32 - prefix))}/${prefix}`;
}

/** The subnets of an IPv4 range that avoid `taken`. The seed decides where they start, so that searchers seldom meet. */
export function* freeSubnets(cidr: string, prefix: number, seed: string, taken = AddressSet.of()): Generator<string> {
  const count = prefix < prefixLength(cidr) ? 0 : 2 ** (prefix - prefixLength(cidr));
  const start = createHash("sha256").update(seed).digest().readUInt32BE();
  for (let step = 0; step < count; step++) {
    const subnet = subnetAt(cidr, prefix, (start + step) % count);
    if (!taken.overlaps(AddressSet.of(subnet))) yield subnet;
  }
}
