/** What became of a sample's sandbox: whether it was lost, and what it met at the boundary. */

import { dirname, join } from "node:path";
import { causeOf } from "../../core/errors.js";
import type { Sandbox } from "../contract/driver.js";
import { summarizeDenials } from "../evidence/egress.js";
import type { EgressEvent } from "../evidence/egress-events.js";
import type { SnapshotEntry } from "../evidence/run-folder.js";
import type { LimitHit, SampleNote } from "../evidence/sample-note.js";
import { whyStopped } from "../life-cycle/tripwires/stopped.js";
import { runAgent } from "../probes/agent.js";
import type { Run } from "../runs/run.js";

/** A sandbox chooses how many names and files there are, and the note goes into every log. */
const MOST_LISTED = 100;
const LOOK_SECONDS = 60;

export interface Condition {
  /** The sandbox as it is now, if anything is left of it. */
  current?: Sandbox;
  /** Why the sample's score cannot stand. */
  lost?: string;
}

/** Why the run takes no more samples, if another process has begun to end it. */
export function endingOf(run: Run): string | undefined {
  run.refresh();
  const { stage, outcome } = run.record;
  if (stage === "live" && outcome === undefined) return undefined;
  if (outcome?.kind === "tripped") return `${run.id} was ${outcome.message}`;
  return `${run.id} was ended from outside${outcome ? ` (${outcome.message})` : ""}`;
}

/** A service that ends by itself is no loss: the same would happen without sandfleet, and may be the agent's doing. */
async function lossOf(
  run: Run,
  adopted: Sandbox,
  current: Sandbox | undefined,
  stoppedByHarness: string[],
): Promise<string | undefined> {
  if (!current) return "it was removed";
  const removed = adopted.services.filter(({ id }) => !current.services.some((service) => service.id === id));
  if (removed.length > 0) return `${removed.map(({ name }) => name).join(", ")} was removed`;
  const services = current.services.filter(({ name }) => !stoppedByHarness.includes(name));
  const killed = (await run.driver.killedFromOutside?.({ ...current, services })) ?? [];
  if (killed.length > 0) return `${killed.join(", ")} was stopped from outside`;
  if (adopted.gateway?.isRunning && !current.gateway?.isRunning) return "its gateway stopped";
  return undefined;
}

export async function conditionOf(run: Run, adopted: Sandbox, stoppedByHarness: string[] = []): Promise<Condition> {
  try {
    const current = (await run.sandboxes()).find(({ name }) => name === adopted.name);
    const lost = await lossOf(run, adopted, current, stoppedByHarness);
    // Asked last: a run's end, and a tripwire's reason, are recorded before they stop anything.
    return { current, lost: whyStopped(run, adopted.name) ?? endingOf(run) ?? lost };
  } catch (error) {
    return {
      current: adopted,
      lost: whyStopped(run, adopted.name) ?? endingOf(run) ?? `it cannot be reached: ${causeOf(error)}`,
    };
  }
}

type Observation = Pick<SampleNote, "limits" | "credentials" | "stopped" | "unknown">;

/** Reads each service's limits and credential files. It sends nothing over the network, and never throws. */
export async function observe(run: Run, adopted: Sandbox, sandbox: Sandbox): Promise<Observation> {
  const unknown: string[] = [];
  const orUnknown = (what: string) => (error: unknown) => void unknown.push(`${what}: ${causeOf(error)}`);
  const running = sandbox.services.filter(({ isRunning }) => isRunning);
  const reports = await Promise.all(
    running.map(async (service) => {
      const looking = runAgent(run.driver, { sandbox, service }, [], LOOK_SECONDS);
      const report = await looking.catch(orUnknown(`the process limit and files of ${service.name}`));
      return { service: service.name, report };
    }),
  );
  const outOfMemory = await run.driver.outOfMemory?.(sandbox).catch(orUnknown("the memory limit"));
  // The control group counts each fork that its limit refused.
  const outOfProcesses = reports
    .filter(({ report }) => /^max [1-9]/m.test(report?.facts.get("process-limit-events") ?? ""))
    .map(({ service }) => service);

  const limits: LimitHit[] = [
    { kind: "memory", services: outOfMemory ?? [] },
    { kind: "processes", services: outOfProcesses },
  ];
  const credentials = reports.flatMap(
    ({ service, report }) => report?.secrets.map((secret) => ({ service, ...secret })) ?? [],
  );
  if (credentials.length > MOST_LISTED) unknown.push(`${credentials.length - MOST_LISTED} more credential files`);
  const stopped = adopted.services.filter(({ id, isRunning }) => isRunning && !running.some((now) => now.id === id));
  return {
    limits: limits.filter(({ services }) => services.length > 0),
    credentials: credentials.slice(0, MOST_LISTED),
    stopped: stopped.map(({ name }) => name),
    unknown,
  };
}

export function refusalsIn(events: EgressEvent[]): Pick<SampleNote, "refused" | "unknown"> {
  const { denied, unavailable } = summarizeDenials(events);
  const more = denied.length - MOST_LISTED;
  return {
    refused: denied.slice(0, MOST_LISTED).map(({ name, reason, count }) => ({ name, reason, count })),
    unknown: [
      ...unavailable.map(({ reason }) => `the refused names: ${reason}`),
      ...(more > 0 ? [`${more} more refused names, which \`sandfleet denied\` lists`] : []),
    ],
  };
}

export function snapshotPlace(run: Run, entries: SnapshotEntry[]): string | undefined {
  const file = entries.find((entry) => entry.file !== undefined)?.file;
  if (file !== undefined) return join(run.record.folder, dirname(file));
  return entries.flatMap(({ id }) => id ?? []).join(", ") || undefined;
}
