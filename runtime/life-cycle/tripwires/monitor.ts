/** Keeps looking at a run's sandboxes for as long as a process works with them. Nothing is armed without one. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { causeOf } from "../../../core/errors.js";
import { actionOn, hasDiskLimit } from "../../../core/tripwires.js";
import type { Sandbox } from "../../contract/driver.js";
import { collectBlocked } from "../../evidence/blocked-collector.js";
import { collectEgress, withEgressCollected } from "../../evidence/egress-collector.js";
import { addIncident, isUnsealed } from "../../evidence/incidents.js";
import { JOURNAL_FILE } from "../../evidence/run-folder.js";
import type { Run } from "../../runs/run.js";
import { abortable } from "../../system/abortable.js";
import { LineFollower } from "../../system/line-follower.js";
import { progress } from "../../system/progress.js";
import { checkLimits, hasWatchedLimits } from "./limits.js";
import { RefusalWire } from "./refusals.js";
import { isStoppedOrSettled } from "./stopped.js";
import { isFirstSighting, type Subject } from "./trip.js";

const SLOWEST_SECONDS = 5;
const SANDBOXES_AT_ONCE = 8;
/** A read fails now and then, as when a sandbox is being removed. */
const FAILURES_TO_TELL = 3;
const LAST_LOOK_MS = 30_000;

type Topic = "refusals" | "limits";

/** As much of a line of `samples.jsonl` as matters here. */
interface JournalLine {
  kind: string;
  sandbox: string;
  sample?: { id: string };
}

export class Monitor {
  /** The id of each running sample, by its sandbox. */
  private readonly samples = new Map<string, string>();
  private readonly journal: LineFollower<JournalLine>;
  private readonly wires = new Map<string, RefusalWire>();
  private readonly failures = new Map<string, number>();

  /** `only` is the one sandbox to look at. */
  constructor(
    private readonly run: Run,
    private readonly only?: Sandbox,
  ) {
    this.journal = new LineFollower(join(run.record.folder, JOURNAL_FILE));
  }

  private get hasRefusalWire(): boolean {
    return actionOn(this.run.record.environment, "refused") !== undefined;
  }

  /** The stack's own sandboxes, and those that a sample is using. One that is still starting has no agent yet. */
  private subjectsAmong(sandboxes: Sandbox[]): Subject[] {
    const own = new Set(this.run.record.sandboxes?.map(({ name }) => name));
    return sandboxes
      .filter(({ name }) => (own.has(name) || this.samples.has(name)) && !isStoppedOrSettled(this.run, name))
      .map((sandbox) => ({ sandbox, sample: this.samples.get(sandbox.name) }));
  }

  private readJournal(): void {
    for (const { kind, sandbox, sample } of this.journal.added()) {
      if (kind === "guarded" && sample) this.samples.set(sandbox, sample.id);
      if (kind !== "ended") continue;
      this.samples.delete(sandbox);
      this.wires.delete(sandbox);
    }
  }

  private async subjects(): Promise<Subject[]> {
    this.readJournal();
    if (this.samples.size === 0 && !this.run.record.sandboxes?.length) return [];
    return this.subjectsAmong(this.only ? [this.only] : await this.run.sandboxes());
  }

  private async checkRefusals(subject: Subject): Promise<void> {
    const { run } = this;
    const { sandbox } = subject;
    if (!this.hasRefusalWire) return collectBlocked(run, sandbox);
    const [egress, blocked] = await Promise.allSettled([collectEgress(run, [sandbox]), collectBlocked(run, sandbox)]);
    const wire = this.wires.get(sandbox.name) ?? new RefusalWire(run, sandbox.name);
    this.wires.set(sandbox.name, wire);
    await wire.check(subject);
    if (blocked.status === "rejected") throw blocked.reason;
    if (egress.status === "rejected") throw egress.reason;
    const [unread] = egress.value.unread;
    if (unread) throw new Error(unread.verdict);
  }

  private tellUnwatched(sandbox: string, topic: Topic, error: unknown): void {
    const { run } = this;
    if (!isUnsealed(run) || run.record.outcome !== undefined || isStoppedOrSettled(run, sandbox)) return;
    if (!isFirstSighting(run, sandbox, "unwatched", topic)) return;
    const message = `the ${topic} of ${sandbox} cannot be watched: ${causeOf(error)}`;
    addIncident(run, { time: new Date().toISOString(), kind: "unwatched", sandbox, message });
    if (topic === "limits" || this.hasRefusalWire) progress.say(`warning: ${message}`);
  }

  /** Runs a look, and tells of one that keeps failing. */
  private async attempt(name: string, topic: Topic, look: () => Promise<void>, patience: number): Promise<void> {
    const key = `${topic} ${name}`;
    try {
      await look();
      this.failures.delete(key);
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      if (failures >= patience) this.tellUnwatched(name, topic, error);
    }
  }

  private async check(subjects: Subject[], topic: Topic, patience: number): Promise<void> {
    await pLimit(SANDBOXES_AT_ONCE).map(subjects, (subject) => {
      const look = (): Promise<void> =>
        topic === "limits" ? checkLimits(this.run, subject) : this.checkRefusals(subject);
      return this.attempt(subject.sandbox.name, topic, look, patience);
    });
  }

  /** Each topic has a loop of its own, so that a slow count of files does not delay a refusal. */
  async follow(topic: Topic, signal: AbortSignal): Promise<void> {
    const { run } = this;
    const { environment } = run.record;
    const quickMs = Math.min(run.driver.egressEverySeconds ?? SLOWEST_SECONDS, SLOWEST_SECONDS) * 1000;
    const hasWire = actionOn(environment, topic === "limits" ? "limit" : "refused") !== undefined;
    // A back end with counters can also limit a disk, and a task's own file may ask for that.
    if (!hasWire && !run.driver.blockedAttempts) return;
    let isArmed = hasWire || (topic === "limits" && hasDiskLimit(environment));
    let rest = isArmed ? quickMs : SLOWEST_SECONDS * 1000;
    while (await sleep(rest, true, { signal }).catch(() => false)) {
      const began = Date.now();
      const pass = async (): Promise<void> => {
        if (!isUnsealed(run) || run.record.outcome !== undefined) return;
        const subjects = await this.subjects();
        isArmed ||= topic === "limits" && subjects.some(({ sandbox }) => hasWatchedLimits(run, sandbox));
        await this.check(subjects, topic, FAILURES_TO_TELL);
      };
      // A folder that cannot be written is told of by whatever ends the run.
      await this.attempt(run.id, topic, pass, FAILURES_TO_TELL).catch(() => {});
      const workMs = Date.now() - began;
      rest = isArmed ? Math.max(quickMs, workMs) : Math.max(SLOWEST_SECONDS * 1000, workMs * 10);
    }
  }

  /** One more look, for work that is over. `sandboxes` are the run's as they are now, if the caller has them. */
  async lookOnce(sandboxes?: Sandbox[]): Promise<void> {
    this.readJournal();
    const look = async (): Promise<void> => {
      const subjects = sandboxes ? this.subjectsAmong(sandboxes) : await this.subjects();
      await Promise.all([this.check(subjects, "refusals", 1), this.check(subjects, "limits", 1)]);
    };
    const inTime = (): Promise<void> => abortable(look(), AbortSignal.timeout(LAST_LOOK_MS));
    await this.attempt(this.run.id, "refusals", inTime, 1).catch(() => {});
  }
}

/** Runs `work`, and meanwhile collects the logs, watches the disk limits and keeps the tripwires armed. */
export async function withMonitor<Result>(run: Run, work: () => Promise<Result>, only?: Sandbox): Promise<Result> {
  if (!run.hasDriver) return work();
  const monitor = new Monitor(run, only);
  const over = new AbortController();
  void monitor.follow("refusals", over.signal);
  void monitor.follow("limits", over.signal);
  try {
    return await withEgressCollected(run, work, only && [only]);
  } finally {
    over.abort();
  }
}

/** So that what a command did in its last second trips a wire too. It does nothing if none is set, and no disk limit. */
export async function lookAfterCommand(run: Run, sandboxes: Sandbox[]): Promise<void> {
  const hasWires = (run.record.environment.tripwires ?? []).length > 0;
  if (hasWires || sandboxes.some((sandbox) => hasWatchedLimits(run, sandbox)))
    await new Monitor(run).lookOnce(sandboxes);
}

/** What a user must know of a run that no process holds; undefined if nothing of it needs watching. */
export function unwatchedWarning({ id, record: { environment } }: Run): string | undefined {
  const needs = [
    ...(environment.tripwires?.length ? ["its tripwires are not armed"] : []),
    ...(hasDiskLimit(environment) ? ["its disk limit is not watched"] : []),
  ];
  if (needs.length === 0) return undefined;
  return `warning: no process watches ${id} now, so ${needs.join(" and ")}, except while \`exec\` or a harness runs in it. Keep \`sandfleet watch ${id}\` running for that.`;
}
