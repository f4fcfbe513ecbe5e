/**
 * Turns a back end's counters of blocked attempts into lines of `blocked.jsonl`, which are like those of the egress log.
 * The counters go with their containers, so they are read before a sandbox is stopped. Any number of processes may do so.
 */

import { randomUUID } from "node:crypto";
import { join } from "node:path";
import pLimit from "p-limit";
import { actionOn } from "../../core/tripwires.js";
import type { Sandbox } from "../contract/driver.js";
import type { ProbeAim } from "../contract/egress.js";
import type { BlockedCount } from "../contract/usage.js";
import type { Run } from "../runs/run.js";
import { readJsonIfSound, writeJson, writeOnce } from "../system/home.js";
import { appendLines, readLines } from "../system/json-lines.js";
import { withLock } from "../system/lock.js";
import { progress } from "../system/progress.js";
import type { EgressEvent } from "./egress-events.js";
import { addIncident, isUnsealed } from "./incidents.js";
import { RunFolder } from "./run-folder.js";

/** Longer than any probe may take. */
const ABANDONED_PROBE_MS = 200_000;

interface Reading {
  /** Each counter as it was last read. */
  seen: Record<string, number>;
  /** The probes whose attempts are not yet in `seen`. One that has `ended` could not read the counters as it did. */
  probes: Record<string, { began: number; aims: ProbeAim[]; ended?: true }>;
}

export function blockedWorkFile({ workFolder }: Run, sandbox: string, extension = "jsonl"): string {
  return join(workFolder, "blocked", `${encodeURIComponent(sandbox)}.${extension}`);
}

function withReading(run: Run, { name }: Sandbox, work: (reading: Reading) => Promise<void>): Promise<void> {
  return withLock(blockedWorkFile(run, name, "lock"), async () => {
    const file = blockedWorkFile(run, name, "json");
    const reading = (readJsonIfSound(file) as Reading | undefined) ?? { seen: {}, probes: {} };
    const before = JSON.stringify(reading);
    try {
      await work(reading);
    } finally {
      if (JSON.stringify(reading) !== before) writeJson(file, reading);
    }
  });
}

/** A count with no address cannot be told from a probe's. */
function mayBeProbes({ address, port }: BlockedCount, { probes }: Reading): boolean {
  const aims = Object.values(probes).flatMap((probe) => probe.aims);
  return aims.some((aim) => address === undefined || (aim.address === address && aim.port === port));
}

async function read(run: Run, sandbox: Sandbox, reading: Reading): Promise<void> {
  const { counts = [], unseen } = (await run.driver.blockedAttempts?.(sandbox)) ?? {};
  if (!isUnsealed(run)) return;
  const time = new Date().toISOString();
  if (unseen !== undefined && writeOnce(join(run.workFolder, "blocked", "unseen"), unseen)) {
    const message = `attempts on bare addresses are not seen, and trip no wire: ${unseen}`;
    addIncident(run, { time, kind: "unwatched", message });
    if (actionOn(run.record.environment, "refused") !== undefined) progress.say(`warning: ${message}`);
  }

  const events: EgressEvent[] = [];
  for (const counter of counts) {
    const { id, verdict, address = "", port } = counter;
    const count = counter.count - (reading.seen[id] ?? 0);
    if (count <= 0) continue;
    reading.seen[id] = counter.count;
    if (mayBeProbes(counter, reading)) continue;
    events.push({ time, sandbox: sandbox.name, kind: "connection", name: address, port, verdict, count });
  }
  for (const [id, { began, ended }] of Object.entries(reading.probes))
    if (ended || Date.now() - began > ABANDONED_PROBE_MS) delete reading.probes[id];
  if (events.length === 0) return;
  new RunFolder(run.record.folder).addBlocked(events);
  appendLines(blockedWorkFile(run, sandbox.name), events);
}

/** Stores the attempts since the last read. It throws if the counters cannot be read. */
export async function collectBlocked(run: Run, sandbox: Sandbox): Promise<void> {
  if (run.driver.blockedAttempts && isUnsealed(run))
    await withReading(run, sandbox, (reading) => read(run, sandbox, reading));
}

/** As far as the counters can be read: those of a sandbox that has stopped are gone. */
export async function collectAllBlocked(run: Run, sandboxes: Sandbox[]): Promise<void> {
  await pLimit(8).map(sandboxes, (sandbox) => collectBlocked(run, sandbox).catch(() => {}));
}

export function blockedIn(run: Run, sandbox: string): EgressEvent[] {
  return readLines(blockedWorkFile(run, sandbox));
}

/** Runs a probe, and keeps its attempts from being taken for the sandbox's. */
export async function withProbeSetApart<Result>(
  run: Run,
  sandbox: Sandbox,
  aims: ProbeAim[],
  probe: () => Promise<Result>,
): Promise<Result> {
  if (!run.driver.blockedAttempts || !isUnsealed(run)) return probe();
  const id = randomUUID();
  const own = { began: Date.now(), aims: aims.map(({ address, port }) => ({ address, port })) };
  await withReading(run, sandbox, async (reading) => {
    await read(run, sandbox, reading).catch(() => {});
    reading.probes[id] = own;
  });
  try {
    return await probe();
  } finally {
    if (isUnsealed(run)) {
      await withReading(run, sandbox, async (reading) => {
        reading.probes[id] = { ...own, ended: true };
        await read(run, sandbox, reading).catch(() => {});
      });
    }
  }
}
