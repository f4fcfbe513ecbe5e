/** `sandfleet watch`: follows the folders of this machine's runs. */
import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../../core/printable.js";
import { table } from "../../core/table.js";
import { Activity, type ActivityEvent } from "../evidence/activity.js";
import { sealedVerdict } from "../evidence/manifest.js";
import { openRun } from "../runs/find-runs.js";
import { Run } from "../runs/run.js";
import { readRecord, recordedIds } from "../runs/run-record.js";
import { stateOf } from "./summaries.js";
import { withMonitor } from "./tripwires/monitor.js";

const REFRESH_MS = 500;

class WatchedRun {
  readonly activity: Activity;
  state = "";

  constructor(readonly run: Run) {
    this.activity = new Activity(run.id, run.record.folder);
  }

  /** The record is read before the folder, so that nothing comes after the event of the run's end. */
  added(): ActivityEvent[] {
    this.run.refresh();
    const { outcome, folder, ownership, environment } = this.run.record;
    const state = stateOf(this.run.record);
    const events = this.activity.added();
    if (state === this.state) return events;
    this.state = state;
    const verdict = state === "ended" ? sealedVerdict(folder) : undefined;
    const isArmedHere = state === "live" && !outcome && !ownership.holder && Boolean(environment.tripwires?.length);
    const message = [
      state,
      outcome && `: ${outcome.message}`,
      isArmedHere ? ". Its tripwires are armed for as long as this watch runs" : "",
      verdict && `. Verdict: ${verdict.status}. ${verdict.headline}`,
    ];
    return [...events, { time: new Date().toISOString(), run: this.run.id, kind: "state", message: message.join("") }];
  }

  get row(): string[] {
    const { samples, refusals, limitsHit, trips, rounds, worstResult } = this.activity;
    const { running, done, failed } = samples.counts;
    const probes = rounds > 0 ? `${rounds} ${worstResult}` : "none";
    return [this.run.id, this.state, running, done, failed, refusals, limitsHit, trips, probes].map(String);
  }
}

export interface Update {
  /** Those since the last update. */
  events: ActivityEvent[];
  /** One row for each run. */
  overview: string;
}

/** Yields what is new, twice a second: of one run until it ends, or of every run, later ones too, until the signal aborts. */
export async function* watchRuns(id: string | undefined, signal: AbortSignal): AsyncGenerator<Update> {
  const watched = new Map<string, WatchedRun>();
  const passedOver = new Set<string>();
  let release = (): void => {};
  const over = new Promise<void>((resolve) => {
    release = resolve;
  });
  const follow = (run: Run): void => {
    watched.set(run.id, new WatchedRun(run));
    // No other process looks after a run that `up` left running.
    if (run.record.stage !== "ended" && run.record.ownership.holder === undefined) void withMonitor(run, () => over);
  };
  const followNewRuns = async (): Promise<void> => {
    for (const other of recordedIds().filter((one) => !watched.has(one) && !passedOver.has(one))) {
      try {
        const record = readRecord(other);
        if (record && record.stage !== "ended") follow(await Run.open(record));
        else passedOver.add(other);
      } catch {
        // `ls` names a record that cannot be read.
        passedOver.add(other);
      }
    }
  };

  try {
    if (id !== undefined) follow(await openRun(id));
    do {
      if (id === undefined) await followNewRuns();
      const runs = [...watched.values()];
      const events = runs.flatMap((run) => run.added());
      const header = ["RUN", "STATE", "RUNNING", "DONE", "FAILED", "REFUSED", "LIMITS", "TRIPS", "ROUNDS"];
      yield { events, overview: table([header, ...runs.map(({ row }) => row)]) };
      if (id !== undefined && runs.every(({ state }) => state === "ended")) return;
    } while (await sleep(REFRESH_MS, true, { signal }).catch(() => false));
  } finally {
    release();
  }
}

export function eventLine({ time, run, message }: ActivityEvent): string {
  return printable(`${time.replace(/\.\d+/, "")}  ${run}  ${message}`);
}

/** On a terminal, events scroll by above an overview that is drawn again in place. */
export class LiveView {
  private drawn: string[] = [];
  private said: string[] = [];

  constructor(private readonly terminal: NodeJS.WriteStream) {}

  /** A line that was written past the view would leave a copy of the overview behind. */
  say(text: string): void {
    this.said.push(text);
  }

  show({ events, overview }: Update): void {
    // A line that wraps, or scrolls off the screen, could not be erased.
    const columns = this.terminal.columns || 80;
    const rows = this.terminal.rows || 24;
    const lines = ["", ...overview.split("\n")].slice(0, rows - 1).map((line) => line.slice(0, columns - 1));
    // What this process says of a tripwire is among the events too.
    const news = this.said.splice(0).filter((text) => !events.some(({ message }) => text.endsWith(printable(message))));
    if (events.length + news.length === 0 && lines.join("\n") === this.drawn.join("\n")) return;
    this.terminal.moveCursor(0, -this.drawn.length);
    this.terminal.clearScreenDown();
    this.terminal.write(`${[...events.map(eventLine), ...news, ...lines].join("\n")}\n`);
    this.drawn = lines;
  }
}
