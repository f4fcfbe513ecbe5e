/** The checks of a name and of the address that it resolves to, which TLS and HTTP share. */
import { ALL_IPV4, NON_PUBLIC } from "../../../core/addresses.js";
import { ANY_NAMED_LIST } from "../../../core/domains.js";
import type { ProxyPlan } from "./plan.js";

/** HAProxy takes 64 words on a line. */
const NAMES_ON_A_LINE = 40;

interface Protocol {
  /** The HAProxy rule set that runs once for each connection (TLS) or each request (HTTP). */
  rule: string;
  refuse: string;
}

export const TLS: Protocol = { rule: "tcp-request content", refuse: "tcp-request content reject" };
export const HTTP: Protocol = { rule: "http-request", refuse: "http-request deny" };

export const CANONICAL = 'lower,regsub("[.]$","")';

export function nameAcl(acl: string, patterns: readonly string[]): string[] {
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
export function nameChecks({ rule, refuse }: Protocol, { plain, rules, mirrors, closed }: ProxyPlan): string[] {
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
export function addressChecks({ rule, refuse }: Protocol, { mirrors, hasHelpers }: ProxyPlan): string[] {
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
