/** Reads what dnsmasq and HAProxy print in an N1 gateway. */
import type { EgressRequest } from "../../contract/egress.js";

const DNSMASQ_MESSAGE = /^(?:\w{3} +\d+ [\d:]+ )?dnsmasq(?:\[\d+\])?: (.*)$/;
const DNS_QUERY = /^query\[([^\]]+)\] (.*) from \S+$/;
const LONGEST_NAME = 253;

type Request = Omit<EgressRequest, "time">;

function splitLine(line: string): { time: string; text: string } {
  const space = line.indexOf(" ");
  return { time: line.slice(0, space), text: line.slice(space + 1) };
}

function dnsmasqMessage(text: string): string {
  return DNSMASQ_MESSAGE.exec(text)?.[1] ?? "";
}

function lookupOf(text: string): Request | undefined {
  const [, queryType, name] = DNS_QUERY.exec(dnsmasqMessage(text)) ?? [];
  return name === undefined ? undefined : { kind: "dns", name, queryType };
}

function connectionOf(text: string): Request | undefined {
  if (!text.startsWith("{")) return undefined;
  try {
    const entry = JSON.parse(text);
    const hasName = entry.name !== "-" && entry.name !== "";
    return {
      kind: "connection",
      name: hasName ? `${entry.name}` : "",
      port: Number(entry.port),
      verdict: hasName ? `${entry.verdict}` : "no-name",
    };
  } catch {
    // A name can be long enough to cut the line short.
    return { kind: "connection", name: text.replace('{"name":"', "").slice(0, LONGEST_NAME), verdict: "not-listed" };
  }
}

/** Each line is an ISO time, a space, and what a server printed. */
export function parseGatewayLog(lines: string[]): EgressRequest[] {
  return lines.flatMap((line) => {
    const { time, text } = splitLine(line);
    const request = lookupOf(text) ?? connectionOf(text);
    return request ? [{ time, ...request }] : [];
  });
}

/** Whether this is the line that dnsmasq prints before it answers anything. A log that lacks it has lost its start. */
export function isStartOfLog(line: string): boolean {
  return dnsmasqMessage(splitLine(line).text).startsWith("started, version ");
}
