/** One file against a ceiling. */
import type { BackendSettings } from "../core/backends/index.js";
import { type Ceiling, ceilingOf } from "../core/ceiling.js";
import { domainsCover } from "../core/domains.js";
import type { Approval, LoadedEnvironment } from "../core/environment/environment.js";
import { type Exception, type Finding, rejects } from "../core/findings.js";
import { formatProfile, type Profile } from "../core/profile.js";
import type { Change } from "../core/task-changes.js";
import { applyRules } from "../policy-packs/apply-rules.js";
import { bestHostLevel, type Effective, levelsBy } from "../policy-packs/levels.js";
import { EXCEPTION_LONG, SOMETHING_TO_JUDGE, WITHIN_CEILING } from "../policy-packs/review-rules.js";
import type { Kind } from "./kinds.js";
import type { Subject } from "./subject.js";

/** What the reviewer allows. */
export interface Limits {
  profile?: Profile;
  allow?: readonly string[];
  exceptions?: readonly Exception[];
  /** What the reviewer states about where a file will run. An environment file states its own. */
  settings?: BackendSettings;
  /** An OpenSSH `allowed_signers` file, one of whose keys must have approved a risky environment. */
  approvers?: string;
}

export interface Result {
  file: string;
  kind: Kind;
  /** The profile that was given, or else the file's own. */
  declared: string | null;
  effective: Effective;
  findings: Finding[];
  /** The approval that an environment needed and has. */
  approval?: Approval;
  /** Under an environment: what would differ from the file as it is written. */
  changes?: Change[];
}

const AXES = ["tooling", "host", "network"] as const;

function judge({ graphs, rules }: Subject, ceiling: Ceiling): Finding[] {
  return applyRules(graphs, ceiling, { rules, catalogue: rules, now: new Date() });
}

function* beyondLimits({ environment, locate }: LoadedEnvironment, { profile, allow }: Limits): Generator<Finding> {
  const common = {
    rule: WITHIN_CEILING.id,
    verdict: "exceeds",
    resource: environment.name,
    fix: WITHIN_CEILING.fix,
  } as const;
  for (const axis of AXES) {
    if (!profile || environment.profile[axis] >= profile[axis]) continue;
    const message = `declares ${environment.profile[axis]}, and ${profile[axis]} is required`;
    yield { ...common, axis: axis === "network" ? axis : "host", path: "profile", ...locate(["profile"]), message };
  }
  const names = [
    ...environment.allow.map((name) => ["allow", name] as const),
    ...environment.mirrors.map(({ name }) => ["mirrors", name] as const),
  ];
  for (const [path, name] of names.filter(([, listed]) => allow && !domainsCover(allow, listed))) {
    yield { ...common, axis: "network", path, ...locate([path]), message: `allows ${name}, which --allow does not` };
  }
}

/** An environment file is held to its own profile too, since `up` will hold it to that. */
function environmentFindings(subject: Subject, loaded: LoadedEnvironment, limits: Limits): Finding[] {
  const { environment, locate } = loaded;
  const exceptions = [...environment.exceptions, ...(limits.exceptions ?? [])];
  const own = judge(subject, ceilingOf({ ...environment, exceptions })).map((finding) => {
    const index =
      finding.exception && finding.file === undefined ? environment.exceptions.indexOf(finding.exception) : -1;
    return index < 0 ? finding : { ...finding, ...locate(["exceptions", index]) };
  });
  return [...beyondLimits(loaded, limits), ...own];
}

/** An exception that nobody will look at again for years is hardly a dated one. */
function longExceptions({ loaded }: Subject, limits: Limits): Finding[] {
  const inAYear = new Date();
  inAYear.setUTCFullYear(inAYear.getUTCFullYear() + 1);
  const own = loaded?.environment.exceptions ?? [];
  return [...own, ...(limits.exceptions ?? [])].flatMap((exception, index): Finding[] => {
    if (exception.expires <= inAYear.toISOString().slice(0, 10)) return [];
    const { id: rule, axis, fix } = EXCEPTION_LONG;
    const place = index < own.length ? loaded?.locate(["exceptions", index, "expires"]) : undefined;
    const message = `the exception to ${exception.rule} runs for more than a year, until ${exception.expires}`;
    return [{ rule, axis, verdict: "advice", resource: exception.resource, path: "expires", ...place, message, fix }];
  });
}

/** What stands between the input and the strictest profile that its back end can give. */
export function strictestCeiling({ rules, graphs }: Subject): Ceiling {
  return ceilingOf({ profile: { tooling: "T0", host: bestHostLevel(rules, graphs) ?? "H1", network: "N2" } });
}

function findingsOf(subject: Subject, limits: Limits): Finding[] {
  if (subject.loaded) return environmentFindings(subject, subject.loaded, limits);
  const { profile, allow, exceptions, settings = {} } = limits;
  const findings = judge(
    subject,
    profile ? ceilingOf({ profile, allow, exceptions, settings }) : { ...strictestCeiling(subject), settings },
  );
  const isEmpty = subject.graphs.every(({ resources }) =>
    resources.every(({ isComponent, type }) => isComponent || type.startsWith("pulumi:")),
  );
  if (!isEmpty) return findings;
  const { id: rule, axis, fix } = SOMETHING_TO_JUDGE;
  return [
    ...findings,
    { rule, axis, verdict: "unproven", resource: "stack", path: "", message: "has no resources", fix },
  ];
}

export function effectiveOf({ graphs, rules, loaded }: Subject, settings: BackendSettings = {}): Effective {
  if (loaded?.environment.profile.host === "H0") return { host: "H0", network: "N0" };
  return levelsBy(rules, graphs, loaded ? ceilingOf(loaded.environment) : { mirrors: [], settings });
}

const SEVERITY = ["exceeds", "unproven", "excepted", "advice"];

export function bySeverity(one: Finding, other: Finding): number {
  return SEVERITY.indexOf(one.verdict) - SEVERITY.indexOf(other.verdict) || (one.line ?? 0) - (other.line ?? 0);
}

/** With no profile given or declared, the findings say what stands in the way of the strictest one. */
export function review(subject: Subject, limits: Limits = {}): Result {
  const { file, kind, loaded } = subject;
  const profile = limits.profile ?? loaded?.environment.profile;
  const signed = limits.approvers === undefined ? undefined : subject.judgeApproval?.(limits.approvers);
  const judged = [...findingsOf(subject, limits), ...longExceptions(subject, limits), ...(signed?.findings ?? [])];
  const findings = (subject.reword?.(judged) ?? judged)
    .map((finding) => (finding.file === undefined ? { ...finding, file } : finding))
    .sort(bySeverity);
  return {
    file,
    kind,
    declared: profile ? formatProfile(profile) : null,
    effective: effectiveOf(subject, limits.settings),
    findings,
    approval: signed?.approval,
  };
}

export function isRejected({ declared, findings }: Result): boolean {
  return declared !== null && findings.some(rejects);
}
