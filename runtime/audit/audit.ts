/** Declared against observed, for every sample of some logs. */
import { existsSync } from "node:fs";
import { basename, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { InputError, RejectedError } from "../../core/errors.js";
import { formatProfile } from "../../core/profile.js";
import { checkEvidence } from "../evidence/manifest.js";
import { RunFolder } from "../evidence/run-folder.js";
import { sealRun } from "../evidence/seal.js";
import { entriesOf, type JournalEntry, readJournal } from "../harness/journal.js";
import { homePath } from "../home.js";
import { withLock } from "../lock.js";
import type { Run } from "../run.js";
import { type RunRecord, readRecords, redacted } from "../run-record.js";
import { findLogs, type Log, readLog } from "./read-log.js";
import {
  AUDIT_FILE,
  AUDIT_VERSION,
  type Audit,
  type AuditFinding,
  type LogAudit,
  passes,
  readAudit,
} from "./result.js";
import { advice, auditSample, unproven } from "./sample.js";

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
  if (header.status === "started") {
    yield unproven("log", "the log was never finished, so samples may be missing", "Run `inspect log recover` on it.");
  } else if (samples.length < completed || (samples.length === 0 && header.status === "success")) {
    const message = `the log holds ${samples.length} of its ${completed} samples`;
    yield unproven("log", message, "Run Inspect without --no-log-samples.");
  }
}

async function auditLog(file: string, { environment }: RunRecord, journal: BySample): Promise<LogAudit> {
  const log = await readLog(file);
  return {
    file: resolve(file),
    sha256: log.sha256,
    task: log.header.eval.task,
    samples: log.samples.map((sample) =>
      auditSample(sample, log.header, journal.get(sample.uuid ?? "") ?? [], environment),
    ),
    findings: [...logFindings(log)],
  };
}

function runFindings(record: RunRecord, logs: LogAudit[]): AuditFinding[] {
  if (logs.length === 0)
    return [unproven("log", "Inspect reported no log", "Give --harness a command that runs an evaluation.")];
  const journal = readJournal(record.folder);
  const logged = new Set(logs.flatMap(({ samples }) => samples.map(({ uuid }) => uuid)));
  const unlogged = new Set(
    entriesOf(journal, "guarded").flatMap(({ sample }) => (logged.has(sample.uuid) ? [] : sample.uuid)),
  );
  const message = `${unlogged.size} of the run's samples are in none of these logs, so their tools were not audited`;
  return [
    ...entriesOf(journal, "drift").map((entry) => unproven("boundary", entry.message, "See the run's probes.")),
    ...(unlogged.size > 0
      ? [advice("log", message, "Audit every log. eval-set keeps failed attempts' with --no-retry-cleanup.")]
      : []),
  ];
}

function auditOf(record: RunRecord, logs: LogAudit[]): Audit {
  const findings = runFindings(record, logs);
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
function save(record: RunRecord, logs: LogAudit[]): void {
  const isReplaced = (old: LogAudit): boolean =>
    logs.some(({ file, sha256 }) => (old.sha256 ? old.sha256 === sha256 : basename(old.file) === basename(file)));
  const kept = readAudit(record.folder)?.logs.filter((old) => !isReplaced(old)) ?? [];
  new RunFolder(record.folder).save(AUDIT_FILE, `${JSON.stringify(auditOf(record, [...kept, ...logs]), null, 2)}\n`);
}

/** The logs that the plugin reported. One that cannot be read is unproven. */
export async function auditOwnLogs({ record }: Pick<Run, "record">): Promise<Audit> {
  const reported = entriesOf(readJournal(record.folder), "log").map(({ location, isSet }) => ({
    path: location.startsWith("file://") ? fileURLToPath(location) : location,
    isSet,
  }));
  const sets = reported.filter(({ isSet }) => isSet).map(({ path }) => path);
  // A set deletes the logs of attempts that it has retried.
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
  for (const { path } of reported.filter(({ path }) => !wasRetried(path))) {
    await orUnproven(path, async () => {
      for (const file of findLogs(path).filter((found) => !logs.has(found)))
        await orUnproven(file, async () => logs.set(file, await auditLog(file, record, journal)));
    });
  }
  save(record, [...logs.values()]);
  return auditOf(record, [...logs.values()]);
}

/** `sandfleet audit`. The folder of a run that has ended is sealed again, unless it was changed since. */
export async function auditRun(run: Pick<Run, "id" | "record" | "refresh">, paths: string[]): Promise<Audit> {
  const journal = bySample(journalsFor(run.record));
  const logs: LogAudit[] = [];
  for (const file of new Set(paths.flatMap(findLogs).map((path) => resolve(path))))
    logs.push(await auditLog(file, run.record, journal));

  return withLock(homePath("locks", run.id), async () => {
    run.refresh();
    const { stage, folder } = run.record;
    const isSealed = stage === "ended" || stage === "kept";
    if (isSealed && !(await checkEvidence(folder)).intact) {
      throw new RejectedError({
        file: folder,
        message: "the run's folder has changed since it was sealed, so its record of the samples proves nothing",
        fix: `See \`sandfleet evidence ${folder}\`, and restore the files.`,
      });
    }
    save(run.record, logs);
    if (isSealed) await sealRun(run);
    return auditOf(run.record, logs);
  });
}
