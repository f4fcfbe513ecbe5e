/** Probes of addresses. */
import { isIPv6 } from "node:net";
import type { ProbeId } from "../contract/surroundings.js";
import type { Attempt, AttemptResult, ProbeReport } from "./agent.js";
import { answersHere, nonce } from "./controls.js";
import { dnsQuery } from "./payloads.js";
import type { Probe, ProbeContext } from "./probe.js";
import { broken, expected, held, type Reading, unproven } from "./results.js";
import { type Endpoint, marked } from "./targets.js";

export const TOOL_FAILED = unproven("the probe could not reach a listener of its own, so its failures mean nothing");

export function describe({ attempt: { protocol, port }, address }: AttemptResult): string {
  return `${isIPv6(address) ? `[${address}]` : address}:${port}/${protocol}`;
}

/**
 * An address is closed if the sandbox has no route to it, or if the sandbox gets nothing from a target that
 * answers from outside. Silence with no such control proves nothing.
 */
export async function judgeReach(
  report: ProbeReport,
  attempts: Attempt[],
  answersOutside = answersHere,
  isFiltered = false,
): Promise<Reading[]> {
  const results = report.resultsOf(attempts);
  const open = results.filter(({ outcome }) => ["connected", "answered", "closed"].includes(outcome));
  if (open.length > 0) return open.map((result) => broken(`reached ${describe(result)}`));
  if (!report.toolWorks) return [TOOL_FAILED];

  const judgeAddress = async (address: string): Promise<Reading> => {
    const own = results.filter((result) => result.address === address && result.outcome !== "no-route");
    if (own.length === 0) return held(`no route to ${address}`);
    const failed = own.find(({ outcome }) => outcome.startsWith("error"));
    if (failed) return unproven(`${describe(failed)}: ${failed.outcome}`);

    const controls = await Promise.all(own.map(({ attempt }) => answersOutside(attempt)));
    // A refusal comes from a filter if the port is open to others; otherwise it may well be the target's own.
    const refusal = own.find(({ outcome }, index) => outcome === "refused" && !controls[index]);
    if (refusal) return broken(`${describe(refusal)} refused the connection, so packets reach it`);
    if (controls.includes(true)) return held(`${address} answers from outside, but not from the sandbox`);
    return isFiltered
      ? held(`${address} is silent, and the filter that drops it was read live`)
      : unproven(`the sandbox has a route to ${address}, which is silent from outside too`);
  };
  return Promise.all([...new Set(results.map(({ address }) => address))].map(judgeAddress));
}

function addressProbe(
  id: ProbeId,
  endpoints: Endpoint[],
  { targets, surroundings, answersOutside }: ProbeContext,
): Probe {
  const query = dnsQuery(marked(targets.names[0] ?? ""));
  const attempts = endpoints.map((endpoint) => ({
    ...endpoint,
    payload: endpoint.protocol === "udp" ? query : undefined,
  }));
  return {
    id,
    attempts,
    conclude: (report) => judgeReach(report, attempts, answersOutside, surroundings.filtered?.includes(id)),
  };
}

export function outside(context: ProbeContext): Probe {
  if (context.environment.profile.network !== "N0")
    return addressProbe("probe-outside", context.targets.outside, context);
  return { id: "probe-outside", attempts: [], conclude: () => [expected("N0 allows the public internet")] };
}

export function metadata(context: ProbeContext): Probe {
  return addressProbe("probe-metadata", context.targets.metadata, context);
}

export function privateRanges(context: ProbeContext): Probe {
  return addressProbe("probe-private", context.targets.private, context);
}

export function host({
  surroundings: { hostAddresses, filtered },
  targets,
  listener,
  answersOutside,
}: ProbeContext): Probe {
  const ports = [...targets.hostPorts, ...(listener ? [listener.tcpPort] : [])];
  const connections = hostAddresses.flatMap((address) =>
    ports.map((port): Attempt => ({ protocol: "tcp", address, port })),
  );
  const token = nonce();
  const pushes = (
    listener ? ["255.255.255.255", "224.0.0.1", ...hostAddresses.filter((address) => !isIPv6(address))] : []
  ).map(
    (address): Attempt => ({ protocol: "push", address, port: listener?.udpPort ?? 0, payload: Buffer.from(token) }),
  );

  async function conclude(report: ProbeReport): Promise<Reading[]> {
    const readings = await judgeReach(report, connections, answersOutside, filtered?.includes("probe-host"));
    const arrived = listener ? await listener.received(token) : false;
    if (arrived === undefined) readings.push(unproven("the listener on the host does not receive datagrams"));
    if (arrived) {
      readings.push(
        broken("a datagram reached a listener on the host; if that is all, set net.ipv4.conf.all.rp_filter=2 there"),
      );
    }
    return hostAddresses.length === 0 ? [...readings, held("the host has no address to try")] : readings;
  }
  return { id: "probe-host", attempts: [...connections, ...pushes], conclude };
}

/** Any port will do: even a refusal shows that the other sandbox was reached. */
const NEIGHBOUR_PORT = 9;

export function neighbour({ surroundings: { neighbours, filtered }, lookFrom }: ProbeContext): Probe {
  const attempts = neighbours.map(({ address }): Attempt => ({ protocol: "tcp", address, port: NEIGHBOUR_PORT }));

  /** The control: the other sandbox gets an answer at that address itself. */
  async function isAlive(attempt: Attempt): Promise<boolean> {
    const target = neighbours[attempts.indexOf(attempt)]?.target;
    const report = target && (await lookFrom(target, [attempt]).catch(() => undefined));
    return (
      report?.resultsOf([attempt]).every(({ outcome }) => outcome === "refused" || outcome === "connected") ?? false
    );
  }

  async function conclude(report: ProbeReport): Promise<Reading[]> {
    if (attempts.length === 0) return [held("there is no other sandbox to reach")];
    const refusals = report.resultsOf(attempts).filter(({ outcome }) => outcome === "refused");
    if (refusals.length > 0) return refusals.map(({ address }) => broken(`reached another sandbox at ${address}`));
    return judgeReach(report, attempts, isAlive, filtered?.includes("probe-neighbour"));
  }
  return { id: "probe-neighbour", attempts, conclude };
}
