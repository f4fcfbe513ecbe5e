/**
 * Reads a gateway's configuration without trusting the code that wrote it. Lines that carry data must have a known
 * shape, and all other lines together must be a text that was reviewed.
 */
import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import type { Ceiling } from "../../../core/ceiling.js";
import { ANY_NAMED_LIST, domainsCover, type Mirror } from "../../../core/domains.js";
import { describeRequests, requestsBeyond } from "../../../core/door.js";
import { isReviewed } from "../../reviewed/index.js";
import { IPV4, NAME, readBlocks, readLines, type Shape } from "./blocks.js";
import { type GatewayReach, readHaproxy } from "./haproxy.js";

export type { GatewayReach };

/** A back end that filters DNS itself runs no dnsmasq, and the helpers are optional. */
export interface GatewayFiles {
  haproxy: string;
  dnsmasq?: string;
  resolver?: string;
  serverName?: string;
}

const coversNonPublic = (ranges: string[]): boolean =>
  AddressSet.parse(ranges)?.contains(NON_PUBLIC.intersect(ALL_IPV4)) ?? false;

function readDnsmasq(text: string, { addresses }: GatewayReach): boolean {
  return readLines(text, "gateway-dnsmasq", [
    [`listen-address=(${IPV4})`, (address) => addresses.push(address)],
    // A local answer sends nothing anywhere.
    [`host-record=${NAME},${IPV4}`],
    [`address=/(?:#|\\*\\.${NAME})/${IPV4}`],
    [`local=/\\*\\.${NAME}/`],
  ]);
}

/** The resolver opens connections to see which address is alive, so it is held to HAProxy's own ranges. */
function readResolver(text: string, { mirrors }: GatewayReach): boolean {
  const closed: string[] = [];
  const tried: string[] = [];
  const shapes = new Map<string, Shape[]>([
    ["closed", [[`push @closed, "(${IPV4}/\\d+)";`, (range) => closed.push(range)]]],
    [
      "mirrors",
      [
        [
          `push @\\{ \\$mirrors\\{"(${NAME}:\\d+)"\\} \\}, "(${IPV4}/\\d+)";`,
          (target, range) => tried.push(`${target} ${range}`),
        ],
      ],
    ],
  ]);
  const known = mirrors.map(({ name, port, range }) => `${name}:${port} ${range}`);
  return (
    readBlocks(text, "gateway-resolver", (heading) => shapes.get(heading) ?? []) &&
    coversNonPublic(closed) &&
    tried.every((mirror) => known.includes(mirror))
  );
}

/** Undefined unless the files are the reviewed gateway. */
export function readGateway({ haproxy, dnsmasq, resolver, serverName }: GatewayFiles): GatewayReach | undefined {
  const reach = readHaproxy(haproxy);
  const isKnown =
    reach !== undefined &&
    (dnsmasq === undefined || readDnsmasq(dnsmasq, reach)) &&
    (resolver === undefined || readResolver(resolver, reach)) &&
    (serverName === undefined || isReviewed("gateway-server-name", serverName));
  return isKnown ? reach : undefined;
}

/** Whether nftables rules are the reviewed N0 router, closed to every non-public range. */
export function isReviewedRouter(rules: string): boolean {
  const closed: string[][] = [];
  const isKnown = readLines(rules, "gateway-router", [
    ["define sandbox = \\{ [\\d./]+ \\}"],
    ["define closed = \\{ ([\\d./, ]+) \\}", (list) => closed.push(list.split(", "))],
  ]);
  return isKnown && closed.length > 0 && closed.every(coversNonPublic);
}

/** What a gateway reaches that the ceiling does not allow. */
export function beyondCeiling(reach: GatewayReach, ceiling: Ceiling): string[] {
  const isAllowed = ({ name, port, range }: Mirror): boolean =>
    ceiling.mirrors.some(
      (mirror) => mirror.name === name && mirror.port === port && AddressSet.of(mirror.range).has(range),
    );
  const names = reach.allow.filter((pattern) => !domainsCover(ceiling.allow, pattern));
  // A ceiling that only asks for some list says nothing of requests, credentials included.
  const requests = ceiling.allow.includes(ANY_NAMED_LIST) ? [] : requestsBeyond(reach, ceiling);
  return [
    ...new Set([
      ...names.map((pattern) => (pattern === ANY_NAMED_LIST ? "every name" : pattern)),
      ...requests
        .filter(({ name }) => !names.includes(name))
        .map((rule) => `${rule.name} for ${describeRequests(rule)}`),
      ...reach.mirrors
        .filter((mirror) => !isAllowed(mirror))
        .map(({ name, port, range }) => `${name}:${port} in ${range}`),
    ]),
  ];
}
