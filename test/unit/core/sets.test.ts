import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import { acceptsUploads, isOpenWildcard } from "../../../core/domain-risks.js";
import { ANY_NAMED_LIST, domainsCover, parseDomainPattern } from "../../../core/domains.js";

const SEEDED = { seed: 20_240, numRuns: 150 };

describe("address sets", () => {
  /** Blocks within the last 64 addresses of IPv4 and the first 64 of IPv6, which lie side by side on one number line. */
  const block = fc.record({ isV6: fc.boolean(), start: fc.nat(63), bits: fc.nat(6) });
  const blocks = fc.array(block, { maxLength: 5 });
  type Block = { isV6: boolean; start: number; bits: number };
  const address = (isV6: boolean, n: number): string => (isV6 ? `::${n.toString(16)}` : `255.255.255.${192 + n}`);
  const POINTS = [false, true].flatMap((isV6) => Array.from({ length: 64 }, (_, n) => ({ isV6, n })));
  const setOf = (list: Block[]): AddressSet =>
    AddressSet.of(...list.map(({ isV6, start, bits }) => `${address(isV6, start)}/${(isV6 ? 128 : 32) - bits}`));
  const modelOf = (list: Block[]): boolean[] =>
    POINTS.map(({ isV6, n }) => list.some((one) => one.isV6 === isV6 && one.start >> one.bits === n >> one.bits));

  test("agree with a list of their members", () => {
    const points = POINTS.map(({ isV6, n }) => AddressSet.of(address(isV6, n)));
    const members = (set: AddressSet): boolean[] => points.map((point) => set.contains(point));
    const property = fc.property(blocks, blocks, (left, right) => {
      const [a, b, inA, inB] = [setOf(left), setOf(right), modelOf(left), modelOf(right)];
      expect(members(a.union(b))).toEqual(inA.map((has, n) => has || inB[n]));
      expect(members(a.minus(b))).toEqual(inA.map((has, n) => has && !inB[n]));
      expect(members(a.intersect(b))).toEqual(inA.map((has, n) => has && inB[n]));
      expect(a.contains(b)).toBe(inB.every((has, n) => !has || inA[n]));
      expect(a.overlaps(b)).toBe(inB.some((has, n) => has && inA[n]));
      expect(members(AddressSet.of(...a.minus(b).toCidrs()))).toEqual(members(a.minus(b)));
    });
    fc.assert(property, SEEDED);
  });

  test("see the internet in its two halves", () => {
    expect(AddressSet.of("0.0.0.0/1", "128.0.0.0/1").toCidrs()).toEqual(["0.0.0.0/0"]);
    expect(ALL_IPV4.minus(AddressSet.of("169.254.169.254")).contains(ALL_IPV4)).toBe(false);
  });

  test.each([
    "010.0.0.1",
    "1.2.3",
    "0x7f.0.0.1",
    "10.0.0.0/33",
    "10.0.0.0/08",
    "10.0.0.0/",
    "fe80::1%eth0",
    "::ffff:010.0.0.1",
    "1::2::3",
    "",
  ])("refuse %j", (text) => {
    expect(AddressSet.parse([text])).toBeUndefined();
  });

  test.each(["169.254.169.254", "fd00:ec2::254", "::ffff:10.0.0.1", "64:ff9b::a00:1", "100.100.100.200"])(
    "%s is not public",
    (text) => {
      expect(NON_PUBLIC.has(text)).toBe(true);
    },
  );
});

describe("domain patterns", () => {
  const name = fc
    .array(fc.constantFrom("a", "b", "ab"), { minLength: 1, maxLength: 3 })
    .map((labels) => labels.join("."));
  const pattern = fc.oneof(
    name,
    name.map((text) => `*.${text}`),
  );
  /** `fresh` is a label that no pattern names, and so stands for all the rest. */
  const namesOf = (text: string): string[] => ["a", "b", "ab", "fresh"].map((label) => text.replace("*", label));

  test("cover a pattern when they cover each of its names", () => {
    const property = fc.property(fc.array(pattern, { maxLength: 12 }), pattern, (list, asked) => {
      const allowed = new Set(list.flatMap(namesOf));
      expect(domainsCover(list, asked)).toBe(namesOf(asked).every((one) => allowed.has(one)));
    });
    fc.assert(property, { ...SEEDED, numRuns: 1000 });
  });

  test.each([
    ["Packages.Example.ORG.", "packages.example.org"],
    [" *.Example.org ", "*.example.org"],
    ["bücher.test", "xn--bcher-kva.test"],
  ])("%j is %s", (written, canonical) => {
    expect(parseDomainPattern(written)).toBe(canonical);
  });

  test.each([
    ["https://example.org/simple", /is a URL.*\n.*example\.org/],
    ["example.org:443", /no port or path/],
    ["*example.org", /whole first label/],
    ["*", /whole first label/],
    [ANY_NAMED_LIST, /whole first label/],
    ["192.0.2.1", /is an address/],
    ["0x7f.1", /is an address/],
    ["a..test", /not a domain name/],
  ])("%j is refused", (written, message) => {
    expect(() => parseDomainPattern(written)).toThrow(message);
  });

  test("any named list holds names, and nothing that stands for everybody's", () => {
    const covered = (text: string): boolean => domainsCover([ANY_NAMED_LIST], text);
    expect(["example.org", "*.example.org"].filter(covered)).toHaveLength(2);
    expect(["*", "**", "*.org", "*x.org", "**.org", "*.s3.amazonaws.com", "192.0.2.1", ""].filter(covered)).toEqual([]);
  });

  test("know shared hosts and upload sites", () => {
    expect(["*.github.io", "*.co.uk", "*.amazonaws.com", "*.example.org"].map(isOpenWildcard)).toEqual([
      true,
      true,
      true,
      false,
    ]);
    expect(["github.com", "*.github.com", "upload.example.org", "example.org"].map(acceptsUploads)).toEqual([
      true,
      true,
      true,
      false,
    ]);
  });
});
