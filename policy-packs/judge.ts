import type { Ceiling } from "../core/ceiling.js";
import { messageOf } from "../core/errors.js";
import { exceptionFor, isExpired } from "../core/exceptions.js";
import { type Finding, rejects } from "../core/findings.js";
import { redact } from "../core/secrets.js";
import type { Graph } from "./graph.js";
import type { Rule } from "./rule.js";
import { RULES } from "./rules/index.js";

export interface JudgeOptions {
  /** @default every rule */
  rules?: readonly Rule[];
  /** Decides which exceptions have expired. */
  now?: Date;
}

function findingsOf(rule: Rule, graph: Graph, ceiling: Ceiling): Finding[] {
  const { id, axis } = rule;
  try {
    return [...rule.check(graph, ceiling)].map(({ verdict, resource, path, message, fix }) => ({
      rule: id,
      axis,
      verdict,
      resource: resource.name,
      path,
      ...resource.locate?.(path),
      message: redact(message),
      fix: fix ?? rule.fix,
    }));
  } catch (error) {
    const message = `the rule could not run: ${redact(messageOf(error))}`;
    const fix = "Check the input's shape; if it is valid, report this as a bug in sandfleet.";
    return [{ rule: id, axis, verdict: "unproven", resource: "stack", path: "", message, fix }];
  }
}

/** Judges a graph against a ceiling. A finding that an exception in force covers becomes `excepted`. */
export function judge(
  graph: Graph,
  ceiling: Ceiling,
  { rules = RULES, now = new Date() }: JudgeOptions = {},
): Finding[] {
  const findings = rules
    .filter((rule) => rule.appliesTo(ceiling.profile))
    .flatMap((rule) => findingsOf(rule, graph, ceiling))
    .map((finding): Finding => {
      const exception = rejects(finding) ? exceptionFor(ceiling.exceptions, finding, now) : undefined;
      return exception ? { ...finding, verdict: "excepted", exception } : finding;
    });

  const expired = ceiling.exceptions
    .filter((exception) => isExpired(exception, now))
    .map(
      (exception): Finding => ({
        rule: "exception-expired",
        axis: RULES.find(({ id }) => id === exception.rule)?.axis ?? "host",
        verdict: "exceeds",
        resource: exception.resource,
        path: "expires",
        message: `the exception to ${exception.rule} expired on ${exception.expires}`,
        fix: `Remove it, or have ${exception.owner} renew it.`,
        exception,
      }),
    );
  return [...findings, ...expired];
}
