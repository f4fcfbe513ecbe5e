/** From rules to findings. It loads no rule itself, so a caller that needs few pays for few. */
import type { Ceiling } from "../core/ceiling.js";
import { messageOf } from "../core/errors.js";
import { exceptionFor, isExpired } from "../core/exceptions.js";
import { type Exception, type Finding, rejects } from "../core/findings.js";
import { redact } from "../core/secrets.js";
import type { Graph } from "./graph.js";
import { EXCEPTION_EXPIRED, EXCEPTION_UNUSED, IMAGE_NO_SECRETS } from "./review-rules.js";
import type { Rule } from "./rule.js";

export interface Application {
  rules: readonly Rule[];
  /** The rules that an exception may name. */
  catalogue: readonly Rule[];
  now: Date;
}

function findingsOf(rule: Rule, graph: Graph, ceiling: Ceiling, causes: Map<Finding, string>): Finding[] {
  const { id, axis } = rule;
  try {
    return [...rule.check(graph, ceiling)].map(({ verdict, resource, path, message, fix, cause }) => {
      const place = resource.locate?.(path);
      const finding = {
        rule: id,
        axis,
        verdict,
        resource: redact(resource.name),
        file: place?.file,
        line: place?.line,
        path: redact(place?.path ?? path),
        message: redact(message),
        fix: fix ?? rule.fix,
      };
      if (cause !== undefined) causes.set(finding, `${verdict} ${cause}`);
      return finding;
    });
  } catch (error) {
    const message = `the rule could not run: ${redact(messageOf(error))}`;
    const fix = "Check the input's shape; if it is valid, report this as a bug in sandfleet.";
    return [{ rule: id, axis, verdict: "unproven", resource: "stack", path: "", message, fix }];
  }
}

/** Adds what a further reading finds. Where the earlier ones already reject, it has nothing to add. */
function combine(earlier: Finding[], later: Finding[]): Finding[] {
  const place = ({ rule, resource, path, file, line }: Finding): string =>
    JSON.stringify([rule, resource, path, file, line]);
  const seen = new Set(earlier.map(place));
  const rejected = new Set(earlier.filter(rejects).map(place));
  const exact = new Set(earlier.filter(rejects).map((finding) => place(finding) + finding.message));
  const isNew = (finding: Finding): boolean => {
    if (finding.verdict === "exceeds") return !exact.has(place(finding) + finding.message);
    return !(rejects(finding) ? rejected : seen).has(place(finding));
  };
  return [...earlier, ...later.filter(isNew)];
}

function onePerCause(findings: Finding[], causes: Map<Finding, string>): Finding[] {
  const reported = new Set<string>();
  return findings.filter((finding) => {
    const cause = causes.get(finding);
    if (cause === undefined) return true;
    const isFirst = !reported.has(cause);
    reported.add(cause);
    return isFirst;
  });
}

function aboutExceptions(
  exceptions: readonly Exception[],
  findings: Finding[],
  { rules, catalogue, now }: Application,
): Finding[] {
  const used = new Set(findings.map(({ exception }) => exception));
  return exceptions.flatMap((exception): Finding[] => {
    const { rule, resource, owner, expires } = exception;
    const known = catalogue.find(({ id }) => id === rule);
    const about = { axis: known?.axis ?? "host", resource, exception };
    if (isExpired(exception, now)) {
      const [message, fix] = [
        `the exception to ${rule} expired on ${expires}`,
        `Remove it, or have ${owner} renew it.`,
      ];
      return [{ rule: EXCEPTION_EXPIRED.id, ...about, verdict: "exceeds", path: "expires", message, fix }];
    }
    // A live run uses exceptions of its own, and a pack cannot tell whether another pack's rule did.
    const isForLiveRun = rule.startsWith("probe-") || rule === IMAGE_NO_SECRETS.id;
    if (used.has(exception) || isForLiveRun || (known && !rules.includes(known))) return [];
    const message = `the exception to ${rule} is not used${known ? "" : ": there is no such rule"}`;
    return [
      { rule: EXCEPTION_UNUSED.id, ...about, verdict: "advice", path: "rule", message, fix: EXCEPTION_UNUSED.fix },
    ];
  });
}

export function applyRules(graphs: Graph | readonly Graph[], ceiling: Ceiling, application: Application): Finding[] {
  const { rules, now } = application;
  const applicable = rules.filter((rule) => rule.appliesTo(ceiling.profile));
  const causes = new Map<Finding, string>();
  const [first = [], ...others] = [graphs]
    .flat()
    .map((graph) => applicable.flatMap((rule) => findingsOf(rule, graph, ceiling, causes)));
  const findings = others.reduce(combine, first).map((finding): Finding => {
    if (!rejects(finding)) return finding;
    const splitFrom = applicable.find(({ id }) => id === finding.rule)?.splitFrom;
    const exception =
      exceptionFor(ceiling.exceptions, finding, now) ??
      (splitFrom ? exceptionFor(ceiling.exceptions, { ...finding, rule: splitFrom }, now) : undefined);
    return exception ? { ...finding, verdict: "excepted", exception } : finding;
  });
  // An excepted finding is a copy, which has no cause, so it hides no other.
  return [...onePerCause(findings, causes), ...aboutExceptions(ceiling.exceptions, findings, application)];
}
