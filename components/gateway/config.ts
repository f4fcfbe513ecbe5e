/**
 * The N1 gateway's configuration, for any back end. dnsmasq answers allowed names with the gateway's own address
 * and has no upstream. HAProxy reads the name from each connection, checks it, resolves it itself and connects.
 *
 * The rules compare the fixed lines with policy-packs/reviewed/gateway-*.txt, so a change here needs a new version there.
 */
import { readFileSync } from "node:fs";
import { isIPv4 } from "node:net";
import { join } from "node:path";
import { ALL_IPV4, isIpv4Range, NON_PUBLIC } from "../../core/addresses.js";
import { ANY_NAMED_LIST, type Mirror, parseDomainPattern, wildcardOf } from "../../core/domains.js";
import { plainNames, type RequestRule, rulesInForce } from "../../core/door.js";
import { parseRequestRule } from "../../core/environment/allow-schema.js";
import { InputError } from "../../core/errors.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import { haproxyConfig } from "./haproxy/index.js";
import type { ProxyPlan } from "./haproxy/plan.js";

export interface GatewayOptions {
  /** The gateway's IPv4 address on the sandbox's network. It listens nowhere else. */
  address: string;
  /** Names and patterns. An empty list denies everything. */
  allow: readonly string[];
  /** With any of these, HAProxy needs the files of `gatewayKeys`. */
  inspected?: readonly RequestRule[];
  mirrors?: readonly Mirror[];
  /** Public IPv4 addresses to refuse as well, such as the host's own. */
  closed?: readonly string[];
  /** The back end installs `resolver` and `serverName`, and starts the first. @default false */
  hasHelpers?: boolean;
  /** Every public name is let through and logged, which is N0. @default false */
  logsNames?: boolean;
}

export interface GatewayConfig {
  /** For `dnsmasq --keep-in-foreground --conf-file=…`, version 2.89 or later. It logs queries to stderr. */
  dnsmasq: string;
  /** For `haproxy -db -f …`, version 2.6 or later. It resolves through /etc/resolv.conf and logs JSON to stdout. */
  haproxy: string;
  /** With `hasHelpers`: a Perl program to run before HAProxy. It returns once it listens. */
  resolver: string;
  /** With `hasHelpers`: the content of /etc/sandfleet/server-name.lua. */
  serverName: string;
}

/** Sends connections to every other port to HAProxy, which can then log what was asked for. */
export const PORT_REDIRECT =
  "table ip sandfleet { chain ports { type nat hook prerouting priority dstnat; tcp dport != { 53, 443 } redirect to :80; }; }";

/** Everything that is written into a configuration file passes through here first. */
function checked(options: GatewayOptions): ProxyPlan {
  const { address, closed = [], hasHelpers = false } = options;
  const written = options.mirrors ?? [];
  const fault =
    [address, ...closed].find((candidate) => !isIPv4(candidate)) ??
    written.find(({ range }) => !isIpv4Range(range))?.range ??
    written.find(({ port }) => !Number.isInteger(port) || port < 1 || port > 65_535)?.port;
  if (fault !== undefined) {
    const message = `the gateway cannot use ${JSON.stringify(fault)}`;
    throw new InputError({ message, fix: "Give IPv4 addresses, IPv4 ranges with a prefix length, and TCP ports." });
  }
  const mirrors = written.map((mirror) => ({ ...mirror, name: parseDomainPattern(mirror.name) }));
  const door = { allow: options.allow.map(parseDomainPattern), inspected: options.inspected?.map(parseRequestRule) };
  return {
    address,
    closed,
    hasHelpers,
    mirrors,
    plain: options.logsNames ? [ANY_NAMED_LIST] : plainNames(door),
    rules: rulesInForce({ ...door, mirrors }),
  };
}

function dnsmasqConfig({ address, plain, rules, mirrors }: ProxyPlan): string[] {
  const answers = (pattern: string): string[] => {
    if (pattern === ANY_NAMED_LIST) return [`address=/#/${address}`];
    if (wildcardOf(pattern) === "") return [`host-record=${pattern},${address}`];
    // To dnsmasq `*` is any number of labels. HAProxy holds `*.` to one.
    const below = pattern.replace("**.", "*.");
    // Without `local`, an AAAA query gets NXDOMAIN, which makes musl discard the A record too.
    return [`address=/${below}/${address}`, `local=/${below}/`];
  };
  const names = [...plain, ...[...rules, ...mirrors].map(({ name }) => name)];
  return [
    "no-resolv",
    "no-hosts",
    "no-ident",
    "local=/#/",
    "bind-interfaces",
    "pid-file=",
    "log-queries",
    "log-facility=-",
    `listen-address=${address}`,
    ...new Set(names.flatMap(answers)),
  ];
}

function helper(name: string): string {
  return readFileSync(join(PACKAGE_ROOT, "components/gateway/helpers", name), "utf8");
}

function resolverProgram({ closed, mirrors }: ProxyPlan): string {
  const ranges = [...NON_PUBLIC.intersect(ALL_IPV4).toCidrs(), ...closed.map((address) => `${address}/32`)];
  const closedLines = ranges.map((range) => `push @closed, "${range}";\n`);
  const mirrorLines = mirrors.map(({ name, port, range }) => `push @{ $mirrors{"${name}:${port}"} }, "${range}";\n`);
  return helper("resolver.pl")
    .replace("# closed\n", (heading) => heading + closedLines.join(""))
    .replace("# mirrors\n", (heading) => heading + mirrorLines.join(""));
}

export function gatewayConfig(options: GatewayOptions): GatewayConfig {
  const plan = checked(options);
  return {
    dnsmasq: `${dnsmasqConfig(plan).join("\n")}\n`,
    haproxy: `${haproxyConfig(plan).join("\n")}\n`,
    resolver: resolverProgram(plan),
    serverName: helper("server-name.lua"),
  };
}
