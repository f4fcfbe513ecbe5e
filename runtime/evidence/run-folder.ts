import { join } from "node:path";
import type { Finding } from "../../core/findings.js";
import type { ProbeRound } from "../probes/results.js";
import { redacted } from "../runs/run-record.js";
import { readIfPresent, writeJson, writeWhole } from "../system/home.js";
import { appendLines, readLines } from "../system/json-lines.js";
import type { EgressEvent } from "./egress.js";

/** One file of a snapshot, or the id under which a back end keeps one. */
export interface SnapshotEntry {
  label: string;
  sandbox: string;
  taken: string;
  /** Relative to the run's folder. */
  file?: string;
  bytes?: number;
  service?: string;
  id?: string;
}

/** The files that a run gathers as it goes. Several processes may add to the lists, which are JSON Lines. */
export class RunFolder {
  constructor(readonly path: string) {}

  private append(name: string, entries: readonly unknown[]): void {
    appendLines(join(this.path, name), entries);
  }

  private lines<Entry>(name: string): Entry[] {
    return readLines(join(this.path, name));
  }

  savePlan(plan: unknown): void {
    writeJson(join(this.path, "plan.json"), redacted(plan));
  }

  saveFindings(findings: Finding[]): void {
    writeJson(join(this.path, "findings.json"), findings);
  }

  findings(): Finding[] | undefined {
    const text = readIfPresent(join(this.path, "findings.json"));
    return text === undefined ? undefined : JSON.parse(text);
  }

  addProbeRound(round: ProbeRound): void {
    this.append("probes.jsonl", [round]);
  }

  probeRounds(): ProbeRound[] {
    return this.lines("probes.jsonl");
  }

  addSnapshots(entries: SnapshotEntry[]): void {
    this.append("snapshots.jsonl", entries);
  }

  snapshots(): SnapshotEntry[] {
    return this.lines("snapshots.jsonl");
  }

  /** Adds the events of one sandbox that are later than those already there. */
  addEgress(sandbox: string, events: EgressEvent[]): void {
    const marker = join(this.path, "egress.jsonl");
    const known = readIfPresent(marker)?.includes(JSON.stringify(sandbox)) ? this.egress() : [];
    const latest = known.findLast((event) => event.sandbox === sandbox)?.time ?? "";
    this.append(
      "egress.jsonl",
      events.filter(({ time }) => time > latest),
    );
  }

  egress(): EgressEvent[] {
    return this.lines("egress.jsonl");
  }

  save(name: string, content: string): void {
    writeWhole(join(this.path, name), content);
  }
}
