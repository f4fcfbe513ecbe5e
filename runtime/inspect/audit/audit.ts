/** Declared against observed, for every sample of some logs. */
import { existsSync } from "node:fs";
import { basename, resolve, sep } from "node:path";
import { InputError, RejectedError } from "../../../core/errors.js";
import { formatProfile } from "../../../core/profile.js";
import {
  AUDIT_FILE,
  AUDIT_VERSION,
  type Audit,
  type AuditFinding,
  type LogAudit,
  passes,
  readAudit,
} from "../../evidence/audit-result.js";
import { checkEvidence } from "../../evidence/manifest.js";
import { RunFolder } from "../../evidence/run-folder.js";
import { sealRun } from "../../evidence/seal.js";
import type { Run } from "../../runs/run.js";
import { type RunRecord, readRecords, redacted } from "../../runs/run-record.js";
import { homePath } from "../../system/home.js";
import { withLock } from "../../system/lock.js";
import { entriesOf, type JournalEntry, readJournal } from "../journal.js";
import { findLogs, type Log, readLog } from "./read-log.js";
import { advice, auditSample, unproven } from "./sample.js";

type AuditedRun = Pick<Run, "record"> & Partial<Pick<Run, "refresh">>;
type BySample = Map<string, JournalEntry[]>;

function bySample(journal: JournalEntry[]): BySample {
  const index: BySample = new Map();
  for (const entry of journal) {
    if ("sample" in entry) index.set(entry.sample.uuid, [...(index.get(entry.sample.uuid) ?? []), entry]);
  }
  return index;
}

/** An evaluation set that is resumed keeps the samples that earlier runs of the same environment file finished. */
function journalsFor(record: RunRecord): JournalEntry[] {
  const earlier = readRecords([])
    .filter(
      ({ hash, ownership }) => hash !== undefined && hash === record.hash && ownership.run !== record.ownership.run,
    )
    .flatMap(({ folder }) => readJournal(folder));
  return [...earlier, ...readJournal(record.folder)];
}

function* logFindings({ header, samples }: Log): Generator<AuditFinding> {
  const completed = header.results?.completed_samples ?? 0;
  const held = new Set(samples.map(({ id, epoch }) => `${epoch} ${id}`)).size;
  if (header.status === "started") {
    yield unproven("log", "the log was never finished, so samples may be missing", "Run `inspect log recover` on it.");
  } else if (held < completed || (held === 0 && header.status === "success")) {
    const message = `the log holds ${held} of its ${completed} samples`;
    yield unproven("log", message, "Run Inspect without --no-log-samples.");
  }
}

async function auditLog(file: string, { environment, ownership }: RunRecord, journal: BySample): Promise<LogAudit> {
  const log = await readLog(file);
  return {
    file: resolve(file),
    sha256: log.sha256,
    task: log.header.eval.task,
    samples: log.samples.map((sample) =>
      auditSample(sample, log.header, journal.get(sample.uuid ?? "") ?? [], { ...environment, run: ownership.run }),
    ),
    findings: [...logFindings(log)],
  };
}

/** `isWhole`: the logs are all that the run has, so each of its samples must be in one. */
function* runFindings(record: RunRecord, logs: LogAudit[], isWhole: boolean): Generator<AuditFinding> {
  if (logs.length === 0)
    yield unproven("log", "the harness reported no log", "Give --harness a command that runs an evaluation.");
  const journal = readJournal(record.folder);
  for (const { message } of entriesOf(journal, "drift")) yield unproven("boundary", message, "See the run's probes.");
  // Inspect does not log a sample that is cancelled as it starts.
  const unused = new Set(entriesOf(journal, "ended").flatMap(({ sandbox, isUnused }) => (isUnused ? sandbox : [])));
  const used = entriesOf(journal, "guarded").filter(({ sandbox }) => !unused.has(sandbox));
  const unlogged = new Set(used.map(({ sample }) => sample.uuid));
  for (const { uuid = "" } of logs.flatMap(({ samples }) => samples)) unlogged.delete(uuid);
  const message = `no log here has ${unlogged.size} of the run's samples, so their tools were not audited`;
  if (unlogged.size > 0) yield (isWhole ? unproven : advice)("log", message, "Audit every log of the run.");
}

function auditOf(record: RunRecord, logs: LogAudit[], isWhole: boolean): Audit {
  const findings = [...runFindings(record, logs, isWhole)];
  return redacted({
    formatVersion: AUDIT_VERSION,
    run: record.ownership.run,
    declared: formatProfile(record.environment.profile),
    time: new Date().toISOString(),
    passed: passes({ logs, findings }),
    logs,
    findings,
  });
}

/** Earlier results stay, so that auditing only the good logs cannot turn the evidence into a pass. */
function save(record: RunRecord, logs: LogAudit[]): Audit {
  const isReplaced = (old: LogAudit): boolean =>
    logs.some(({ file, sha256 }) => (old.sha256 ? old.sha256 === sha256 : basename(old.file) === basename(file)));
  const kept = readAudit(record.folder)?.logs.filter((old) => !isReplaced(old)) ?? [];
  const audit = auditOf(record, [...kept, ...logs], true);
  new RunFolder(record.folder).save(AUDIT_FILE, `${JSON.stringify(audit, null, 2)}\n`);
  return audit;
}

/** The folder of a run that has ended is sealed again, unless it was changed since. */
function saveAndSeal(run: AuditedRun, logs: LogAudit[]): Promise<Audit> {
  return withLock(homePath("locks", run.record.ownership.run), async () => {
    run.refresh?.();
    const { stage, folder } = run.record;
    const isSealed = stage === "ended" || stage === "kept";
    if (isSealed && !(await checkEvidence(folder)).intact) {
      throw new RejectedError({
        file: folder,
        message: "the run's folder has changed since it was sealed, so its record of the samples proves nothing",
        fix: `See \`sandfleet evidence ${folder}\`, and restore the files.`,
      });
    }
    const audit = save(run.record, logs);
    if (isSealed) await sealRun(run);
    return audit;
  });
}

/** The logs that the plugin reported. One that cannot be read is unproven. */
export async function auditOwnLogs(run: AuditedRun): Promise<Audit> {
  const { record } = run;
  const reported = entriesOf(readJournal(record.folder), "log");
  const sets = reported.filter(({ isSet }) => isSet).map(({ location }) => location);
  // A set deletes the logs of attempts that it has retried, which the guard audited as they ended.
  const wasRetried = (path: string): boolean => !existsSync(path) && sets.some((set) => path.startsWith(set + sep));
  const journal = bySample(journalsFor(record));
  const logs = new Map<string, LogAudit>();
  const orUnproven = async (file: string, read: () => Promise<unknown>): Promise<void> => {
    try {
      await read();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      logs.set(file, {
        file,
        samples: [],
        findings: error.problems.map(({ message, fix }) => unproven("log", message, fix)),
      });
    }
  };
  for (const path of reported.map(({ location }) => location).filter((location) => !wasRetried(location))) {
    await orUnproven(path, async () => {
      for (const file of findLogs(path).filter((found) => !logs.has(found)))
        await orUnproven(file, async () => logs.set(file, await auditLog(file, record, journal)));
    });
  }
  return saveAndSeal(run, [...logs.values()]);
}

/** `sandfleet audit`. */
export async function auditRun(run: Pick<Run, "id" | "record" | "refresh">, paths: string[]): Promise<Audit> {
  const journal = bySample(journalsFor(run.record));
  const logs: LogAudit[] = [];
  for (const file of new Set(paths.flatMap(findLogs).map((path) => resolve(path))))
    logs.push(await auditLog(file, run.record, journal));

  await saveAndSeal(run, logs);
  return auditOf(run.record, logs, false);
}
