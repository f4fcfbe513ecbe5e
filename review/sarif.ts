/** A report as SARIF 2.1.0. */

import { createHash } from "node:crypto";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import type * as Sarif from "sarif";
import type { Position } from "../core/errors.js";
import type { Finding, Verdict } from "../core/findings.js";
import { printable } from "../core/printable.js";
import { exitStatusOf, type Report } from "./check.js";
import { describeException } from "./report-text.js";
import { ruleEntries } from "./rule-reference.js";

const LEVELS: Record<Verdict, Sarif.Result.level> = {
  exceeds: "error",
  unproven: "error",
  excepted: "note",
  advice: "note",
};

/** In SARIF's plain text, brackets make a link and braces a placeholder (sections 3.11.5 and 3.11.6). */
function message(text: string): Sarif.MultiformatMessageString {
  return {
    text: printable(text)
      .replace(/[\\[\]]/g, "\\$&")
      .replace(/[{}]/g, "$&$&"),
  };
}

/** Code scanning wants paths from the repository's root, which is where it runs the command. */
function uriOf(file: string): string {
  const path = relative(".", resolve(file));
  const steps = path.split(sep);
  return steps[0] === ".." || isAbsolute(path) ? pathToFileURL(file).href : steps.map(encodeURIComponent).join("/");
}

function locations({ file, line = 1 }: Partial<Position>): Sarif.Location[] {
  if (file === undefined) return [];
  return [{ physicalLocation: { artifactLocation: { uri: uriOf(file) }, region: { startLine: line } } }];
}

function resultOf(finding: Finding, ruleIndex: number): Sarif.Result {
  const { rule, verdict, axis, resource, path, exception } = finding;
  const next =
    verdict === "excepted" && exception ? `Exception: ${describeException(exception)}` : `Fix: ${finding.fix}`;
  const identity = JSON.stringify([rule, uriOf(finding.file ?? "."), resource, path, finding.message]);
  return {
    ruleId: rule,
    ruleIndex,
    level: LEVELS[verdict],
    message: message(`${verdict}: ${resource}${path && ` (${path})`}: ${finding.message}. ${next}`),
    locations: locations(finding),
    partialFingerprints: { "sandfleetFinding/v1": createHash("sha256").update(identity).digest("hex") },
    ...(verdict === "excepted" &&
      exception && {
        suppressions: [
          { kind: "external", status: "accepted", justification: printable(describeException(exception)) },
        ],
      }),
    properties: { verdict, axis },
  };
}

export function sarifOf(report: Report, version: string | undefined): Sarif.Log {
  const entries = ruleEntries();
  const rules = entries.map(
    ({ id, axis, requirement, fix }): Sarif.ReportingDescriptor => ({
      id,
      shortDescription: message(requirement),
      fullDescription: message(requirement),
      help: message(fix),
      properties: { tags: ["security", axis] },
    }),
  );
  const indexes = new Map(entries.map(({ id }, index) => [id, index]));
  const invocation: Sarif.Invocation = {
    executionSuccessful: report.errors.length === 0,
    exitCode: exitStatusOf(report),
    toolExecutionNotifications: report.errors.map((problem) => ({
      level: "error",
      message: message(`${problem.message}. Fix: ${problem.fix}`),
      locations: locations(problem),
    })),
  };
  const run: Sarif.Run = {
    tool: { driver: { name: "sandfleet", version, rules } },
    invocations: [invocation],
    results: report.results.flatMap(({ findings }) =>
      findings.map((finding) => resultOf(finding, indexes.get(finding.rule) ?? -1)),
    ),
    properties: {
      files: report.results.map(({ file, kind, declared, effective }) => ({
        uri: uriOf(file),
        kind,
        declared,
        effective,
      })),
    },
  };
  const $schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
  return { $schema, version: "2.1.0", runs: [run] };
}
