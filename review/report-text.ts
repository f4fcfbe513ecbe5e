import { type Exception, type Finding, rejects, summarizeFinding } from "../core/findings.js";
import { printable } from "../core/printable.js";
import { counted } from "../core/quantities.js";
import type { Change } from "../core/task-changes.js";
import type { Report } from "./check.js";
import { isRejected, type Result } from "./review.js";

/** Advice that this many files share is given once, at the end. A report of this many files ends with a tally. */
const MANY_FILES = 3;

export function describeException({ owner, expires, reason }: Exception): string {
  return `${reason} (${owner}, until ${expires})`;
}

export function placeOf({ file, line }: Pick<Finding, "file" | "line">): string {
  return line === undefined ? `${file}` : `${file}:${line}`;
}

function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): Map<string, [Item, ...Item[]]> {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

const isAdvice = ({ verdict }: Finding): boolean => verdict === "advice";

/** Advice on one key of one rule is the same advice, unless it is about an exception. */
function topicOf({ rule, path, exception }: Finding): string {
  return JSON.stringify([rule, path.split(".")[0], exception]);
}

/** For each topic, one finding from every file that has it. */
function byTopic(
  results: readonly Result[],
  isCounted: (finding: Finding) => boolean,
  keyOf = topicOf,
): [string, [Finding, ...Finding[]]][] {
  const firsts = results.flatMap(({ findings }) =>
    [...groupBy(findings.filter(isCounted), keyOf).values()].map(([first]) => first),
  );
  return [...groupBy(firsts, keyOf)].sort(([, one], [, other]) => other.length - one.length);
}

function findingLines(finding: Finding): string[] {
  const { verdict, exception, fix } = finding;
  const next = verdict === "excepted" && exception ? `exception: ${describeException(exception)}` : `fix: ${fix}`;
  return [`  ${placeOf(finding)}: ${summarizeFinding(finding)}`, `    ${next}`];
}

/** Advice is the same for most services, so each topic is one line. */
function adviceLines(advice: readonly Finding[]): string[] {
  return [...groupBy(advice, topicOf).values()].map(
    ([first, ...more]) =>
      `  ${placeOf(first)}: ${summarizeFinding(first)}${more.length > 0 ? ` (and ${more.length} more)` : ""}`,
  );
}

function changeLines(changes: readonly Change[]): string[] {
  return [...groupBy(changes, ({ message }) => message)].map(([message, same]) => {
    const services = same.flatMap(({ service }) => service ?? []).join(", ");
    return `  change: ${services && `${services}: `}${message}`;
  });
}

function headline(result: Result): string {
  const { file, kind, declared, effective, findings, changes } = result;
  if (changes) return `${file} (${kind}): ${isRejected(result) ? "REFUSED" : "admitted"} at ${declared}`;
  const how = findings.some(({ verdict }) => verdict === "exceeds") ? "exceeds" : "is not proven to be within";
  const verdict = isRejected(result) ? `REJECTED, ${how} ${declared}; ` : `within ${declared}; `;
  const levels = `effective host ${effective.host}, network ${effective.network}`;
  return `${file} (${kind}): ${declared === null ? "" : verdict}${levels}`;
}

function resultLines(result: Result, isVerbose: boolean, sharedTopics: ReadonlySet<string>): string[] {
  const { findings, changes = [] } = result;
  const inFull = findings.filter((finding) => isVerbose || !isAdvice(finding));
  const inBrief = findings.filter((finding) => !isVerbose && isAdvice(finding) && !sharedTopics.has(topicOf(finding)));
  return [
    headline(result),
    ...inFull.flatMap(findingLines),
    ...adviceLines(inBrief),
    ...changeLines(isRejected(result) ? [] : changes),
  ];
}

function section(title: string, lines: string[]): string[] {
  return lines.length > 0 ? [title, ...lines, ""] : [];
}

function tallyLines(results: readonly Result[]): string[] {
  const rules = byTopic(results, rejects, ({ rule }) => rule);
  const asWritten = results.filter(({ changes }) => changes === undefined);
  const levels = groupBy(asWritten, ({ effective }) => `host ${effective.host}, network ${effective.network}`);
  const line = ([what, files]: [string, unknown[]]): string => `  ${counted(files.length, "file")}: ${what}`;
  return [
    ...section("Effective levels", [...levels].sort().map(line)),
    ...section("Rejections, by rule", rules.map(line)),
  ];
}

function totalLine({ results, errors, skipped }: Report): string {
  const unjudged = results.filter(({ declared }) => declared === null).length;
  const rejected = results.filter(isRejected).length;
  const accepted = results.length - unjudged - rejected;
  const unread = new Set(errors.map(({ file }) => file)).size;
  const isUnderEnvironment = results.some(({ changes }) => changes);
  const verdicts = isUnderEnvironment
    ? `${accepted} admitted, ${rejected} refused`
    : `${accepted} accepted, ${rejected} rejected`;
  const totals = [
    unjudged < results.length && verdicts,
    unjudged > 0 && `${unjudged} with no profile to be held to (give --profile)`,
    unread > 0 && `${unread} more could not be read`,
    skipped.length > 0 && `${skipped.length} more of other kinds skipped`,
  ];
  return `${counted(results.length, "file")}: ${totals.filter(Boolean).join("; ")}.`;
}

export function reportText(report: Report, isVerbose = false): string {
  const { results, skipped } = report;
  if (results.length === 0) return "";
  const shared = isVerbose ? [] : byTopic(results, isAdvice).filter(([, files]) => files.length >= MANY_FILES);
  const sharedTopics = new Set(shared.map(([topic]) => topic));
  const sharedLines = shared.flatMap(([, [first, ...others]]) => [
    `  ${counted(others.length + 1, "file")}, such as ${placeOf(first)}: ${summarizeFinding(first)}`,
    `    fix: ${first.fix}`,
  ]);
  return [
    ...results.flatMap((result) => [...resultLines(result, isVerbose, sharedTopics), ""]),
    ...(isVerbose ? skipped.map((file) => `skipped ${file}`) : []),
    ...section("Advice that several files share (--verbose gives each place)", sharedLines),
    ...(results.length >= MANY_FILES ? tallyLines(results) : []),
    totalLine(report),
  ]
    .map(printable)
    .join("\n");
}
