import { messageOf } from "../../core/errors.js";
import { formatProfile } from "../../core/profile.js";
import type { Run } from "../runs/run.js";
import type { RunRecord } from "../runs/run-record.js";
import { progress } from "../system/progress.js";
import { type Audit, allFindings, readAudit } from "./audit-result.js";
import { summarizeDenials } from "./egress.js";
import { egressWithGaps, expectedOf, wholeLogsIn } from "./gather.js";
import { digestFiles, MANIFEST, MANIFEST_DIGEST, MANIFEST_VERSION, type Manifest, sha256 } from "./manifest.js";
import type { Seen } from "./missing.js";
import { renderReport } from "./report.js";
import { RunFolder } from "./run-folder.js";
import { eventsIn } from "./timeline.js";
import { type RunVerdict, verdictOf } from "./verdict.js";

/** An audit that cannot be read is missing evidence, and must not keep the run from ending. */
function auditIn(folder: string): Audit | undefined {
  try {
    return readAudit(folder);
  } catch (error) {
    progress.say(`warning: ${messageOf(error)}`);
    return undefined;
  }
}

/** Writes the report and the manifest of a run's folder as it stands. `verdict` is for one whose evidence is the same as before. */
export async function sealRun(
  run: Pick<Run, "record">,
  changes: Partial<RunRecord> = {},
  verdict?: RunVerdict,
): Promise<void> {
  const record = { ...run.record, ...changes };
  const { ownership, environment, file, hash, images, created, stage, outcome, isDiscarded } = record;
  const { name, allow, mirrors, tools } = environment;
  const folder = new RunFolder(record.folder);
  const findings = folder.findings();
  const rounds = folder.probeRounds();
  const audit = auditIn(folder.path);
  const egress = egressWithGaps(record);
  // No retry can fill these any more, so whoever reads the file alone must see them too.
  const isEnding = stage === "ended" && run.record.stage !== "ended";
  if (isEnding && environment.profile.network === "N1") folder.addEgress(egress.slice(folder.egress().length));
  const seen: Seen = {
    findings,
    rounds,
    outcome,
    audit: audit && { time: audit.time, findings: allFindings(audit) },
    wholeLogs: wholeLogsIn(folder, egress),
  };
  const summary: Omit<Manifest, "files"> = {
    formatVersion: MANIFEST_VERSION,
    run: ownership.run,
    owner: ownership.owner,
    profile: formatProfile(environment.profile),
    backend: environment.backend,
    environment: { name, file, hash, allow, mirrors, tools },
    images,
    exceptions: environment.exceptions,
    approval: record.approval,
    restoredFrom: record.restoredFrom,
    created,
    expires: ownership.expires,
    sealed: new Date().toISOString(),
    stage,
    outcome,
    verdict: verdict ?? verdictOf(expectedOf(record), seen),
    discarded: isDiscarded ?? false,
    vanished: record.vanished,
    places: record.places?.map(({ access, ...place }) => place),
    snapshots: folder.snapshots(),
    snapshotsDeleted: run.record.snapshotsDeleted,
  };
  folder.save("environment.json", `${JSON.stringify(environment, null, 2)}\n`);
  const denials = summarizeDenials([...egress, ...folder.blocked()]);
  const events = eventsIn(ownership.run, folder.path);
  const isUnheld = ownership.holder === undefined;
  folder.save(
    "report.html",
    renderReport({
      manifest: summary,
      environment,
      findings: findings ?? [],
      rounds,
      denials,
      audit,
      events,
      isUnheld,
    }),
  );

  const manifest: Manifest = { ...summary, files: Object.fromEntries([...(await digestFiles(folder.path))].sort()) };
  const text = `${JSON.stringify(manifest, null, 2)}\n`;
  folder.save(MANIFEST, text);
  folder.save(MANIFEST_DIGEST, `${sha256(text)}  ${MANIFEST}\n`);
}
