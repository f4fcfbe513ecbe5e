/** The gateway's log, of which the daemon keeps only the last 20 to 40 MB. */
import type Dockerode from "dockerode";
import type { EgressLog } from "../../contract/egress.js";
import { isStartOfLog, type Lookup, parseGatewayLog } from "../shared/gateway-log.js";
import { type Tally, tally, unseen } from "../shared/unseen.js";
import { readLogs } from "./logs.js";

/** The daemon stamps the two streams' lines before it queues them, so they can be stored slightly out of order. */
const OVERLAP_MS = 100;

/** The daemon drops nothing until a file of 20 MB is full, and stores at most 16 KB of a line at a time. */
const FEWEST_LINES_AFTER_A_LOSS = 200;

/** A sandbox that can forge its address must not make the cursor grow. */
const MOST_REMEMBERED_CLIENTS = 100;

const ROTATED = "the gateway logged more between two reads than Docker keeps, and the oldest lines were dropped";

const REPLACED = "the gateway was replaced before its log had been read to the end";

interface Cursor {
  /** Where the next read starts, in milliseconds. */
  since: number;
  /** The lines from then on that have been read, by their time. */
  seen: Tally;
  /** What each client last looked up. */
  lookups?: [client: string, lookup: Lookup][];
  /** The container that was read, and whether it had stopped by then, so that its log was read to the end. */
  gateway?: { id: string; hadStopped: boolean };
}

const timeOf = (line: string): string => line.slice(0, line.indexOf(" "));

/** `lines` are those from the cursor's time on, oldest first. */
export function logAfter(lines: string[], cursor: Cursor): EgressLog {
  const lastSeen = Object.keys(cursor.seen).sort().at(-1);
  const isWhole =
    lastSeen === undefined
      ? lines.length < FEWEST_LINES_AFTER_A_LOSS || lines.some(isStartOfLog)
      : lines.some((line) => timeOf(line) === lastSeen);
  const newest = lines.at(-1);
  if (newest === undefined) return { requests: [], gaps: lastSeen ? [ROTATED] : [], cursor: JSON.stringify(cursor) };

  const since = Math.max(cursor.since, Date.parse(timeOf(newest)) - OVERLAP_MS);
  const overlap = lines.slice(lines.findLastIndex((line) => Date.parse(timeOf(line)) < since) + 1);
  const lastLookups = new Map(cursor.lookups);
  const requests = parseGatewayLog(unseen(lines, timeOf, cursor.seen), lastLookups);
  const lookups = [...lastLookups].slice(0, MOST_REMEMBERED_CLIENTS);
  return {
    requests,
    gaps: isWhole ? [] : [ROTATED],
    cursor: JSON.stringify({ since, seen: tally(overlap, timeOf), lookups } satisfies Cursor),
  };
}

export async function readEgressLog(gateway: Dockerode.Container, storedCursor?: string): Promise<EgressLog> {
  const stored: Cursor | undefined = storedCursor ? JSON.parse(storedCursor) : undefined;
  const isReplaced = stored?.gateway !== undefined && stored.gateway.id !== gateway.id;
  const cursor = stored && !isReplaced ? stored : { since: 0, seen: {} };
  const hadStopped = (await gateway.inspect()).State.Status === "exited";
  const { stdout, stderr } = await readLogs(gateway, { timestamps: true, since: cursor.since });
  const lines = `${stdout}\n${stderr}`
    .split("\n")
    .filter((line) => Date.parse(timeOf(line)) >= cursor.since)
    .map((line) => ({ line, time: timeOf(line) }))
    .sort((a, b) => Number(a.time > b.time) - Number(a.time < b.time))
    .map(({ line }) => line);
  const log = logAfter(lines, cursor);
  return {
    requests: log.requests,
    gaps: isReplaced && !stored.gateway?.hadStopped ? [REPLACED, ...log.gaps] : log.gaps,
    cursor: JSON.stringify({ ...JSON.parse(log.cursor), gateway: { id: gateway.id, hadStopped } } satisfies Cursor),
  };
}
