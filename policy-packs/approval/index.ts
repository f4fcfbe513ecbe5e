/** A person's signed approval of an environment's boundary. `ENV.approval` holds the statement as JSON, then its SSH signature. */
import type { Workspace } from "../../core/document.js";
import type { Approval, Environment, LoadedEnvironment } from "../../core/environment/environment.js";
import { InputError } from "../../core/errors.js";
import { type Finding, requireAccepted } from "../../core/findings.js";
import { redact } from "../../core/secrets.js";
import { APPROVED } from "../review-rules.js";
import { disk } from "../sources/disk.js";
import { sign, signerOf } from "./signatures.js";
import { APPROVAL_VERSION, boundaryPartOf, type Statement, widerThan } from "./statement.js";

const NAMESPACE = "sandfleet-approval";
const SIGNATURE_START = "\n-----BEGIN SSH SIGNATURE-----";

export const approvalFileOf = (environmentFile: string): string => `${environmentFile}.approval`;

/** The text of an approval file. */
export function signedApproval(environment: Environment, keyFile: string, expires: string, now: Date): string {
  const statement: Statement = {
    version: APPROVAL_VERSION,
    approved: now.toISOString(),
    expires,
    environment: boundaryPartOf(environment),
  };
  const text = `${JSON.stringify(statement, null, 2)}\n`;
  return text + sign(text, keyFile, NAMESPACE);
}

/** Why an environment needs approval; undefined if it does not. */
export function reasonToApprove({ exceptions, profile }: Environment): string | undefined {
  if (exceptions.length > 0) return "has an exception";
  return profile.network === "N0" ? "is N0" : undefined;
}

/** The statement and its signer, or what is wrong with the file. Nothing of it is read before its signature has held. */
function verified(
  written: string,
  file: string,
  approvers: string,
): { statement: Statement; approver: string } | string {
  // Git may have changed the line endings.
  const whole = written.replaceAll("\r\n", "\n");
  const end = whole.indexOf(SIGNATURE_START) + 1;
  if (end === 0) return "its approval has no signature";
  const approver = signerOf(whole.slice(0, end), whole.slice(end), approvers, NAMESPACE);
  if (approver === undefined) return `its approval was altered, or is not signed by a current key of ${approvers}`;
  let statement: Statement;
  try {
    statement = JSON.parse(whole.slice(0, end));
  } catch {
    return "its approval is signed, but was not written by `sandfleet approve`";
  }
  if (statement?.version === APPROVAL_VERSION) return { statement, approver };
  throw new InputError({ file, message: "the approval's format is not version 1", fix: "Upgrade sandfleet." });
}

export interface ApprovalOptions {
  /** An OpenSSH `allowed_signers` file. @default SANDFLEET_APPROVERS; with neither, nothing needs approval */
  approvers?: string;
  workspace?: Workspace;
  now?: Date;
}

/** The approval that an environment needs and has, or else findings that say why it has none. */
export interface ApprovalVerdict {
  approval?: Approval;
  findings: Finding[];
}

export function judgeApproval(
  { environment, file, locate }: LoadedEnvironment,
  {
    workspace = disk,
    approvers = workspace.variables.SANDFLEET_APPROVERS || undefined,
    now = new Date(),
  }: ApprovalOptions = {},
): ApprovalVerdict {
  if (approvers === undefined) return { findings: [] };
  if (workspace.read(approvers) === undefined) {
    const fix = "Name an OpenSSH allowed_signers file in SANDFLEET_APPROVERS or --approvers.";
    throw new InputError({ file: approvers, message: "the list of approvers does not exist", fix });
  }
  const reason = reasonToApprove(environment);
  if (reason === undefined) return { findings: [] };

  const path = environment.exceptions.length > 0 ? "exceptions" : "profile";
  const { id: rule, axis, fix } = APPROVED;
  const about = { rule, axis, resource: environment.name, path, ...locate([path]), fix };
  const refusal = (verdict: Finding["verdict"], ...messages: string[]): ApprovalVerdict => ({
    findings: messages.map((message) => ({ ...about, verdict, message: redact(message) })),
  });

  const approvalFile = approvalFileOf(file);
  const written = workspace.read(approvalFile);
  if (written === undefined) return refusal("unproven", `${reason}, and has no approval`);
  const signed = verified(written, approvalFile, approvers);
  if (typeof signed === "string") return refusal("unproven", signed);
  const { statement, approver } = signed;
  const { approved, expires } = statement;
  if (statement.environment.name !== environment.name)
    return refusal("unproven", `its approval is for another environment, ${statement.environment.name}`);
  if (!(now.toISOString().slice(0, 10) <= expires))
    return refusal("unproven", `its approval by ${approver} expired on ${expires}`);
  const wider = widerThan(statement, environment);
  if (wider.length > 0)
    return refusal("exceeds", ...wider.map((gain) => `is wider than ${approver} approved: ${gain}`));
  return { approval: { approver, approved, expires }, findings: [] };
}

/** Throws if the environment needs an approval and has no valid one. */
export function requireApproval(loaded: LoadedEnvironment, options?: ApprovalOptions): Approval | undefined {
  const { approval, findings } = judgeApproval(loaded, options);
  requireAccepted(findings);
  return approval;
}
