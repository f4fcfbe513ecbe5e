/** Copies the gateways' logs into the run's folder while the run lives. Any number of processes may do so at once. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { hasEgressLog } from "../../core/environment/environment.js";
import { causeOf } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import type { EgressLog } from "../contract/egress.js";
import type { Run } from "../runs/run.js";
import { isKnownOnlyByLabels } from "../runs/run-record.js";
import { readJsonIfSound, writeJson } from "../system/home.js";
import { appendLines, readLines } from "../system/json-lines.js";
import { withLock } from "../system/lock.js";
import { type EgressEvent, eventsOf, gapEvent, withFloodsCounted } from "./egress-events.js";
import { RunFolder } from "./run-folder.js";

const DEFAULT_SECONDS_BETWEEN_READS = 60;
const BUSY_REQUESTS_PER_READ = 1000;
const REMEMBERED_LOOKUPS = 20;

/** How far one sandbox's log has been copied. */
interface Progress {
  cursor?: string;
  /** The lines stored, in all and by allowance. */
  stored: number;
  lines: Record<string, number>;
  lastLookups: string[];
  /** The last read has been made. */
  isClosed?: boolean;
}

export interface Collected {
  /** The lines that this read added. */
  events: EgressEvent[];
  /** The logs that could not be read this time, as gaps. They are not stored, since a later read may succeed. */
  unread: EgressEvent[];
  requests: number;
}

const NOTHING: Collected = { events: [], unread: [], requests: 0 };

const hasLog = ({ record }: Run): boolean => hasEgressLog(record.environment);

function workFile(run: Run, sandbox: string, extension: string): string {
  return join(run.workFolder, "egress", `${encodeURIComponent(sandbox)}.${extension}`);
}

/** The lines of one sandbox of a live run. */
export function egressWorkFile(run: Run, sandbox: string): string {
  return workFile(run, sandbox, "jsonl");
}

function progressOf(run: Run, sandbox: string): Progress {
  const stored = readJsonIfSound(workFile(run, sandbox, "json")) as Progress | undefined;
  return stored ?? { stored: 0, lines: {}, lastLookups: [] };
}

/** Once a run is being ended, only whoever ends it adds to its folder. */
function isOpen(run: Run): boolean {
  run.refresh();
  return run.record.stage === "starting" || run.record.stage === "live";
}

/** Lookups that are read from now on are judged against this list, which is the sandbox's own part of the environment's. */
export function recordOwnList(run: Run, sandbox: string, allow: string[]): void {
  if (hasLog(run)) writeJson(workFile(run, sandbox, "allow"), allow);
}

function newEvents(run: Run, sandbox: string, { requests, gaps }: EgressLog, progress: Progress): EgressEvent[] {
  const options = { askedEarlier: progress.lastLookups, isListUnknown: isKnownOnlyByLabels(run.record) };
  const { environment } = run.record;
  const allow = (readJsonIfSound(workFile(run, sandbox, "allow")) as string[] | undefined) ?? environment.allow;
  let events = eventsOf(requests, sandbox, { ...environment, allow }, options);
  if (progress.cursor === undefined && run.record.stage === "kept") {
    // The first release saved a kept sandbox's log, and no cursor.
    const saved = new RunFolder(run.record.folder).egress().filter((event) => event.sandbox === sandbox);
    const latest = saved.findLast(({ kind }) => kind !== "gap")?.time ?? "";
    events = events.filter(({ time }) => time > latest);
  }
  return [...gaps.map((reason) => gapEvent(sandbox, reason)), ...withFloodsCounted(events, progress.lines)];
}

/** The lines are stored before the cursor, so a crash between the two repeats requests rather than losing them. */
function store(run: Run, sandbox: string, log: EgressLog, progress: Progress, isLast: boolean): EgressEvent[] {
  const folder = new RunFolder(run.record.folder);
  const events = newEvents(run, sandbox, log, progress);
  const stored = progress.stored + events.length;
  const lookups = log.requests.filter(({ queryType }) => queryType === "A").map(({ name }) => name.toLowerCase());
  folder.addEgress(events);
  appendLines(workFile(run, sandbox, "jsonl"), events);
  if (isLast) folder.addCoverage({ kind: "egress-log", sandbox, lines: stored });
  writeJson(workFile(run, sandbox, "json"), {
    cursor: log.cursor,
    stored,
    lines: progress.lines,
    lastLookups: lookups.slice(-REMEMBERED_LOOKUPS),
    isClosed: isLast,
  } satisfies Progress);
  return events;
}

async function collectOne(run: Run, sandbox: Sandbox, isLast: boolean): Promise<Collected> {
  const { name } = sandbox;
  if (!isLast && !isOpen(run)) return NOTHING;
  return withLock(workFile(run, name, "lock"), async () => {
    const progress = progressOf(run, name);
    if (progress.isClosed && !isLast) return NOTHING;
    let log: EgressLog;
    try {
      log = await run.driver.egressLog(sandbox, progress.cursor);
    } catch (error) {
      return progress.isClosed ? NOTHING : { ...NOTHING, unread: [gapEvent(name, causeOf(error))] };
    }
    const isNews = log.cursor !== progress.cursor || log.gaps.length > 0 || log.requests.length > 0;
    if (!isLast && !(isNews && isOpen(run))) return NOTHING;
    return { events: store(run, name, log, progress, isLast), unread: [], requests: log.requests.length };
  });
}

async function collect(run: Run, sandboxes: Sandbox[], isLast: boolean): Promise<Collected> {
  if (!hasLog(run)) return NOTHING;
  const reads = await pLimit(4).map(sandboxes, (sandbox) => collectOne(run, sandbox, isLast));
  return {
    events: reads.flatMap(({ events }) => events),
    unread: reads.flatMap(({ unread }) => unread),
    requests: reads.reduce((sum, { requests }) => sum + requests, 0),
  };
}

/** Stores what these sandboxes have asked for since the last read. Only N1 has such logs. */
export function collectEgress(run: Run, sandboxes: Sandbox[]): Promise<Collected> {
  return collect(run, sandboxes, false);
}

/** The last read, for sandboxes whose work is over. Returns their whole logs, with a gap for one that cannot be read. */
export async function saveEgress(run: Run, sandboxes: Sandbox[]): Promise<EgressEvent[]> {
  if (!hasLog(run)) return [];
  const { unread } = await collect(run, sandboxes, true);
  for (const { sandbox, verdict: reason } of unread)
    new RunFolder(run.record.folder).addCoverage({ kind: "egress-unread", sandbox, reason });
  return [...sandboxes.flatMap(({ name }) => readLines<EgressEvent>(workFile(run, name, "jsonl"))), ...unread];
}

/** A slow pass earns a longer rest, but not so long that one slow read of a few sandboxes leaves room for a flood. */
function restAfter(workMs: number, intervalMs: number, sandboxes: number): number {
  const longest = intervalMs * (2 + sandboxes / 5);
  return Math.min(Math.max(intervalMs, workMs * 10), longest);
}

/** Keeps reading the logs, of all of the run's sandboxes or of some, until the signal aborts. */
async function followEgress(run: Run, signal: AbortSignal, sandboxes?: Sandbox[]): Promise<void> {
  const interval = (run.driver.egressEverySeconds ?? DEFAULT_SECONDS_BETWEEN_READS) * 1000;
  let rest = interval;
  while (await sleep(rest, true, { signal }).catch(() => false)) {
    const began = Date.now();
    try {
      const followed = sandboxes ?? (await run.sandboxes());
      const { requests } = await collectEgress(run, followed);
      rest = requests > BUSY_REQUESTS_PER_READ ? 0 : restAfter(Date.now() - began, interval, followed.length);
    } catch {
      // The cursor has not moved, so the last read makes up for this one, or records the gap.
    }
  }
}

/** Runs `work`, and collects the logs meanwhile, since a back end may keep only their last part. */
export async function withEgressCollected<Result>(
  run: Run,
  work: () => Promise<Result>,
  sandboxes?: Sandbox[],
): Promise<Result> {
  if (!hasLog(run) || !run.hasDriver) return work();
  const over = new AbortController();
  // A read that is under way is not waited for: whoever reads next takes its turn at the sandbox's lock.
  void followEgress(run, over.signal, sandboxes);
  try {
    return await work();
  } finally {
    over.abort();
  }
}
