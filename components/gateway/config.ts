/**
 * The N1 gateway's configuration, for any back end. dnsmasq answers allowed names with the gateway's own address
 * and has no upstream. HAProxy reads the name from each connection, checks it, resolves it itself and connects.
 *
 * The rules pin the fixed lines (policy-packs/reviewed), so a change here needs a review there.
 */
import { isIPv4 } from "node:net";
import { ALL_IPV4, isIpv4Range, NON_PUBLIC } from "../../core/addresses.js";
import { type Mirror, parseDomainPattern } from "../../core/domains.js";
import { InputError } from "../../core/errors.js";

export interface GatewayOptions {
  /** The gateway's IPv4 address on the sandbox's network. It listens nowhere else. */
  address: string;
  /** Names and `*.name` patterns. An empty list denies everything. */
  allow: readonly string[];
  mirrors?: readonly Mirror[];
  /** Public IPv4 addresses to refuse as well, such as the host's own. */
  closed?: readonly string[];
}

export interface GatewayConfig {
  /** For `dnsmasq --keep-in-foreground --conf-file=…`, version 2.89 or later. It logs queries to stderr. */
  dnsmasq: string;
  /** For `haproxy -db -f …`, version 2.6 or later. It resolves through /etc/resolv.conf and logs JSON to stdout. */
  haproxy: string;
}

/** Everything that is written into a configuration file passes through here first. */
function checked({ address, allow, mirrors = [], closed = [] }: GatewayOptions): Required<GatewayOptions> {
  const fault =
    [address, ...closed].find((candidate) => !isIPv4(candidate)) ??
    mirrors.find(({ range }) => !isIpv4Range(range))?.range ??
    mirrors.find(({ port }) => !Number.isInteger(port) || port < 1 || port > 65_535)?.port;
  if (fault !== undefined) {
    const message = `the gateway cannot use ${JSON.stringify(fault)}`;
    throw new InputError({ message, fix: "Give IPv4 addresses, IPv4 ranges with a prefix length, and TCP ports." });
  }
  return {
    address,
    closed,
    allow: allow.map(parseDomainPattern),
    mirrors: mirrors.map((mirror) => ({ ...mirror, name: parseDomainPattern(mirror.name) })),
  };
}

function dnsmasqConfig({ address, allow, mirrors }: Required<GatewayOptions>): string[] {
  const names = new Set([...allow, ...mirrors.map(({ name }) => name)]);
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
    // Without `local`, an AAAA query gets NXDOMAIN, which makes musl discard the A record too.
    ...[...names].flatMap((name) =>
      name.startsWith("*.") ? [`address=/${name}/${address}`, `local=/${name}/`] : `host-record=${name},${address}`,
    ),
  ];
}

interface Protocol {
  /** The HAProxy rule set that runs once for each connection (TLS) or each request (HTTP). */
  rule: string;
  name: string;
  port: number;
  refuse: string;
}

const TLS: Protocol = { rule: "tcp-request content", name: "req.ssl_sni", port: 443, refuse: "reject" };
const HTTP: Protocol = {
  rule: "http-request",
  name: '\'req.fhdr(host),regsub(":[0-9]+$","")\'',
  port: 80,
  refuse: 'deny status 403 content-type text/plain string "The sandbox may not reach this address.\\n"',
};

/** `txn.verdict` names the check in progress, so the log of a refusal says which one failed. */
function checks(
  { rule, name, port, refuse }: Protocol,
  { allow, mirrors, closed }: Required<GatewayOptions>,
): string[] {
  return [
    "acl listed always_false",
    ...allow.map((pattern) =>
      pattern.startsWith("*.")
        ? `acl listed var(txn.parent) -m str ${pattern.slice(1)}`
        : `acl listed var(txn.name) -m str ${pattern}`,
    ),
    "acl mirror always_false",
    ...mirrors.map((mirror) => `acl mirror var(txn.target) -m str ${mirror.name}:${mirror.port}`),
    `acl closed var(txn.ip) -m ip ${NON_PUBLIC.intersect(ALL_IPV4).toCidrs().join(" ")}`,
    ...closed.map((address) => `acl closed var(txn.ip) -m ip ${address}`),

    `${rule} set-var(txn.verdict) str(not-listed)`,
    `${rule} set-var(txn.asked) ${name}`,
    `${rule} set-var(txn.name) var(txn.asked),lower`,
    `${rule} ${refuse} unless { var(txn.name) -m reg ^[a-z0-9_] } !{ var(txn.name) -m reg [^a-z0-9_.-] }`,
    `${rule} set-var(txn.parent) 'var(txn.name),regsub("^[^.]+","")'`,
    `${rule} set-var(txn.port) dst_port`,
    `${rule} set-var(txn.target) var(txn.name),concat(:,txn.port)`,
    `${rule} ${refuse} unless listed or mirror`,

    `${rule} set-var(txn.verdict) str(wrong-port)`,
    `${rule} ${refuse} unless mirror or { dst_port ${port} }`,

    `${rule} set-var(txn.verdict) str(unresolved)`,
    `${rule} do-resolve(txn.ip,upstream,ipv4) var(txn.name)`,
    `${rule} ${refuse} unless { var(txn.ip) -m ip 0.0.0.0/0 }`,

    `${rule} set-var(txn.verdict) str(private-address)`,
    `${rule} set-var(txn.verdict) str(allowed) if listed { dst_port ${port} } !closed`,
    ...mirrors.map(
      (mirror) =>
        `${rule} set-var(txn.verdict) str(allowed) if { var(txn.target) -m str ${mirror.name}:${mirror.port} } { var(txn.ip) -m ip ${mirror.range} }`,
    ),
    `${rule} ${refuse} unless { var(txn.verdict) -m str allowed }`,
    `${rule} set-dst var(txn.ip)`,
    // The zero address and port mean the connection's own destination, as just set.
    "server destination 0.0.0.0",
  ];
}

function haproxyConfig(options: Required<GatewayOptions>): string[] {
  const ports = new Set([HTTP.port, TLS.port, ...options.mirrors.map(({ port }) => port)]);
  const section = (title: string, lines: string[]): string[] => [title, ...lines.map((line) => `  ${line}`)];
  return [
    ...section("global", ["nbthread 1", "maxconn 512", "tune.pipesize 524288", "log stdout format raw daemon"]),
    ...section("defaults", [
      "log global",
      "option splice-response",
      "timeout connect 10s",
      "timeout http-request 30s",
      "timeout client 1h",
      "timeout server 1h",
    ]),
    ...section("resolvers upstream", ["parse-resolv-conf", "accepted_payload_size 4096", "hold valid 10s"]),
    ...section("frontend sandbox", [
      ...[...ports].map((port) => `bind ${options.address}:${port}`),
      "option logasap",
      `log-format '{"name":"%[var(txn.asked),json(utf8s)]","port":%fp,"verdict":"%[var(txn.verdict)]","client":"%ci"}'`,
      "tcp-request inspect-delay 5s",
      "tcp-request content accept if { req.ssl_hello_type 1 }",
      "tcp-request content accept if HTTP",
      "tcp-request content reject",
      "use_backend tls if { req.ssl_hello_type 1 }",
      "default_backend http",
    ]),
    ...section("backend tls", ["tcp-request inspect-delay 10s", ...checks(TLS, options)]),
    ...section("backend http", [
      "mode http",
      "option http-server-close",
      `http-request ${HTTP.refuse} if METH_CONNECT or !{ req.fhdr_cnt(host) eq 1 }`,
      ...checks(HTTP, options),
    ]),
  ];
}

export function gatewayConfig(options: GatewayOptions): GatewayConfig {
  const safe = checked(options);
  return { dnsmasq: `${dnsmasqConfig(safe).join("\n")}\n`, haproxy: `${haproxyConfig(safe).join("\n")}\n` };
}
