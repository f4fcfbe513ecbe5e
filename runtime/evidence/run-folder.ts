import { join } from "node:path";
import type { Finding } from "../../core/findings.js";
import type { ProbeRound } from "../probes/results.js";
import { redacted } from "../runs/run-record.js";
import { createExclusively, privateFolder, readJsonIfSound, writeJson, writeWhole } from "../system/home.js";
import { appendLines, readLines } from "../system/json-lines.js";
import type { EgressEvent } from "./egress-events.js";

/** What a harness's guard did with each sample. `inspect/journal.ts` has its format. */
export const JOURNAL_FILE = "samples.jsonl";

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

/** What the other lists should hold, so that a line which is lost or never written is missed. */
export type CoverageEntry =
  /** A round of probes began; or, with the number of its `results`, ended. */
  | { kind: "round"; id: string; occasion: ProbeRound["occasion"]; time: string; results?: number }
  /** A sandbox's egress log was read to its end, and then had this many lines. */
  | { kind: "egress-log"; sandbox: string; lines: number }
  /** That last read failed. A retry may still succeed. */
  | { kind: "egress-unread"; sandbox: string; reason: string };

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

  /** Writes the folder's first file. Of several runs that want one folder, exactly one succeeds. */
  claim(findings: Finding[]): boolean {
    const file = join(privateFolder(this.path), "findings.json");
    return createExclusively(file, `${JSON.stringify(findings, null, 2)}\n`);
  }

  saveFindings(findings: Finding[]): void {
    writeJson(join(this.path, "findings.json"), findings);
  }

  /** The stack's, then its images'. Undefined if the stack's are lost or damaged. */
  findings(): Finding[] | undefined {
    const findings = readJsonIfSound(join(this.path, "findings.json"));
    return Array.isArray(findings) ? [...findings, ...this.lines<Finding>("image-findings.jsonl")] : undefined;
  }

  addImageFindings(findings: Finding[]): void {
    if (findings.length > 0) this.append("image-findings.jsonl", findings);
  }

  addProbeRound(round: ProbeRound): void {
    this.append("probes.jsonl", [round]);
  }

  probeRounds(): ProbeRound[] {
    return this.lines<ProbeRound>("probes.jsonl").filter(({ results }) => Array.isArray(results));
  }

  addSnapshots(entries: SnapshotEntry[]): void {
    this.append("snapshots.jsonl", entries);
  }

  /** A file that a retry added to is listed again, and its last line stands. */
  snapshots(): SnapshotEntry[] {
    const entries = this.lines<SnapshotEntry>("snapshots.jsonl");
    return [...new Map(entries.map((entry, line) => [entry.file ?? line, entry])).values()];
  }

  addCoverage(entry: CoverageEntry): void {
    this.append("coverage.jsonl", [entry]);
  }

  coverage(): CoverageEntry[] {
    return this.lines("coverage.jsonl");
  }

  addEgress(events: EgressEvent[]): void {
    this.append("egress.jsonl", events);
  }

  egress(): EgressEvent[] {
    return this.lines("egress.jsonl");
  }

  addBlocked(events: EgressEvent[]): void {
    this.append("blocked.jsonl", events);
  }

  /** The attempts on addresses, which no gateway's log has. */
  blocked(): EgressEvent[] {
    return this.lines("blocked.jsonl");
  }

  save(name: string, content: string): void {
    writeWhole(join(this.path, name), content);
  }
}
