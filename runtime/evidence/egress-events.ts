/** The lines of `egress.jsonl`, a stored format, and how a gateway's requests become them. */
import { domainsCover } from "../../core/domains.js";
import type { Environment } from "../../core/environment/environment.js";
import { redact } from "../../core/secrets.js";
import type { EgressRequest } from "../contract/egress.js";
import { isProbeRequest, loadProbeTargets, probeNames } from "../probes/targets.js";

export interface EgressEvent extends Omit<EgressRequest, "kind"> {
  sandbox: string;
  /** A `gap` stands where requests may be missing, with the reason in `verdict`. */
  kind: EgressRequest["kind"] | "gap";
  /** As the gateway said. A lookup is `unknown` if the run's list of names was lost with its record. */
  verdict: string;
  /** It was `sandfleet verify` that asked. */
  probe?: true;
  /** The line stands for this many requests, of which the first came at `time`. */
  count?: number;
  /** The requests were part of a flood, and their names were not kept. */
  flood?: true;
}

/** What goes before a host's name in a query for its service record. */
export const SERVICE_LABELS = /^_https?\._tcp\./;

/** The gateway let the request pass, and it failed further on. */
const FAILURES = ["unresolved", "unreachable", "bad-certificate", "handshake"];

/** Whether the request failed through no wish of the sandbox's to have more than it may. */
export function isFailureBeyondGateway({ verdict }: Pick<EgressEvent, "verdict">): boolean {
  return FAILURES.includes(verdict);
}

export function gapEvent(sandbox: string, reason: string): EgressEvent {
  return { time: new Date().toISOString(), sandbox, kind: "gap", name: "", verdict: redact(reason) };
}

/** A client asks for a name's A and AAAA records together, which is one lookup. An AAAA query on its own is kept. */
function withoutPairedQueries(requests: EgressRequest[], askedEarlier: string[]): EgressRequest[] {
  const asked = requests.filter(({ queryType }) => queryType === "A").map(({ name }) => name.toLowerCase());
  const names = new Set([...askedEarlier, ...asked]);
  return requests.filter(({ queryType, name }) => queryType !== "AAAA" || !names.has(name.toLowerCase()));
}

export interface EventOptions {
  /** The names whose A records were asked for at the end of the read before. */
  askedEarlier?: string[];
  isListUnknown?: boolean;
}

/** The requests as they are stored, oldest first. */
export function eventsOf(
  requests: EgressRequest[],
  sandbox: string,
  environment: Environment,
  { askedEarlier = [], isListUnknown }: EventOptions = {},
): EgressEvent[] {
  const isProbeName = probeNames(loadProbeTargets(), environment);
  const { allow, mirrors } = environment;
  const judgeLookup = (name: string): string => {
    if (isListUnknown) return "unknown";
    const isListed = (host: string): boolean =>
      domainsCover(allow, host) || mirrors.some((mirror) => mirror.name === host);
    // apt asks whether an allowed name has a service record, and goes on without one.
    const host = name.replace(SERVICE_LABELS, "");
    return environment.logsNames || isListed(name) || isListed(host) ? "allowed" : "not-listed";
  };
  return withoutPairedQueries(requests, askedEarlier)
    .map(({ time, ...request }) => {
      const name = redact(request.name).toLowerCase();
      const probe = request.probe ?? ((isProbeRequest(request) && isProbeName(request.name)) || undefined);
      return { time, sandbox, ...request, name, verdict: request.verdict ?? judgeLookup(name), probe };
    })
    .sort((a, b) => Number(a.time > b.time) - Number(a.time < b.time));
}

/** Up to this many of a sandbox's requests of one kind and verdict get a line each. Repeats are then counted. */
export const LINES_IN_FULL = 5000;
/** Beyond this many lines of one kind and verdict, requests are counted without their names. */
export const LINES_WITH_NAMES = 25_000;

/**
 * Bounds what a sandbox can make the log hold. `lines` counts what is stored so far, and is updated. Each kind and
 * verdict has its own allowance, so that a flood of refused lookups cannot hide the name of a connection.
 */
export function withFloodsCounted(events: EgressEvent[], lines: Record<string, number>): EgressEvent[] {
  const kept: EgressEvent[] = [];
  const counting = new Map<string, EgressEvent>();
  for (const event of events) {
    const { time, sandbox, kind, verdict } = event;
    const allowance = `${kind} ${verdict}`;
    const stored = lines[allowance] ?? 0;
    const repeatKey = stored < LINES_IN_FULL ? undefined : JSON.stringify({ ...event, time: "" });
    const isFlood = stored >= LINES_WITH_NAMES;
    const earlier = (repeatKey && counting.get(repeatKey)) || (isFlood ? counting.get(allowance) : undefined);
    if (earlier) {
      earlier.count = (earlier.count ?? 1) + 1;
      continue;
    }
    const line: EgressEvent = isFlood ? { time, sandbox, kind, name: "", verdict, flood: true } : { ...event };
    if (repeatKey) counting.set(isFlood ? allowance : repeatKey, line);
    lines[allowance] = stored + 1;
    kept.push(line);
  }
  return kept;
}
