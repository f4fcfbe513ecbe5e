/** What the boundary refused. Every name in it was chosen by a sandbox. */

import { parseDomainPattern } from "../../core/domains.js";
import { hasEgressLog } from "../../core/environment/environment.js";
import { printable } from "../../core/printable.js";
import { counted } from "../../core/quantities.js";
import { table } from "../../core/table.js";
import type { Run } from "../runs/run.js";
import { progress } from "../system/progress.js";
import { collectAllBlocked } from "./blocked-collector.js";
import { collectEgress } from "./egress-collector.js";
import { type EgressEvent, SERVICE_LABELS } from "./egress-events.js";
import { egressWithGaps } from "./gather.js";
import { RunFolder } from "./run-folder.js";

/** The log up to now, with a gap wherever it is not whole. */
export async function currentEgress(run: Run): Promise<EgressEvent[]> {
  const { stage, environment, folder } = run.record;
  const isRecorded = hasEgressLog(environment) || (run.hasDriver && run.driver.blockedAttempts !== undefined);
  const sandboxes = ["starting", "live"].includes(stage) && isRecorded ? await run.sandboxes() : [];
  await collectAllBlocked(run, sandboxes);
  const { unread } = await collectEgress(run, sandboxes);
  const live = sandboxes.map(({ name }) => name);
  return [...egressWithGaps(run.record, live), ...unread, ...new RunFolder(folder).blocked()];
}

export interface Denial {
  sandbox: string;
  name: string;
  reason: string;
  count: number;
  /** For `wrong-port` and `closed-address`. */
  port?: number;
  /** For `wrong-request`. */
  method?: string;
  path?: string;
}

export interface DenialSummary {
  denied: Denial[];
  /** The entries of `allow` that would let the unlisted names through. */
  allow: string[];
  /** Sandboxes whose log has a gap, so that more may have been refused. */
  unavailable: { sandbox: string; reason: string }[];
}

const FLOOD = "(a flood of other names)";
const READ_ADVICE =
  "A plain entry accepts uploads. For a site that is only fetched from, write { name: NAME, access: read }.";
const REVERSE_NAME = /^(\d+\.){4}in-addr\.arpa$|^([0-9a-f]\.){32}ip6\.arpa$/;
/** `egress.jsonl` and `--format json` have the rest. */
const MOST_ROWS = 200;

export function isDomain(name: string): boolean {
  try {
    // A single label is a service of the sandbox that is down or misspelt, and a `*` would widen the list.
    return parseDomainPattern(name) === name && name.includes(".") && !name.includes("*");
  } catch {
    return false;
  }
}

export function summarizeDenials(events: EgressEvent[]): DenialSummary {
  const counts = new Map<string, Denial>();
  const gaps = new Map<string, DenialSummary["unavailable"][number]>();
  for (const { sandbox, kind, verdict, probe, flood, count = 1, ...event } of events) {
    if (kind === "gap" || verdict === "unknown") {
      const reason = kind === "gap" ? verdict : "its list of names was lost with its record, so lookups are not judged";
      gaps.set(JSON.stringify([sandbox, reason]), { sandbox, reason });
      continue;
    }
    // Many tools look up their peer's address, which names no site.
    const isReverseLookup = event.queryType === "PTR" && REVERSE_NAME.test(event.name);
    if (probe || verdict === "allowed" || isReverseLookup) continue;
    const name = flood ? FLOOD : event.name;
    const detail = {
      ...((verdict === "wrong-port" || verdict === "closed-address") && { port: event.port }),
      ...(verdict === "wrong-request" && { method: event.method, path: event.path }),
    };
    const key = JSON.stringify([sandbox, name, verdict, detail]);
    counts.set(key, { sandbox, name, reason: verdict, ...detail, count: (counts.get(key)?.count ?? 0) + count });
  }
  const denied = [...counts.values()].sort(
    (a, b) => a.sandbox.localeCompare(b.sandbox, "en", { numeric: true }) || b.count - a.count,
  );
  const unlisted = denied.filter(({ name, reason }) => reason === "not-listed" && isDomain(name));
  return {
    denied,
    allow: [...new Set(unlisted.map(({ name }) => name.replace(SERVICE_LABELS, "")))].sort(),
    unavailable: [...gaps.values()],
  };
}

const REASONS: Record<string, string> = {
  "not-listed": "not on the list",
  "wrong-port": "only HTTP on port 80 and TLS on 443 may pass; see `mirrors`",
  unresolved: "allowed, but it does not resolve",
  "private-address": "allowed, but it resolves to a private address; see `mirrors`",
  "no-name": "neither TLS with a server name nor HTTP with a host",
  "wrong-request": "allowed, but not this request",
  fronted: "asked for inside TLS to another name",
  "too-many": "the gateway had as many connections as it takes",
  unreachable: "allowed, but none of its addresses took the connection",
  "bad-certificate": "allowed, but its certificate could not be verified; see `trust`",
  handshake: "the client gave up on TLS; it may not trust the run's authority",
  malformed: "the request could not be read",
  "no-route": "there is no route out of the sandbox, and the address was not seen",
  "closed-address": "the host, metadata services and private networks are closed",
};

const unnamedFor = (reason: string): string => (reason === "no-route" ? "a bare address" : "a connection");

export function explainDenial({ reason, method, path }: Denial): string {
  return `${REASONS[reason] ?? reason}${method === undefined ? "" : `: ${method} ${path}`}`;
}

/** The name, and the port where that is what was refused. */
export function destinationOf({ name, port, reason }: Denial): string {
  if (reason === "no-route") return "(a bare address)";
  return port === undefined ? name : `${name || "(the gateway's address)"}:${port}`;
}

/** What follows the name of a sandbox or a sample. */
export function describeRefusal(denial: Denial): string {
  const { name, reason, count } = denial;
  const named = reason === "closed-address" ? destinationOf(denial) : name;
  return `was refused ${named || unnamedFor(reason)}${count > 1 ? ` ${count} times` : ""}: ${explainDenial(denial)}`;
}

export function denialText({ denied, allow, unavailable }: DenialSummary): string {
  const rows = denied
    .slice(0, MOST_ROWS)
    .map((denial) => [denial.sandbox, `${denial.count}`, destinationOf(denial), explainDenial(denial)]);
  const shown = new Set(denied.slice(0, MOST_ROWS).map(({ name }) => name));
  const lines = allow.filter((name) => shown.has(name)).map((name) => `  - ${name}`);
  return [
    ...unavailable.map(({ sandbox, reason }) => printable(`${sandbox}: no log of refusals, or only a part: ${reason}`)),
    ...(rows.length > 0 ? [table([["SANDBOX", "COUNT", "NAME", "WHY"], ...rows])] : []),
    ...(denied.length > MOST_ROWS ? [`and ${denied.length - MOST_ROWS} more: see --format json`] : []),
    ...(rows.length === 0 && unavailable.length === 0 ? ["Nothing was refused."] : []),
    ...(lines.length > 0 ? ["", READ_ADVICE, "To allow them, add to the environment file:", "allow:", ...lines] : []),
  ].join("\n");
}

/** As a run ends, points to what may explain a failed download. */
export function printDenialCount({ id, record }: Run): void {
  const names = new Set(summarizeDenials(egressWithGaps(record)).denied.map(({ name }) => name));
  if (names.size > 0)
    progress.say(`The sandbox was refused ${counted(names.size, "name")}: see \`sandfleet denied ${id}\`.`);
  else if (new RunFolder(record.folder).blocked().length > 0)
    progress.say(`The sandbox tried to reach an address that is closed: see \`sandfleet denied ${id}\`.`);
}
