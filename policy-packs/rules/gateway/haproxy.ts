/** What a reviewed HAProxy configuration lets through, read from the lines that carry its data. */
import { ANY_NAMED_LIST, type Mirror } from "../../../core/domains.js";
import type { RequestRule } from "../../../core/door.js";
import { IPV4, NAME, readBlocks, readLines, type Shape } from "./blocks.js";

/** What an N1 gateway lets through. */
export interface GatewayReach {
  /** The addresses that it listens on. */
  addresses: string[];
  allow: string[];
  inspected: RequestRule[];
  mirrors: Mirror[];
  /** The public addresses that it refuses, beside every private one. */
  closed: string[];
}

const RULE_SET = "(?:tcp-request content|http-request)";
const KEYS = "/run/sandfleet-keys";
const PATH = "/[\\w.~!&()+,:=@/%-]*";
const MIRROR_TARGET = `acl mirror var\\(txn\\.target\\) -m str (${NAME}:\\d+)`;
const CLOSED_ADDRESS = `acl closed var\\(txn\\.ip\\) -m ip (${IPV4})`;

const exactly = (line: string): Shape => [line.replace(/[.()]/g, "\\$&")];

function mirrorRange(mirrors: Mirror[]): Shape {
  const target = `\\{ var\\(txn\\.target\\) -m str (${NAME}):(\\d+) \\}`;
  const range = `\\{ var\\(txn\\.ip\\) -m ip (${IPV4}/\\d+) \\}`;
  return [
    `${RULE_SET} set-var\\(txn\\.verdict\\) str\\(allowed\\) if ${target} ${range}`,
    (name, port, within) => mirrors.push({ name, port: Number(port), range: within }),
  ];
}

/** A name that is resolved reaches outside name servers, so it must be a mirror that can be judged. */
function areMirrors(targets: string[], mirrors: Mirror[]): boolean {
  return targets.every((target) => mirrors.some(({ name, port }) => `${name}:${port}` === target));
}

function readFirstVersion(text: string): GatewayReach | undefined {
  const reach: GatewayReach = { addresses: [], allow: [], inspected: [], mirrors: [], closed: [] };
  const targets: string[] = [];
  const isKnown = readLines(text, "gateway-haproxy", [
    [`bind (${IPV4}):\\d+`, (address) => reach.addresses.push(address)],
    [`acl listed var\\(txn\\.name\\) -m str (${NAME})`, (name) => reach.allow.push(name)],
    [`acl listed var\\(txn\\.parent\\) -m str (\\.${NAME})`, (suffix) => reach.allow.push(`*${suffix}`)],
    [MIRROR_TARGET, (target) => targets.push(target)],
    [CLOSED_ADDRESS, (address) => reach.closed.push(address)],
    mirrorRange(reach.mirrors),
  ]);
  return isKnown && areMirrors(targets, reach.mirrors) ? reach : undefined;
}

/** The patterns of the ACLs of one block. */
class Acls {
  private readonly patterns = new Map<string, string[]>();

  of(acl: string): string[] {
    return this.patterns.get(acl) ?? [];
  }

  add(acl: string, patterns: string[]): void {
    this.patterns.set(acl, [...this.of(acl), ...patterns]);
  }

  nameShapes(acl: string): Shape[] {
    const shape = (test: string, word: string, stars: string): Shape => [
      `acl (${acl}) ${test} (${word}(?: ${word})*)`,
      (name, words) =>
        this.add(
          name,
          words.split(" ").map((one) => `${stars}${one}`),
        ),
    ];
    return [
      shape("var\\(txn\\.name\\) -m str", NAME, ""),
      shape("var\\(txn\\.parent\\) -m str", `\\.${NAME}`, "*"),
      shape("var\\(txn\\.name\\) -m end", `\\.${NAME}`, "**"),
    ];
  }
}

/** A line that allows requests, or adds a credential to them. Its ACLs may get more patterns further down. */
interface Grant extends Pick<RequestRule, "access" | "methods" | "credential"> {
  namesAcl: string;
  pathsAcl?: string;
}

function requestShapes(acls: Acls, grants: Grant[]): Shape[] {
  const methods = "\\{ var\\(txn\\.method\\) -m str ([A-Z][A-Z-]*(?: [A-Z][A-Z-]*)*) \\}";
  const condition = `(names_\\d+)(?:( reads)| ${methods})?(?: (paths_\\d+) !ambiguous_path)?`;
  const value = `"(?:([A-Za-z][\\w-]*) )?%\\[str\\((\\w+)\\),map\\(${KEYS}/credentials\\.map\\)\\]"`;
  const grantOf = (namesAcl = "", reads?: string, methodList?: string, pathsAcl?: string): Grant => ({
    namesAcl,
    pathsAcl,
    ...(reads && { access: "read" }),
    ...(methodList && { methods: methodList.split(" ") }),
  });
  return [
    ...acls.nameShapes("names_\\d+"),
    [`acl (paths_\\d+) path -m str (${PATH})`, (acl, path) => acls.add(acl, [path])],
    [`acl (paths_\\d+) path -m beg (${PATH})`, (acl, start) => acls.add(acl, [`${start}*`])],
    [
      `http-request set-var\\(txn\\.verdict\\) str\\(allowed\\) if ${condition}`,
      (...captures) => grants.push(grantOf(...captures)),
    ],
    [
      `http-request set-header (?!host )([a-z][a-z0-9_-]*) ${value} if opened !METH_TRACE ${condition}`,
      (header, scheme, from, ...captures) =>
        grants.push({ ...grantOf(...captures), credential: { header, from, ...(scheme && { scheme }) } }),
    ],
  ];
}

/** Lines that choose between ways of doing the same thing. Leaving one out closes the gateway. */
const CHOICES = new Map<string, Shape[]>([
  ["buffers", [["tune\\.bufsize \\d+"]]],
  ["helpers", [exactly("lua-load /etc/sandfleet/server-name.lua")]],
  ["name servers", [["parse-resolv-conf"], exactly("nameserver helper 127.0.0.1:5353"), ["timeout retry \\d+s"]]],
  ["split hellos", [["tcp-request content lua\\.server_name unless \\{ var\\(txn\\.asked\\) -m found \\}"]]],
  [
    "lookup",
    [[`${RULE_SET} do-resolve\\(txn\\.ip,upstream,ipv4\\) var\\(txn\\.name\\)(?:,concat\\(\\.,txn\\.port\\))?`]],
  ],
  [
    "certificates",
    [
      exactly("bind 127.0.0.1:8444 accept-proxy"),
      exactly(
        `bind 127.0.0.1:8444 accept-proxy ssl crt ${KEYS}/site.pem ca-sign-file ${KEYS}/authority.pem generate-certificates alpn http/1.1`,
      ),
    ],
  ],
  [
    "upstream",
    [
      exactly("server verified 0.0.0.0 weight 0 disabled"),
      exactly(
        `server verified 0.0.0.0 weight 0 ssl verify required ca-file ${KEYS}/upstream.pem sni var(txn.name) no-ssl-reuse`,
      ),
    ],
  ],
]);

function readLaterVersion(text: string): GatewayReach | undefined {
  const addresses: string[] = [];
  const mirrors: Mirror[] = [];
  const targets: string[] = [];
  const grants: Grant[] = [];
  const requestAcls = new Acls();
  /** One for TLS and one for HTTP. */
  const lists: Acls[] = [];

  function shapesUnder(heading: string): Shape[] {
    switch (heading) {
      case "ports":
        return [[`bind (${IPV4}):\\d+`, (address) => addresses.push(address)], ["acl served dst_port \\d+"]];
      case "mirrors":
        return [mirrorRange(mirrors)];
      case "requests":
        return requestShapes(requestAcls, grants);
      case "names": {
        const list = new Acls();
        lists.push(list);
        return [
          ...list.nameShapes("listed|inspected"),
          ["acl listed always_true", () => list.add("listed", [ANY_NAMED_LIST])],
          [MIRROR_TARGET, (target) => targets.push(target)],
          [CLOSED_ADDRESS, (address) => list.add("closed", [address])],
        ];
      }
      default:
        return CHOICES.get(heading) ?? [];
    }
  }
  if (!readBlocks(text, "gateway-haproxy", shapesUnder) || !areMirrors(targets, mirrors)) return undefined;

  const inspected = grants.flatMap(({ namesAcl, pathsAcl, ...limits }) =>
    requestAcls.of(namesAcl).map((name) => ({ name, ...limits, ...(pathsAcl && { paths: requestAcls.of(pathsAcl) }) })),
  );
  // A rule holds only for a name that both protocols send through it.
  const opened = lists.map((list) => new Set(list.of("inspected")));
  if (!inspected.every(({ name }) => opened.every((names) => names.has(name)))) return undefined;
  const allow = [...new Set(lists.flatMap((list) => [...list.of("listed"), ...list.of("inspected")]))];
  const closed = lists[0]?.of("closed").filter((address) => lists.every((list) => list.of("closed").includes(address)));
  return { addresses, allow, inspected, mirrors, closed: closed ?? [] };
}

/** Undefined unless the text is a reviewed configuration. */
export function readHaproxy(text: string): GatewayReach | undefined {
  return text.includes("# names") ? readLaterVersion(text) : readFirstVersion(text);
}
