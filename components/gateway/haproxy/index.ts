/**
 * HAProxy's configuration. Lines that differ between gateways stand under a `#` heading, and nowhere else.
 * `txn.verdict` names the check in progress, so the log of a refusal says which one failed.
 */
import { CONFIG_FOLDER, keyFile } from "../paths.js";
import { addressChecks, CANONICAL, HTTP, nameChecks, TLS } from "./names.js";
import type { ProxyPlan } from "./plan.js";
import { requestChecks } from "./requests.js";

/** One more is closed at once and logged, so that a busy gateway still answers the probes. */
const MOST_CONNECTIONS = 2000;
/** Where an inspected connection goes to have its TLS opened. */
const OPENER = "127.0.0.1:8444";

const CIPHERS = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";

const HOST_HEADER = `'req.fhdr(host),regsub(":[0-9]+$","")'`;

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
