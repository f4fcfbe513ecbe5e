import { RejectedError } from "./errors.js";

export const AXES = ["network", "host", "iam", "secrets", "limits"] as const;
export type Axis = (typeof AXES)[number];

/** `exceeds` and `unproven` reject. */
export type Verdict = "exceeds" | "unproven" | "excepted" | "advice";

/** A reviewed, dated permission for one resource to break one rule or probe. */
export interface Exception {
  rule: string;
  resource: string;
  reason: string;
  owner: string;
  /** The last day on which it holds, as YYYY-MM-DD in UTC. */
  expires: string;
}

export interface Finding {
  rule: string;
  axis: Axis;
  verdict: Verdict;
  resource: string;
  /** The property at fault, such as `mounts.0.source`; empty for the whole resource. */
  path: string;
  file?: string;
  line?: number;
  message: string;
  fix: string;
  exception?: Exception;
}

export function rejects(finding: Pick<Finding, "verdict">): boolean {
  return finding.verdict === "exceeds" || finding.verdict === "unproven";
}

export function summarizeFinding({ verdict, rule, resource, path, message }: Finding): string {
  return `${verdict} [${rule}] ${resource}${path ? ` (${path})` : ""}: ${message}`;
}

/** Throws if any of the findings rejects. */
export function requireAccepted(findings: Finding[]): void {
  const problems = findings.filter(rejects).map((finding) => ({
    file: finding.file,
    line: finding.line,
    message: summarizeFinding(finding),
    fix: finding.fix,
  }));
  if (problems.length > 0) throw new RejectedError(problems, findings);
}
