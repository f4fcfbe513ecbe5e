import { type Exception, type Finding, rejects, summarizeFinding } from "../core/findings.js";
import { printable } from "../core/printable.js";
import { counted } from "../core/quantities.js";
import type { Report } from "./check.js";
import { isRejected, type Result } from "./review.js";

export function describeException({ owner, expires, reason }: Exception): string {
  return `${reason} (${owner}, until ${expires})`;
}

export function placeOf({ file, line }: Pick<Finding, "file" | "line">): string {
  return line === undefined ? `${file}` : `${file}:${line}`;
}

function findingLines(finding: Finding): string[] {
  const { verdict, exception, fix } = finding;
  const next = verdict === "excepted" && exception ? `exception: ${describeException(exception)}` : `fix: ${fix}`;
  return [`  ${placeOf(finding)}: ${summarizeFinding(finding)}`, `    ${next}`];
}

/** Advice is the same for most services, so each rule's is one line unless all of it is asked for. */
function adviceLines(advice: readonly Finding[]): string[] {
  const groups = new Map<string, { first: Finding; more: number }>();
  for (const finding of advice) {
    const key = finding.exception ? `${groups.size}` : `${finding.rule} ${finding.path.split(".")[0]}`;
    const group = groups.get(key);
    if (group) group.more++;
    else groups.set(key, { first: finding, more: 0 });
  }
  return [...groups.values()].map(
    ({ first, more }) => `  ${placeOf(first)}: ${summarizeFinding(first)}${more > 0 ? ` (and ${more} more)` : ""}`,
  );
}

function resultLines(result: Result, isVerbose: boolean): string[] {
  const { file, kind, declared, effective, findings } = result;
  const objections = findings.filter(rejects);
  const how = objections.some(({ verdict }) => verdict === "exceeds") ? "exceeds" : "is not proven to be within";
  const verdict =
    declared === null ? "" : objections.length > 0 ? `REJECTED, ${how} ${declared}; ` : `within ${declared}; `;
  const inFull = findings.filter((finding) => isVerbose || finding.verdict !== "advice");
  return [
    `${file} (${kind}): ${verdict}effective host ${effective.host}, network ${effective.network}`,
    ...inFull.flatMap(findingLines),
    ...(isVerbose ? [] : adviceLines(findings.filter((finding) => finding.verdict === "advice"))),
  ];
}

export function reportText({ results, errors, skipped }: Report, isVerbose = false): string {
  if (results.length === 0) return "";
  const unjudged = results.filter(({ declared }) => declared === null).length;
  const rejected = results.filter(isRejected).length;
  const unread = new Set(errors.map(({ file }) => file)).size;
  const totals = [
    unjudged < results.length && `${results.length - unjudged - rejected} accepted, ${rejected} rejected`,
    unjudged > 0 && `${unjudged} with no profile to be held to (give --profile)`,
    unread > 0 && `${unread} more could not be read`,
    skipped.length > 0 && `${skipped.length} more of other kinds skipped`,
  ];
  return [
    ...results.flatMap((result) => [...resultLines(result, isVerbose), ""]),
    ...(isVerbose ? skipped.map((file) => `skipped ${file}`) : []),
    `${counted(results.length, "file")}: ${totals.filter(Boolean).join("; ")}.`,
  ]
    .map(printable)
    .join("\n");
}
