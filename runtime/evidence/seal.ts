import { formatProfile } from "../../core/profile.js";
import type { Run } from "../runs/run.js";
import type { RunRecord } from "../runs/run-record.js";
import { allFindings, readAudit } from "./audit-result.js";
import { summarizeDenials } from "./egress.js";
import { digestFiles, MANIFEST, MANIFEST_DIGEST, MANIFEST_VERSION, type Manifest, sha256 } from "./manifest.js";
import { renderReport } from "./report.js";
import { RunFolder } from "./run-folder.js";
import { verdictOf } from "./verdict.js";

/** Writes the report and the manifest of a run's folder as it stands. */
export async function sealRun(run: Pick<Run, "record">, changes: Partial<RunRecord> = {}): Promise<void> {
  const { ownership, environment, file, hash, images, created, stage, outcome, isDiscarded } = {
    ...run.record,
    ...changes,
  };
  const { name, allow, mirrors, tools } = environment;
  const folder = new RunFolder(run.record.folder);
  const [findings, rounds, audit] = [folder.findings(), folder.probeRounds(), readAudit(folder.path)];
  const summary: Omit<Manifest, "files"> = {
    formatVersion: MANIFEST_VERSION,
    run: ownership.run,
    owner: ownership.owner,
    profile: formatProfile(environment.profile),
    backend: environment.backend,
    environment: { name, file, hash, allow, mirrors, tools },
    images,
    exceptions: environment.exceptions,
    created,
    expires: ownership.expires,
    sealed: new Date().toISOString(),
    stage,
    outcome,
    verdict: verdictOf({ environment, findings, rounds, outcome, audit: audit && allFindings(audit) }),
    discarded: isDiscarded ?? false,
    snapshots: folder.snapshots(),
    snapshotsDeleted: run.record.snapshotsDeleted,
  };
  folder.save("environment.json", `${JSON.stringify(environment, null, 2)}\n`);
  const denials = summarizeDenials(folder.egress());
  folder.save(
    "report.html",
    renderReport({ manifest: summary, environment, findings: findings ?? [], rounds, denials, audit }),
  );

  const manifest: Manifest = { ...summary, files: Object.fromEntries([...(await digestFiles(folder.path))].sort()) };
  const text = `${JSON.stringify(manifest, null, 2)}\n`;
  folder.save(MANIFEST, text);
  folder.save(MANIFEST_DIGEST, `${sha256(text)}  ${MANIFEST}\n`);
}
