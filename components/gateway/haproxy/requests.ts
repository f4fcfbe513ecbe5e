/** The checks of each request to an inspected name, and the credential that an allowed one gets. */
import type { RequestRule } from "../../../core/door.js";
import { keyFile } from "../paths.js";
import { nameAcl } from "./names.js";
import type { ProxyPlan } from "./plan.js";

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

export function requestChecks({ rules }: ProxyPlan): string[] {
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
