/**
 * Reads a gateway's configuration without trusting the code that wrote it. Lines that carry data must have one of
 * the shapes below, and all other lines together must be a text that was reviewed.
 */

import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { domainsCover, type Mirror } from "../../../core/domains.js";
import { isReviewed } from "../../reviewed/index.js";

const NAME = "[a-z0-9_.-]+";
const IPV4 = "[\\d.]+";

/** What an N1 gateway lets through. */
export interface GatewayReach {
  /** The addresses that it listens on. */
  addresses: string[];
  allow: string[];
  mirrors: Mirror[];
}

/** Gives each data line's captures to its reader, and says whether the remaining lines are a reviewed text. */
function readLines(text: string, name: string, shapes: [string, (...captures: string[]) => unknown][]): boolean {
  const readers = shapes.map(([shape, read]) => [new RegExp(`^ *${shape}$`), read] as const);
  const fixed = text.split("\n").filter((line) => {
    for (const [shape, read] of readers) {
      const match = shape.exec(line);
      if (!match) continue;
      read(...match.slice(1));
      return false;
    }
    return true;
  });
  return isReviewed(name, fixed.join("\n"));
}

/** Undefined unless the files are the reviewed gateway. A back end that filters DNS itself runs no dnsmasq. */
export function readGateway(config: { dnsmasq?: string; haproxy: string }): GatewayReach | undefined {
  const reach: GatewayReach = { addresses: [], allow: [], mirrors: [] };
  const resolved: string[] = [];
  const listen = (address: string): unknown => reach.addresses.push(address);
  const harmless = (): void => {};

  const isKnown =
    (config.dnsmasq === undefined ||
      readLines(config.dnsmasq, "gateway-dnsmasq", [
        [`listen-address=(${IPV4})`, listen],
        // A local answer sends nothing anywhere.
        [`host-record=${NAME},${IPV4}`, harmless],
        [`address=/\\*\\.${NAME}/${IPV4}`, harmless],
        [`local=/\\*\\.${NAME}/`, harmless],
      ])) &&
    readLines(config.haproxy, "gateway-haproxy", [
      [`bind (${IPV4}):\\d+`, listen],
      [`acl listed var\\(txn\\.name\\) -m str ([a-z0-9_]${NAME})`, (name) => reach.allow.push(name)],
      [`acl listed var\\(txn\\.parent\\) -m str (\\.${NAME})`, (suffix) => reach.allow.push(`*${suffix}`)],
      [`acl closed var\\(txn\\.ip\\) -m ip ${IPV4}`, harmless],
      [`acl mirror var\\(txn\\.target\\) -m str ([a-z0-9_]${NAME}:\\d+)`, (target) => resolved.push(target)],
      [
        `(?:tcp-request content|http-request) set-var\\(txn\\.verdict\\) str\\(allowed\\) if \\{ var\\(txn\\.target\\) -m str ([a-z0-9_]${NAME}):(\\d+) \\} \\{ var\\(txn\\.ip\\) -m ip (${IPV4}/\\d+) \\}`,
        (name, port, range) => reach.mirrors.push({ name, port: Number(port), range }),
      ],
    ]);
  // A name that is resolved reaches outside name servers, so it must be a mirror that can be judged.
  const isWhole = resolved.every((target) => reach.mirrors.some(({ name, port }) => `${name}:${port}` === target));
  return isKnown && isWhole ? reach : undefined;
}

/** Whether nftables rules are the reviewed N0 router, closed to every non-public range. */
export function isReviewedRouter(rules: string): boolean {
  const closed: string[][] = [];
  const isKnown = readLines(rules, "gateway-router", [
    ["define sandbox = \\{ [\\d./]+ \\}", () => {}],
    ["define closed = \\{ ([\\d./, ]+) \\}", (list) => closed.push(list.split(", "))],
  ]);
  const covers = (ranges: string[]): boolean =>
    AddressSet.parse(ranges)?.contains(NON_PUBLIC.intersect(ALL_IPV4)) ?? false;
  return isKnown && closed.length > 0 && closed.every(covers);
}

/** What a gateway reaches that the ceiling does not allow. */
export function beyondCeiling(reach: GatewayReach, ceiling: Ceiling): string[] {
  const isAllowed = ({ name, port, range }: Mirror): boolean =>
    ceiling.mirrors.some(
      (mirror) => mirror.name === name && mirror.port === port && AddressSet.of(mirror.range).has(range),
    );
  return [
    ...new Set([
      ...reach.allow.filter((pattern) => !domainsCover(ceiling.allow, pattern)),
      ...reach.mirrors
        .filter((mirror) => !isAllowed(mirror))
        .map(({ name, port, range }) => `${name}:${port} in ${range}`),
    ]),
  ];
}
