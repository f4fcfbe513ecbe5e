/** Reads what dnsmasq and HAProxy print in an N1 gateway. */
import { redact } from "../../../core/secrets.js";
import type { EgressRequest } from "../../contract/egress.js";

const DNSMASQ_MESSAGE = /^(?:\w{3} +\d+ [\d:]+ )?dnsmasq(?:\[\d+\])?: (.*)$/;
const DNS_QUERY = /^query\[([^\]]+)\] (.*) from (\S+)$/;
const LONGEST_NAME = 253;
/** How long after a lookup a connection that names nothing is put down to it. */
const LOOKUP_TO_CONNECTION_MS = 5000;
/** HAProxy's codes for a connection that the upstream refused, or never answered. */
const UPSTREAM_FAILED = /^[Ss]C/;

type Request = Omit<EgressRequest, "time"> & { client?: string };

function splitLine(line: string): { time: string; text: string } {
  const space = line.indexOf(" ");
  return { time: line.slice(0, space), text: line.slice(space + 1) };
}

function dnsmasqMessage(text: string): string {
  return DNSMASQ_MESSAGE.exec(text)?.[1] ?? "";
}

/** A name's last dot changes nothing. */
const withoutRoot = (name: string): string => name.replace(/(?<=.)\.$/, "");

function lookupOf(text: string): Request | undefined {
  const [, queryType, name, client] = DNS_QUERY.exec(dnsmasqMessage(text)) ?? [];
  return name === undefined ? undefined : { kind: "dns", name, queryType, client };
}

/** HAProxy prints a dash for a value that it does not have. */
function fieldOf(value: unknown): string | undefined {
  return value === undefined || value === "-" || value === "" ? undefined : `${value}`;
}

function verdictOf(entry: Record<string, unknown>): string {
  const verdict = fieldOf(entry.verdict) ?? "no-name";
  if (verdict === "allowed" && UPSTREAM_FAILED.test(`${entry.ending}`))
    return /SSL|certificate/.test(`${entry.upstream}`) ? "bad-certificate" : "unreachable";
  const needsName = verdict !== "wrong-port" && verdict !== "too-many";
  return needsName && fieldOf(entry.name) === undefined ? "no-name" : verdict;
}

function connectionOf(text: string): Request | undefined {
  if (!text.startsWith("{")) return undefined;
  try {
    const entry = JSON.parse(text);
    const method = fieldOf(entry.method);
    return {
      kind: "connection",
      name: withoutRoot(fieldOf(entry.name) ?? ""),
      port: Number(entry.port),
      verdict: verdictOf(entry),
      client: fieldOf(entry.client),
      ...(method && { method: redact(method), path: redact(fieldOf(entry.path) ?? "") }),
    };
  } catch {
    // A name can be long enough to cut the line short.
    return { kind: "connection", name: text.replace('{"name":"', "").slice(0, LONGEST_NAME), verdict: "not-listed" };
  }
}

export type Lookup = Pick<EgressRequest, "name" | "time">;

/**
 * Each line is an ISO time, a space, and what a server printed. `lastLookups` has each client's last lookup before
 * these lines, and is updated: a lookup and its connection may come in different reads.
 */
export function parseGatewayLog(lines: string[], lastLookups = new Map<string, Lookup>()): EgressRequest[] {
  return lines.flatMap((line) => {
    const { time, text } = splitLine(line);
    const found = lookupOf(text) ?? connectionOf(text);
    if (!found) return [];
    const { client = "", ...fields } = found;
    const request = { time, ...fields };
    if (request.queryType === "A") lastLookups.set(client, { name: request.name, time });

    // Every allowed name has the gateway's address, and a protocol such as SSH does not say which one it wanted.
    const lookup = request.verdict === "wrong-port" && request.name === "" ? lastLookups.get(client) : undefined;
    const isRecent = lookup && Date.parse(time) - Date.parse(lookup.time) <= LOOKUP_TO_CONNECTION_MS;
    return [isRecent ? { ...request, name: lookup.name, isNameInferred: true } : request];
  });
}

/** Whether this is the line that dnsmasq prints before it answers anything. A log that lacks it has lost its start. */
export function isStartOfLog(line: string): boolean {
  return dnsmasqMessage(splitLine(line).text).startsWith("started, version ");
}
