/**
 * HAProxy's configuration. Lines that differ between gateways stand under a `#` heading, and nowhere else.
 * `txn.verdict` names the check in progress, so the log of a refusal says which one failed.
 */
import { ALL_IPV4, NON_PUBLIC } from "../../core/addresses.js";
import { ANY_NAMED_LIST, type Mirror } from "../../core/domains.js";
import type { RequestRule } from "../../core/door.js";
import { CONFIG_FOLDER, KEY_FILES, KEYS_FOLDER } from "./paths.js";

/** Checked values, which are safe to write as they are. */
export interface ProxyPlan {
  address: string;
  /** Names and patterns whose TLS stays closed. */
  plain: readonly string[];
  rules: readonly RequestRule[];
  mirrors: readonly Mirror[];
  closed: readonly string[];
  hasHelpers: boolean;
}

/** One more is closed at once and logged, so that a busy gateway still answers the probes. */
const MOST_CONNECTIONS = 2000;
/** HAProxy takes 64 words on a line. */
const NAMES_ON_A_LINE = 40;
/** Where an inspected connection goes to have its TLS opened. */
const OPENER = "127.0.0.1:8444";

const CIPHERS = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";

interface Protocol {
  /** The HAProxy rule set that runs once for each connection (TLS) or each request (HTTP). */
  rule: string;
  refuse: string;
}

const TLS: Protocol = { rule: "tcp-request content", refuse: "tcp-request content reject" };
const HTTP: Protocol = { rule: "http-request", refuse: "http-request deny" };

const keyFile = (file: keyof typeof KEY_FILES): string => `${KEYS_FOLDER}/${KEY_FILES[file]}`;

const HOST_HEADER = `'req.fhdr(host),regsub(":[0-9]+$","")'`;
const CANONICAL = 'lower,regsub("[.]$","")';

function logFormat(name: string, verdict: string): string {
  const text = (sample: string, mostBytes: number): string => `"%[${sample},bytes(0,${mostBytes}),json(utf8s)]"`;
  const fields = [
    `"name":${text(name, 253)}`,
    '"port":%fp',
    `"verdict":"${verdict}"`,
    '"client":"%ci"',
    `"method":${text("var(txn.method)", 20)}`,
    `"path":${text("var(txn.path)", 512)}`,
    '"ending":"%ts"',
    '"upstream":"%[bc_err_str,json(utf8s)]"',
  ];
  return `'{${fields.join(",")}}'`;
}

const LOG_FORMAT = `log-format ${logFormat("var(txn.asked)", "%[var(txn.verdict)]")}`;

function nameAcl(acl: string, patterns: readonly string[]): string[] {
  if (patterns.includes(ANY_NAMED_LIST)) return [`acl ${acl} always_true`];
  const lines = (test: string, words: string[]): string[] =>
    Array.from({ length: Math.ceil(words.length / NAMES_ON_A_LINE) }, (_, line) => {
      const some = words.slice(line * NAMES_ON_A_LINE, (line + 1) * NAMES_ON_A_LINE);
      return `acl ${acl} ${test} ${some.join(" ")}`;
    });
  const unique = [...new Set(patterns)];
  const exact = unique.filter((pattern) => !pattern.startsWith("*"));
  const suffixes = (stars: string): string[] =>
    unique.filter((pattern) => pattern.startsWith(`${stars}.`)).map((pattern) => pattern.slice(stars.length));
  return [
    ...lines("var(txn.name) -m str", exact),
    ...lines("var(txn.parent) -m str", suffixes("*")),
    ...lines("var(txn.name) -m end", suffixes("**")),
  ];
}

/** The name in `txn.asked` must be listed, and asked for on its port. */
function nameChecks({ rule, refuse }: Protocol, { plain, rules, mirrors, closed }: ProxyPlan): string[] {
  const ruled = rules.map(({ name }) => name);
  return [
    "acl listed always_false",
    "acl inspected always_false",
    "acl mirror always_false",
    `acl closed var(txn.ip) -m ip ${NON_PUBLIC.intersect(ALL_IPV4).toCidrs().join(" ")}`,
    "# names",
    ...nameAcl("listed", plain),
    ...nameAcl("inspected", ruled),
    ...mirrors.map(({ name, port }) => `acl mirror var(txn.target) -m str ${name}:${port}`),
    ...closed.map((address) => `acl closed var(txn.ip) -m ip ${address}`),

    `${rule} set-var(txn.verdict) str(not-listed)`,
    `${rule} set-var(txn.name) 'var(txn.asked),${CANONICAL}'`,
    `${refuse} unless { var(txn.name) -m reg ^[a-z0-9_] } !{ var(txn.name) -m reg [^a-z0-9_.-]|[.][.]|[.]\\z }`,
    `${rule} set-var(txn.parent) 'var(txn.name),regsub("^[^.]+","")'`,
    `${rule} set-var(txn.port) dst_port`,
    `${rule} set-var(txn.target) var(txn.name),concat(:,txn.port)`,
    `${refuse} unless listed or mirror or inspected`,

    `${rule} set-var(txn.verdict) str(wrong-port)`,
    `${refuse} unless mirror or usual_port`,
  ];
}

/** The gateway resolves the name itself, so the address that the sandbox connected to counts for nothing. */
function addressChecks({ rule, refuse }: Protocol, { mirrors, hasHelpers }: ProxyPlan): string[] {
  return [
    `${rule} set-var(txn.verdict) str(unresolved)`,
    "# lookup",
    `${rule} do-resolve(txn.ip,upstream,ipv4) var(txn.name)${hasHelpers ? ",concat(.,txn.port)" : ""}`,
    `${refuse} unless { var(txn.ip) -m ip 0.0.0.0/0 }`,

    `${rule} set-var(txn.verdict) str(private-address)`,
    `${rule} set-var(txn.verdict) str(allowed) if listed usual_port !closed or inspected usual_port !closed`,
    "# mirrors",
    ...mirrors.map(
      ({ name, port, range }) =>
        `${rule} set-var(txn.verdict) str(allowed) if { var(txn.target) -m str ${name}:${port} } { var(txn.ip) -m ip ${range} }`,
    ),
    `${refuse} unless { var(txn.verdict) -m str allowed }`,
    `${rule} set-dst var(txn.ip)`,
  ];
}

/** Rules that differ only in their names share their lines. */
function ruleLines(rules: readonly RequestRule[]): string[] {
  const groups = new Map<string, { limits: Omit<RequestRule, "name">; names: string[] }>();
  for (const { name, ...limits } of rules) {
    const key = JSON.stringify(limits);
    const group = groups.get(key) ?? { limits, names: [] };
    group.names.push(name);
    groups.set(key, group);
  }
  return [...groups.values()].flatMap(({ limits: { access, methods, paths, credential }, names }, index) => {
    const pathAcl = (path: string): string =>
      `acl paths_${index} path -m ${path.endsWith("*") ? `beg ${path.slice(0, -1)}` : `str ${path}`}`;
    const condition = [
      `names_${index}`,
      ...(access === "read" ? ["reads"] : []),
      ...(methods ? [`{ var(txn.method) -m str ${methods.join(" ")} }`] : []),
      ...(paths ? [`paths_${index} !ambiguous_path`] : []),
    ].join(" ");
    const scheme = credential?.scheme ? `${credential.scheme} ` : "";
    const value = `"${scheme}%[str(${credential?.from}),map(${keyFile("credentials")})]"`;
    return [
      ...nameAcl(`names_${index}`, names),
      ...(paths ?? []).map(pathAcl),
      `http-request set-var(txn.verdict) str(allowed) if ${condition}`,
      ...(credential
        ? [`http-request set-header ${credential.header} ${value} if opened !METH_TRACE ${condition}`]
        : []),
    ];
  });
}

/** Headers by which some servers let a client ask for another method, path or site than the request line does. */
const OVERRIDING_HEADERS = [
  "forwarded",
  "x-forwarded-host",
  "x-forwarded-prefix",
  "x-forwarded-server",
  "x-host",
  "x-http-host-override",
  "x-http-method",
  "x-http-method-override",
  "x-method-override",
  "x-original-url",
  "x-rewrite-url",
];

function requestChecks({ rules }: ProxyPlan): string[] {
  return [
    "acl has_body req.fhdr(content-length) -m reg [1-9]",
    "acl has_body req.fhdr_cnt(transfer-encoding) gt 0",
    "acl websocket req.fhdr(upgrade) -m str -i websocket",
    "acl one_upgrade req.fhdr_cnt(upgrade) eq 1",
    "acl git_push query -m sub git-receive-pack",
    "acl git_fetch_url path -m end /git-upload-pack",
    "acl git_fetch_type req.fhdr(content-type) -m str application/x-git-upload-pack-request",
    "acl git_fetch_body req.body -m reg '^(0000$|[0-9a-f]{4}(command=|want ))'",
    "acl git_fetch_body req.fhdr(content-encoding) -m str gzip",
    "acl reads var(txn.reads) -m bool",
    // Servers disagree on what ends a segment, so `..` is refused after anything that might.
    "acl climbs path -m reg -i '(/|%2f|%5c|[\\\\;])[.][.]($|[/\\\\;%])'",
    // A second decoding, a lenient UTF-8 decoder or Unicode normalisation could make a dot or a slash of these.
    "acl ambiguous_path path -m reg -i '[^!-~]|[\\\\#]|%(25|2e|5c|[01].|7f|c[01]|e0%80|ef%bc%8[ef])|%(?![0-9a-f]{2})'",

    "http-request set-var(txn.verdict) str(wrong-request)",
    "http-request deny if inspected !{ path -m beg / }",
    // HAProxy 2.6 runs another normaliser if a condition follows either of these without `strict`.
    "http-request normalize-uri percent-decode-unreserved strict if inspected { path -m sub % }",
    "http-request normalize-uri percent-to-uppercase strict if inspected { path -m sub % }",
    "http-request normalize-uri path-strip-dot if inspected",
    "http-request deny if inspected climbs",
    ...OVERRIDING_HEADERS.map((header) => `http-request del-header ${header} if inspected`),
    // After an upgrade to HTTP/2, later requests would pass unseen.
    "http-request del-header upgrade if inspected !websocket or inspected !one_upgrade",
    "http-request wait-for-body time 30s at-least 16 if inspected METH_POST git_fetch_url",
    "http-request set-var(txn.reads) bool(1) if { var(txn.method) -m str GET HEAD } !has_body !websocket !git_push",
    "http-request set-var(txn.reads) bool(1) if METH_POST git_fetch_url git_fetch_type git_fetch_body !websocket !{ query -m found }",
    "# requests",
    ...ruleLines(rules),
    "http-request deny if inspected !{ var(txn.verdict) -m str allowed }",
  ];
}

function sandboxFrontend({ address, mirrors }: ProxyPlan): string[] {
  const ports = [...new Set([80, 443, ...mirrors.map(({ port }) => port)])];
  return [
    "acl served dst_port 80 443",
    "acl tls req.payload(0,1) -m bin 16",
    `acl full fe_conn gt ${MOST_CONNECTIONS}`,
    // The probes of inspected names come from the gateway itself.
    "acl own src_is_local",
    "# ports",
    ...ports.map((port) => `bind ${address}:${port}`),
    ...ports.slice(2).map((port) => `acl served dst_port ${port}`),
    "option logasap",
    LOG_FORMAT,
    "tcp-request inspect-delay 1h",
    "tcp-request content accept if !served",
    "tcp-request content accept if full !own",
    "tcp-request content accept if { req.len gt 0 }",
    "tcp-request content set-log-level silent",
    "tcp-request content reject",
    "use_backend refusal if !served or full !own",
    "use_backend tls if tls",
    "default_backend http",
  ];
}

/** The client gets a moment to say which name it wants, for the log. */
const REFUSAL_BACKEND = [
  "tcp-request inspect-delay 500ms",
  "tcp-request content set-var(txn.verdict) str(wrong-port)",
  `tcp-request content set-var(txn.verdict) str(too-many) if { fe_conn(sandbox) gt ${MOST_CONNECTIONS} }`,
  "tcp-request content reject if { var(txn.verdict) -m str too-many }",
  "tcp-request content set-var(txn.asked) req.ssl_sni if { req.ssl_hello_type 1 }",
  `tcp-request content set-var(txn.asked) ${HOST_HEADER} if !{ req.ssl_hello_type 1 } HTTP`,
  "tcp-request content reject",
];

function tlsBackend(plan: ProxyPlan): string[] {
  return [
    "acl usual_port dst_port 443",
    "tcp-request inspect-delay 60s",
    "tcp-request content set-var(txn.asked) req.ssl_sni if { req.ssl_hello_type 1 }",
    "# split hellos",
    ...(plan.hasHelpers ? ["tcp-request content lua.server_name unless { var(txn.asked) -m found }"] : []),
    ...nameChecks(TLS, plan),
    // Each of its requests is resolved and logged by itself.
    "tcp-request content set-log-level silent if inspected",
    "tcp-request content accept if inspected",
    ...addressChecks(TLS, plan),
    "use-server opener if inspected",
    "use-server destination unless inspected",
    `server opener ${OPENER} send-proxy-v2 weight 0`,
    // The zero address and port mean the connection's own destination, as just set.
    "server destination 0.0.0.0 weight 0",
  ];
}

function openedFrontend({ rules }: ProxyPlan): string[] {
  // No certificate's wildcard covers several labels, so HAProxy signs one for each name under a `**.`.
  const tls = ` ssl crt ${keyFile("site")} ca-sign-file ${keyFile("authority")} generate-certificates alpn http/1.1`;
  return [
    "mode http",
    "# certificates",
    `bind ${OPENER} accept-proxy${rules.length > 0 ? tls : ""}`,
    "option logasap",
    "option http-ignore-probes",
    LOG_FORMAT,
    `error-log-format ${logFormat("ssl_fc_sni", "%[fc_err,iif(handshake,malformed)]")}`,
    "default_backend http",
  ];
}

function httpBackend(plan: ProxyPlan): string[] {
  // With `sni`, HAProxy checks the certificate against that name. A resumed session would skip the check.
  const verified = `ssl verify required ca-file ${keyFile("upstream")} sni var(txn.name) no-ssl-reuse`;
  return [
    "mode http",
    "http-reuse never",
    'http-error status 403 content-type text/plain lf-string "The sandbox may not reach this address (%[var(txn.verdict)]).\\n" hdr sandfleet-refused %[var(txn.verdict)]',
    'http-error status 503 content-type text/plain lf-string "The gateway could not reach this site: %[bc_err_str].\\n"',
    "acl opened ssl_fc",
    "acl usual_port var(txn.usual_port) -m bool",
    "http-request set-var(txn.usual_port) bool(1) if opened { dst_port 443 } or !opened { dst_port 80 }",
    "http-request set-var(txn.method) method",
    "http-request set-var(txn.path) path",
    "http-request deny if METH_CONNECT or !{ req.fhdr_cnt(host) eq 1 }",
    `http-request set-var(txn.asked) ${HOST_HEADER}`,
    "http-request set-var(txn.verdict) str(fronted)",
    `http-request set-var(txn.server_name) 'ssl_fc_sni,${CANONICAL}' if opened`,
    `http-request deny if opened !{ 'var(txn.asked),${CANONICAL},strcmp(txn.server_name)' eq 0 }`,
    ...nameChecks(HTTP, plan),
    ...requestChecks(plan),
    ...addressChecks(HTTP, plan),
    "use-server verified if opened",
    "use-server destination unless opened",
    "# upstream",
    `server verified 0.0.0.0 weight 0 ${plan.rules.length > 0 ? verified : "disabled"}`,
    "server destination 0.0.0.0 weight 0",
  ];
}

export function haproxyConfig(plan: ProxyPlan): string[] {
  const section = (title: string, lines: string[]): string[] => [title, ...lines.map((line) => `  ${line}`)];
  return [
    ...section("global", [
      "nbthread 1",
      // An inspected connection counts twice.
      `maxconn ${2 * MOST_CONNECTIONS + 200}`,
      "tune.maxrewrite 8192",
      "tune.pipesize 524288",
      "tune.ssl.cachesize 1000",
      // OpenSSL 3 refuses the default size, which breaks the handshake with a certificate that HAProxy has just signed.
      "tune.ssl.default-dh-param 2048",
      // The fastest first: every inspected byte is decrypted and encrypted on one core.
      `ssl-default-bind-ciphersuites ${CIPHERS}`,
      `ssl-default-server-ciphersuites ${CIPHERS}`,
      "expose-experimental-directives",
      "log stdout len 8192 format raw daemon",
      "# buffers",
      // Larger buffers save system calls where bytes must be copied. Unopened connections are spliced.
      `tune.bufsize ${plan.rules.length > 0 ? 139_264 : 40_960}`,
      "# helpers",
      ...(plan.hasHelpers ? [`lua-load ${CONFIG_FOLDER}/server-name.lua`] : []),
    ]),
    ...section("defaults", [
      "log global",
      "option splice-response",
      "timeout connect 10s",
      "timeout http-request 1h",
      "timeout client 1h",
      "timeout server 1h",
    ]),
    ...section("resolvers upstream", [
      "accepted_payload_size 4096",
      "hold valid 10s",
      "resolve_retries 4",
      "# name servers",
      ...(plan.hasHelpers
        ? ["nameserver helper 127.0.0.1:5353", "timeout retry 12s"]
        : ["parse-resolv-conf", "timeout retry 2s"]),
    ]),
    ...section("frontend sandbox", sandboxFrontend(plan)),
    ...section("frontend opened", openedFrontend(plan)),
    ...section("backend refusal", REFUSAL_BACKEND),
    ...section("backend tls", tlsBackend(plan)),
    ...section("backend http", httpBackend(plan)),
  ];
}
