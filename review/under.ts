/** What `run ENV --harness` would do with a task's file, by the code that the run's guard uses. */

import type { Environment } from "../core/environment/environment.js";
import { loadEnvironment } from "../core/environment/load.js";
import { InputError, RejectedError } from "../core/errors.js";
import type { Finding } from "../core/findings.js";
import { formatProfile } from "../core/profile.js";
import { redact } from "../core/secrets.js";
import { requireApproval } from "../policy-packs/approval/index.js";
import { TASK_BUILDABLE } from "../policy-packs/review-rules.js";
import { disk } from "../policy-packs/sources/disk.js";
import { ADMISSIONS, type TaskAdmission } from "../stacks/admission/index.js";
import type { Preview } from "../stacks/admission/task.js";
import { bySeverity, effectiveOf, type Result } from "./review.js";
import { ForeignFileError, type Subject } from "./subject.js";

function refusalOf(error: InputError | RejectedError): Finding[] {
  if (error instanceof RejectedError && error.findings.length > 0) return error.findings;
  const { id: rule, axis } = TASK_BUILDABLE;
  return error.problems.map((problem) => ({
    rule,
    axis,
    verdict: "unproven",
    resource: "sandbox",
    path: "",
    ...problem,
    message: redact(problem.message),
  }));
}

function previewOf({ file, kind }: Subject, environment: Environment, admission: TaskAdmission): Preview {
  try {
    return admission.preview(environment, { config: file, metadata: {}, isPreview: true }, kind);
  } catch (error) {
    if (!(error instanceof InputError || error instanceof RejectedError)) throw error;
    return { findings: refusalOf(error), changes: [] };
  }
}

/** Returns the judge of each task's file. It throws `ForeignFileError` for a kind that the back end does not take. */
export async function judgeUnder(environmentFile: string, approvers?: string): Promise<(subject: Subject) => Result> {
  const loaded = loadEnvironment(environmentFile, disk);
  requireApproval(loaded, { approvers });
  const { environment } = loaded;
  const declared = formatProfile(environment.profile);
  const admission = await (environment.backend && ADMISSIONS[environment.backend])?.();
  if (!admission) {
    throw new InputError({
      file: environmentFile,
      message: `at ${declared} no sandbox is made from a task's own files`,
      fix: "Give --under an environment that is T0 or T1, and H1 or H2.",
    });
  }

  return (subject) => {
    const { file, kind } = subject;
    if (!admission.kinds.includes(kind)) {
      const message = `this is of the kind ${kind}, which no task on ${environment.backend} takes its sandbox from`;
      throw new ForeignFileError({ file, message, fix: `Give one of these kinds: ${admission.kinds.join(", ")}.` });
    }
    const { findings, changes } = previewOf(subject, environment, admission);
    const placed = findings.map((finding) => ({ ...finding, file: finding.file ?? file })).sort(bySeverity);
    return { file, kind, declared, effective: effectiveOf(subject), findings: placed, changes };
  };
}
