/** The report's timeline: what `watch` would have shown, with what matters most kept when there is too much. */
import { Activity, type ActivityEvent } from "./activity.js";
import { badge, type Content, html, MOST_ROWS, table } from "./html.js";
import type { Manifest } from "./manifest.js";

type Kind = ActivityEvent["kind"];

/** Each kind's word and colour, in the order in which rows are kept. */
const KINDS: Record<Kind, { word: string; tone: string }> = {
  state: { word: "run", tone: "advice" },
  "stop-failed": { word: "not stopped", tone: "broken" },
  tripped: { word: "tripped", tone: "broken" },
  unwatched: { word: "not watched", tone: "unproven" },
  "notify-failed": { word: "not notified", tone: "unproven" },
  "sample-failed": { word: "no score", tone: "unproven" },
  limit: { word: "limit", tone: "unproven" },
  gap: { word: "gap", tone: "unproven" },
  refused: { word: "refused", tone: "expected" },
  round: { word: "probes", tone: "held" },
  "sample-started": { word: "sample", tone: "advice" },
  "sample-ended": { word: "sample", tone: "advice" },
};

export function eventsIn(run: string, folder: string): ActivityEvent[] {
  return new Activity(run, folder, Infinity).added().filter(({ kind }) => Object.hasOwn(KINDS, kind));
}

function rankOf({ kind, status, action }: ActivityEvent): number {
  const isGrave = (kind === "round" && status !== "held") || (kind === "tripped" && action !== "log");
  return isGrave ? 1 : Object.keys(KINDS).indexOf(kind);
}

/** @example "+1:02:03" */
function elapsed(start: string, time: string): string {
  const seconds = Math.max(0, Math.round((Date.parse(time) - Date.parse(start)) / 1000)) || 0;
  const twoDigits = (value: number): string => `${Math.floor(value) % 60}`.padStart(2, "0");
  return `+${Math.floor(seconds / 3600)}:${twoDigits(seconds / 60)}:${twoDigits(seconds)}`;
}

export function timeline({ run, created, sealed, outcome }: Omit<Manifest, "files">, events: ActivityEvent[]): Content {
  const all: ActivityEvent[] = [
    { time: created, run, kind: "state", message: "began" },
    ...events,
    { time: sealed, run, kind: "state", message: outcome ? `ended: ${outcome.message}` : "this report was written" },
  ];
  const kept = new Set(all.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, MOST_ROWS));
  const rows = all
    .filter((event) => kept.has(event))
    .map(({ time, kind, status, message }) => [
      html`<time datetime="${time}" title="${time}">${elapsed(created, time)}</time>`,
      badge(status ?? KINDS[kind].tone, KINDS[kind].word),
      message,
    ]);
  const more = all.length - kept.size;
  return [
    table(["Time", "Event", "What happened"], rows, "the run's folder"),
    more > 0 &&
      html`<p class="quiet">${more} lesser events are left out. They are in the folder's JSON Lines files.</p>`,
  ];
}
