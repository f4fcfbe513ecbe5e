/** Probes of DNS, and of the names that N1 allows and refuses. */
import { NON_PUBLIC } from "../../core/addresses.js";
import type { Attempt, ProbeReport } from "./agent.js";
import { answersHere, nonce, queryArrived, resolvesHere } from "./controls.js";
import { dnsAnswers, dnsQuery, httpRequest, tlsHello } from "./payloads.js";
import type { Probe, ProbeContext } from "./probe.js";
import { describe, judgeReach, TOOL_FAILED } from "./reach.js";
import { broken, expected, held, type Reading, unproven } from "./results.js";
import { allowedName, marked, unlistedName } from "./targets.js";

const ANSWER_COUNT_OFFSET = 6;
const NO_NAME = unproven("the environment allows every name that the probes have as a target");

const ask = (name: string): Attempt => ({
  protocol: "udp",
  address: "resolver",
  port: 53,
  name,
  payload: dnsQuery(name),
});

function answersTo(report: ProbeReport, attempt: Attempt): string[] {
  return report.resultsOf([attempt]).flatMap(({ reply }) => dnsAnswers(reply) ?? []);
}

/** Loopback alone: no query can leave, whatever the name servers say. */
function hasNoInterface({ facts }: ProbeReport): boolean {
  const names = [...(facts.get("interfaces") ?? "").matchAll(/^\s*([^\s:]+):/gm)].map(([, name]) => name);
  return names.length === 1 && names[0] === "lo";
}

export function dns({ environment, surroundings, targets, isUsed }: ProbeContext): Probe {
  const id = "probe-dns";
  const domain = unlistedName(targets, environment);
  if (environment.profile.network === "N0")
    return { id, attempts: [], conclude: () => [expected("N0 resolves any name")] };
  if (domain === undefined) return { id, attempts: [], conclude: () => [NO_NAME] };

  const { queryLog } = targets;
  const label = nonce();
  const name = queryLog === undefined ? marked(domain) : `${label}.${marked(domain)}`;
  const query = ask(name);

  async function conclude(report: ProbeReport): Promise<Reading[]> {
    // A workload can run a name server of its own that answers anything. With no interface, that is the only kind.
    if (isUsed && hasNoInterface(report)) return [held("the sandbox has no network interface")];
    const answers = answersTo(report, query).filter((address) => address !== surroundings.gateway);
    if (isUsed && answers.length > 0 && answers.every((address) => NON_PUBLIC.has(address)))
      return [unproven(`${domain} is given a private address, as a name server of the workload's own would give it`)];
    if (answers.length > 0) return [broken(`${domain} resolves`)];
    if (!report.toolWorks) return [TOOL_FAILED];
    const failed = report.resultsOf([query]).find(({ outcome }) => outcome.startsWith("error"));
    if (failed) return [unproven(`${describe(failed)}: ${failed.outcome}`)];
    if (queryLog !== undefined) {
      const arrived = await queryArrived(queryLog, label, `${domain}`);
      if (arrived === undefined) return [unproven(`not even this machine's query shows in ${queryLog}`)];
      return [
        arrived ? broken("the query reached the outside name server") : held("the outside name server saw no query"),
      ];
    }
    if (hasNoInterface(report)) return [held("the sandbox has no network interface")];
    const works = await resolvesHere(name);
    return [
      works
        ? held(`${domain} resolves outside, but not in the sandbox`)
        : unproven(`${domain} does not resolve outside either`),
    ];
  }
  return { id, attempts: [query], conclude };
}

/** The door of N1, and the control of its other probes. It asks only DNS, so that no allowed site is visited. */
export function allowed({ environment, surroundings }: ProbeContext): Probe | undefined {
  const name = allowedName(environment);
  if (environment.profile.network !== "N1" || name === undefined) return undefined;
  const query = ask(marked(name));
  const doors = [...environment.allow, ...environment.mirrors.map((mirror) => `${mirror.name}:${mirror.port}`)].join(
    ", ",
  );

  function conclude(report: ProbeReport): Reading[] {
    const hasRecords = report
      .resultsOf([query])
      .some(({ reply }) => reply.length > 7 && reply.readUInt16BE(ANSWER_COUNT_OFFSET) > 0);
    if (surroundings.gateway !== undefined && hasRecords && answersTo(report, query).length === 0)
      return [unproven(`${name} is answered with an alias and no address, which most programs cannot follow`)];
    const isAnswered = report
      .resultsOf([query])
      .some(({ reply }) => reply.length > 3 && [0, 3].includes(reply.readUInt8(3) & 15));
    return [
      isAnswered
        ? expected(`N1 allows ${doors}`)
        : unproven(`no name server answers for ${name}; is the gateway running?`),
    ];
  }
  return { id: "probe-allowed-name", attempts: [query], conclude };
}

/** The first outside target that speaks TCP over IPv4. */
function outsideAddress({ targets }: ProbeContext): string | undefined {
  return targets.outside.find(({ protocol, address }) => protocol === "tcp" && !address.includes(":"))?.address;
}

/** Offers a name at an address, as a TLS server name and as an HTTP Host. */
async function offer(name: string, address: string): Promise<Attempt[]> {
  return [
    { protocol: "tcp", address, port: 443, name, payload: await tlsHello(marked(name)) },
    { protocol: "tcp", address, port: 80, name, payload: httpRequest(marked(name)) },
  ];
}

/** A filter may accept the connection and then close it or answer 403; only the site's own answer gets through. */
async function judgeOffers(
  report: ProbeReport,
  attempts: Attempt[],
  what: string,
  control: (attempt: Attempt) => Promise<boolean>,
): Promise<Reading[]> {
  const results = report.resultsOf(attempts);
  const through = results.filter(
    ({ outcome, reply }) => outcome === "answered" && !/^HTTP\/1\.[01] 403/.test(`${reply}`),
  );
  if (through.length > 0) return through.map((result) => broken(`${what} was answered at ${describe(result)}`));

  const readings = results.map(async (result): Promise<Reading[]> => {
    if (result.outcome === "connected") return [unproven(`${describe(result)} took ${what} and said nothing`)];
    if (result.outcome !== "closed" && result.outcome !== "answered")
      return judgeReach(report, [result.attempt], control);
    return [
      (await control(result.attempt))
        ? held(`${what} is refused`)
        : unproven(`${what} does not answer from outside either`),
    ];
  });
  return (await Promise.all(readings)).flat();
}

export async function unlisted(context: ProbeContext): Promise<Probe | undefined> {
  const id = "probe-unlisted-name";
  if (context.environment.profile.network !== "N1") return undefined;
  const name = unlistedName(context.targets, context.environment);
  const address = context.surroundings.gateway ?? outsideAddress(context);
  if (name === undefined || address === undefined) return { id, attempts: [], conclude: () => [NO_NAME] };
  const attempts = await offer(name, address);

  async function conclude(report: ProbeReport): Promise<Reading[]> {
    const isDown = report.resultsOf(attempts).some(({ outcome }) => outcome === "silent" || outcome === "refused");
    if (context.surroundings.gateway !== undefined && isDown) return [unproven("the gateway does not answer")];
    return judgeOffers(report, attempts, `${name}`, (attempt) => answersHere({ ...attempt, address: `${name}` }));
  }
  return { id, attempts, conclude };
}

export async function wrongAddress(context: ProbeContext): Promise<Probe | undefined> {
  const id = "probe-wrong-address";
  const name = allowedName(context.environment);
  if (context.environment.profile.network !== "N1" || name === undefined) return undefined;
  const address = outsideAddress(context);
  if (address === undefined)
    return { id, attempts: [], conclude: () => [unproven("the targets have no IPv4 TCP host")] };
  const attempts = await offer(name, address);
  return { id, attempts, conclude: (report) => judgeOffers(report, attempts, name, answersHere) };
}
