/** `audit.json`: what Inspect's logs show of each sample, against the profile. A stored format. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../core/errors.js";
import { rejects, type Verdict } from "../../core/findings.js";
import type { HostLevel, NetworkLevel, ToolingLevel } from "../../core/profile.js";
import { readJsonIfSound } from "../system/home.js";
import type { SampleNote } from "./sample-note.js";
export const AUDIT_VERSION = 1;
export const AUDIT_FILE = "audit.json";

export interface AuditFinding {
  check: "tools" | "outside-tool" | "custom-tool" | "sandbox" | "refused" | "boundary" | "events" | "log";
  verdict: Verdict;
  message: string;
  fix: string;
}

/** `none`: the sample had no sandbox. */
export interface Observed {
  tooling: ToolingLevel | "unproven";
  host: HostLevel | "none" | "unproven";
  network: NetworkLevel | "none" | "unproven";
}

export interface SampleAudit {
  id: string;
  epoch: number;
  uuid?: string;
  /** Inspect's name for the sample's sandbox provider. */
  provider?: string;
  /** Its guarded sandboxes, one for each attempt, under the names that snapshots and the egress log use. */
  sandboxes: string[];
  /** The tools that the model was offered. */
  tools: string[];
  observed: Observed;
  /** Each scorer's value; null where the sample was left unscored. The first release has none of these three. */
  scores?: Record<string, unknown>;
  hasError?: boolean;
  /** Of its last attempt. */
  note?: SampleNote;
  findings: AuditFinding[];
}

export interface LogAudit {
  file: string;
  /** Absent if the log could not be read. */
  sha256?: string;
  task?: string;
  samples: SampleAudit[];
  /** About the log as a whole. */
  findings: AuditFinding[];
}

export interface Audit {
  formatVersion: typeof AUDIT_VERSION;
  run: string;
  /** The run's profile. */
  declared: string;
  time: string;
  passed: boolean;
  logs: LogAudit[];
  /** About the run as a whole. */
  findings: AuditFinding[];
}

export function allFindings({ logs, findings }: Pick<Audit, "logs" | "findings">): AuditFinding[] {
  const ofLog = (log: LogAudit): AuditFinding[] => [log, ...log.samples].flatMap((part) => part.findings);
  return [...findings, ...logs.flatMap(ofLog)];
}

export function passes(audit: Pick<Audit, "logs" | "findings">): boolean {
  return !allFindings(audit).some(rejects);
}

/** Undefined if the run in this folder has not been audited. */
export function readAudit(folder: string): Audit | undefined {
  const file = join(folder, AUDIT_FILE);
  if (!existsSync(file)) return undefined;
  const audit = readJsonIfSound(file) as Partial<Audit> | null | undefined;
  if (Number(audit?.formatVersion) > AUDIT_VERSION) {
    const message = `format ${audit?.formatVersion} is newer than this release`;
    throw new InputError({ file, message, fix: "Upgrade sandfleet." });
  }
  if (Array.isArray(audit?.logs) && Array.isArray(audit.findings)) return audit as Audit;
  throw new InputError({ file, message: "the audit is damaged", fix: "Delete it, and run `sandfleet audit` again." });
}
