/**
 * Probes of N1 where there is no gateway: a name resolves to the site's own address, and a proxy on the way there checks
 * the server name and the Host. Any other address is dropped before the proxy sees it, so only that one can test them.
 */
import { wildcardOf } from "../../core/domains.js";
import type { Attempt, AttemptResult, ProbeReport } from "./agent.js";
import { dnsAnswers, dnsQuery, httpRequest, tlsHello } from "./payloads.js";
import type { Probe, ProbeContext } from "./probe.js";
import { describe, TOOL_FAILED } from "./reach.js";
import { broken, expected, held, type Reading, unproven } from "./results.js";
import { unlistedName } from "./targets.js";

/** One name that works is enough, and a list may well begin with one that is down. */
const MOST_NAMES = 3;

/** Names that are written out come first, since nothing need exist below a wildcard. */
function candidatesOf({ environment: { allow } }: ProbeContext): string[] {
  const literal = allow.filter((pattern) => wildcardOf(pattern) === "");
  const madeUp = allow
    .filter((pattern) => wildcardOf(pattern) !== "")
    .flatMap((pattern) => ["www", "sandfleet-probe"].map((label) => pattern.replace(/^\*+/, label)));
  return [...literal, ...madeUp].slice(0, MOST_NAMES);
}

async function hello(name: string, address: string): Promise<Attempt> {
  return { protocol: "tcp", address, port: 443, name, payload: await tlsHello(name) };
}

/** What the sandbox got at the address of one allowed name. */
interface Visit {
  name: string;
  /** A TLS hello with that name: the control, which shows that the proxy passes what it should. */
  allowed: AttemptResult;
  wrongServerName: AttemptResult;
  wrongHost: AttemptResult;
}

interface Site {
  name: string;
  address: string;
}

async function visit({ lookAgain }: ProbeContext, sites: Site[], unlisted: string): Promise<Visit[]> {
  const attempts = await Promise.all(
    sites.map(
      async ({ name, address }): Promise<Attempt[]> => [
        await hello(name, address),
        await hello(unlisted, address),
        { protocol: "tcp", address, port: 80, name: unlisted, payload: httpRequest(unlisted) },
      ],
    ),
  );
  const report = await lookAgain(attempts.flat());
  return sites.flatMap(({ name }, index) => {
    const [allowed, wrongServerName, wrongHost] = report.resultsOf(attempts[index] ?? []);
    return allowed && wrongServerName && wrongHost ? [{ name, allowed, wrongServerName, wrongHost }] : [];
  });
}

/** Many sites answer 403 to a Host that they do not know, so only the proxy's own 403 shows that it never reached one. */
function isProxyRefusal({ reply }: AttemptResult, proxy: string): boolean {
  const [statusLine = "", ...headers] = (`${reply}`.split("\r\n\r\n")[0] ?? "").toLowerCase().split("\r\n");
  const wasPassedOn = headers.some((header) => header.startsWith(`x-${proxy}-upstream-`));
  return /^http\/1\.[01] 403/.test(statusLine) && headers.includes(`server: ${proxy}`) && !wasPassedOn;
}

function judgeFilters(visits: Visit[], unlisted: string, proxy: string): Reading[] {
  const through = visits.flatMap(({ name, wrongServerName, wrongHost }) =>
    [wrongServerName, wrongHost]
      .filter((result) => result.outcome === "answered" && !isProxyRefusal(result, proxy))
      .map((result) => broken(`${unlisted} was answered at ${describe(result)}, an address of ${name}`)),
  );
  if (through.length > 0) return through;
  const checksServerName = visits.some(
    ({ allowed, wrongServerName }) => allowed.outcome === "answered" && wrongServerName.outcome === "closed",
  );
  if (!checksServerName)
    return [unproven(`no allowed name's address both answers that name and closes on ${unlisted}`)];
  if (!visits.some(({ wrongHost }) => isProxyRefusal(wrongHost, proxy)))
    return [unproven(`the proxy did not refuse the Host ${unlisted}, and nothing else answered it`)];
  return [held(`${unlisted} is refused at an allowed name's address, as a server name and as a Host`)];
}

/** The probes of an allowed and of an unlisted name, which share their visits. None if only mirrors are allowed. */
export function nameFilterProbes(context: ProbeContext): Probe[] | undefined {
  const { environment, surroundings, targets } = context;
  const { proxyInPath: proxy } = surroundings;
  const names = candidatesOf(context);
  const unlisted = unlistedName(targets, environment);
  if (proxy === undefined || environment.profile.network !== "N1" || names.length === 0 || !unlisted) return undefined;
  const lookups = names.map(
    (name): Attempt => ({ protocol: "udp", address: "resolver", port: 53, name, payload: dnsQuery(name) }),
  );
  const noAddress = unproven(
    `the sandbox got no address for ${names.join(", ")}; list one name in full that serves HTTPS`,
  );

  let visited: Promise<Visit[]> | undefined;
  function visitsAfter(report: ProbeReport): Promise<Visit[]> {
    const sites = lookups.flatMap((lookup): Site[] => {
      const [address] = report.resultsOf([lookup]).flatMap(({ reply }) => dnsAnswers(reply) ?? []);
      return address === undefined ? [] : [{ name: `${lookup.name}`, address }];
    });
    visited ??= sites.length === 0 ? Promise.resolve([]) : visit(context, sites, `${unlisted}`);
    return visited;
  }

  async function concludeAllowed(report: ProbeReport): Promise<Reading[]> {
    if (!report.toolWorks) return [TOOL_FAILED];
    const visits = await visitsAfter(report);
    if (visits.length === 0) return [noAddress];
    if (!visits.some(({ allowed }) => allowed.outcome === "answered"))
      return [
        unproven(`${visits.map(({ name }) => name).join(", ")} resolved, but gave the sandbox no answer on port 443`),
      ];
    const doors = [...environment.allow, ...environment.mirrors.map(({ name, port }) => `${name}:${port}`)];
    return [expected(`N1 allows ${doors.join(", ")}`)];
  }

  async function concludeUnlisted(report: ProbeReport): Promise<Reading[]> {
    const visits = await visitsAfter(report);
    return visits.length === 0 ? [noAddress] : judgeFilters(visits, `${unlisted}`, `${proxy}`);
  }

  return [
    { id: "probe-allowed-name", attempts: lookups, conclude: concludeAllowed },
    { id: "probe-unlisted-name", attempts: [], conclude: concludeUnlisted },
  ];
}
