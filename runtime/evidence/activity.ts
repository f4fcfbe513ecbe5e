/** What has happened in a run, as events and as counts, read from its folder as that grows. */

import { join } from "node:path";
import { counted } from "../../core/quantities.js";
import type { Trigger, TripwireAction } from "../../core/tripwires.js";
import { blocks, type ProbeRound, type ProbeStatus, worstOf } from "../probes/results.js";
import { LineFollower } from "../system/line-follower.js";
import { describeRefusal, summarizeDenials } from "./egress.js";
import { type EgressEvent, isFailureBeyondGateway } from "./egress-events.js";
import { INCIDENTS_FILE, type Incident } from "./incidents.js";
import { JOURNAL_FILE } from "./run-folder.js";
import type { LimitHit, SampleNote } from "./sample-note.js";

export interface ActivityEvent {
  time: string;
  run: string;
  kind: "state" | "sample-started" | "sample-ended" | "sample-failed" | "refused" | "gap" | "round" | Incident["kind"];
  message: string;
  sandbox?: string;
  /** The sample's id in its task. */
  sample?: string;
  /** The name that was refused, and how often since the last such event. */
  name?: string;
  count?: number;
  limit?: LimitHit["kind"];
  /** The wire that tripped, and what was done. */
  on?: Trigger;
  action?: TripwireAction;
  /** A round's worst result. */
  status?: ProbeStatus;
}

export interface SampleCounts {
  running: number;
  done: number;
  /** Refused, given no sandbox, or robbed of it. */
  failed: number;
}

/** As much of a line of `samples.jsonl` as is shown. */
interface JournalLine {
  time: string;
  kind: string;
  sandbox: string;
  sample?: { id: string; uuid: string };
  message?: string;
  note?: SampleNote;
}

type Event = Omit<ActivityEvent, "run">;

/** Of one read of the log, so that a flood does not fill the screen. */
const MOST_REFUSALS = 20;

/** Follows `samples.jsonl`. A sample that is tried again counts once, by its latest attempt. */
export class SampleActivity {
  private readonly states = new Map<string, keyof SampleCounts>();
  private readonly journal: LineFollower<JournalLine>;

  constructor(folder: string) {
    this.journal = new LineFollower(join(folder, JOURNAL_FILE));
  }

  get counts(): SampleCounts {
    const counts = { running: 0, done: 0, failed: 0 };
    for (const state of this.states.values()) counts[state]++;
    return counts;
  }

  private eventsOf({ time, kind, sandbox, sample, message, note }: JournalLine): Event[] {
    if (!sample) return [];
    const about = { time, sandbox, sample: sample.id };
    if (kind === "guarded") {
      this.states.set(sample.uuid, "running");
      return [{ ...about, kind: "sample-started", message: `sample ${sample.id} started in ${sandbox}` }];
    }
    if (kind === "refused" || kind === "failed" || kind === "lost") {
      this.states.set(sample.uuid, "failed");
      return [{ ...about, kind: "sample-failed", message: `sample ${sample.id} ${kind}: ${message}` }];
    }
    if (kind !== "ended" || this.states.get(sample.uuid) !== "running") return [];
    this.states.set(sample.uuid, "done");
    const limits = (note?.limits ?? []).map(
      (limit): Event => ({
        ...about,
        kind: "limit",
        limit: limit.kind,
        message: `sample ${sample.id} hit its limit on ${limit.kind}`,
      }),
    );
    return [...limits, { ...about, kind: "sample-ended", message: `sample ${sample.id} ended` }];
  }

  added(): Event[] {
    return this.journal.added().flatMap((line) => this.eventsOf(line));
  }
}

/** Undefined for a run that has had no samples, or whose folder cannot be read. */
export function sampleCountsIn(folder: string): SampleCounts | undefined {
  const samples = new SampleActivity(folder);
  try {
    return samples.added().length > 0 ? samples.counts : undefined;
  } catch {
    return undefined;
  }
}

export class Activity {
  readonly samples: SampleActivity;
  refusals = 0;
  trips = 0;
  rounds = 0;
  /** Of the results that no exception covers, in every round so far. */
  worstResult: ProbeStatus = "held";
  private readonly egress: LineFollower<EgressEvent>;
  private readonly blocked: LineFollower<EgressEvent>;
  private readonly incidents: LineFollower<Incident>;
  /** By sandbox and kind, since a limit that was seen at once is in its sample's note too. */
  private readonly limits = new Set<string>();
  private readonly probes: LineFollower<ProbeRound>;

  constructor(
    private readonly run: string,
    folder: string,
    private readonly mostRefusals = MOST_REFUSALS,
  ) {
    this.samples = new SampleActivity(folder);
    this.egress = new LineFollower(join(folder, "egress.jsonl"));
    this.blocked = new LineFollower(join(folder, "blocked.jsonl"));
    this.incidents = new LineFollower(join(folder, INCIDENTS_FILE));
    this.probes = new LineFollower(join(folder, "probes.jsonl"));
  }

  get limitsHit(): number {
    return this.limits.size;
  }

  private isNews({ kind, sandbox, limit }: Event): boolean {
    if (kind !== "limit") return true;
    const known = this.limits.size;
    return this.limits.add(`${sandbox} ${limit}`).size > known;
  }

  private refusalsAdded(): Event[] {
    const lines = [...this.egress.added(), ...this.blocked.added()].filter((line) => !isFailureBeyondGateway(line));
    const { denied, unavailable } = summarizeDenials(lines);
    const own = lines.filter(({ probe, verdict }) => !probe && verdict !== "allowed");
    const firstTimes = new Map(own.toReversed().map(({ sandbox, name, time }) => [`${sandbox} ${name}`, time]));
    const latest = lines.at(-1)?.time ?? "";
    for (const { count } of denied) this.refusals += count;

    const events = denied.slice(0, this.mostRefusals).map((denial): Event => {
      const { sandbox, name, count } = denial;
      const message = `${sandbox} ${describeRefusal(denial)}`;
      return { time: firstTimes.get(`${sandbox} ${name}`) ?? latest, kind: "refused", sandbox, name, count, message };
    });
    const more = denied.length - this.mostRefusals;
    if (more > 0)
      events.push({ time: latest, kind: "refused", message: `${more} more: see \`sandfleet denied ${this.run}\`` });
    for (const { sandbox, reason } of unavailable)
      events.push({ time: latest, kind: "gap", sandbox, message: `the egress log of ${sandbox} has a gap: ${reason}` });
    return events;
  }

  private roundsAdded(): Event[] {
    const rounds = this.probes.added().filter(({ results }) => Array.isArray(results));
    return rounds.map(({ time, occasion, results }) => {
      const failures = results.filter(blocks);
      const status = failures.length > 0 ? worstOf(failures).status : "held";
      const probes = [...new Set(failures.map(({ probe }) => probe))].join(", ");
      this.rounds++;
      if (this.worstResult !== "broken" && status !== "held") this.worstResult = status;
      return {
        time,
        kind: "round",
        status,
        message: `probes (${occasion}): ${status}, ${probes || counted(results.length, "result")}`,
      };
    });
  }

  /** What has happened since the last call, oldest first. */
  added(): ActivityEvent[] {
    const incidents = this.incidents.added();
    this.trips += incidents.filter(({ kind }) => kind === "tripped").length;
    return [...this.refusalsAdded(), ...incidents, ...this.samples.added(), ...this.roundsAdded()]
      .filter((event) => this.isNews(event))
      .map(({ time, ...event }) => ({ time, run: this.run, ...event }))
      .sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  }
}
