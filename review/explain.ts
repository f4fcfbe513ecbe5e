import { type Boundary, boundaryOf } from "../core/boundary.js";
import type { Workspace } from "../core/document.js";
import type { Environment } from "../core/environment/environment.js";
import { InputError } from "../core/errors.js";
import { isExpired } from "../core/exceptions.js";
import { type Finding, rejects, summarizeFinding } from "../core/findings.js";
import { printable } from "../core/printable.js";
import type { Effective } from "../policy-packs/levels.js";
import { disk } from "../policy-packs/sources/disk.js";
import { plainMarkdown } from "./markdown.js";
import { describeException, placeOf } from "./report-text.js";
import { review } from "./review.js";
import { readSubject, type Subject } from "./subject.js";

/** The declared boundary, and what the rules find against it: a page that showed only the first could mislead. */
export interface Explanation extends Boundary {
  effective: Effective;
  findings: Finding[];
}

export function explainSubject(subject: Subject): { boundary: Explanation; environment: Environment } {
  const { file } = subject;
  if (!subject.loaded) {
    const fix = "Judge it with `sandfleet check`, or turn it into one with `sandfleet init --from`.";
    throw new InputError({ file, message: `this is not an environment file (its kind is ${subject.kind})`, fix });
  }
  const { effective, findings } = review(subject);
  const { environment } = subject.loaded;
  return { boundary: { ...boundaryOf(environment), effective, findings }, environment };
}

export async function explain(file: string, workspace: Workspace = disk): Promise<Explanation> {
  return explainSubject(await readSubject(file, workspace)).boundary;
}

function sections(page: Explanation): [title: string, lines: string[]][] {
  const exceptions = page.exceptions.map((exception) => {
    const opens = page.findings.filter((finding) => finding.exception === exception);
    const state = isExpired(exception, new Date()) ? ["EXPIRED"] : opens.map(({ message }) => message);
    return [`${exception.rule} on ${exception.resource}: ${describeException(exception)}`, ...state].join("; ");
  });
  const located = (finding: Finding): string => `${placeOf(finding)}: ${summarizeFinding(finding)}`;
  const all: [string, string[]][] = [
    ["REJECTED: the boundary below does not hold", page.findings.filter(rejects).map(located)],
    ["Isolation", page.isolation],
    ["May reach", page.mayReach],
    ["May not reach", page.mayNot],
    ["Identity", page.identity],
    ["What leaves", page.leaves],
    ["Exceptions", exceptions.length > 0 ? exceptions : ["None."]],
    ["Tripwires", page.tripwires],
    ["Limits that remain", page.limits],
    ["Advice", page.findings.filter(({ verdict, exception }) => verdict === "advice" && !exception).map(located)],
    ["Cost", page.costs],
  ];
  return all.filter(([, lines]) => lines.length > 0);
}

const levels = ({ effective }: Explanation): string =>
  `Effective: host ${effective.host}, network ${effective.network}.`;

export function explanationText(page: Explanation): string {
  const body = sections(page).flatMap(([title, lines]) => ["", title, ...lines.map((line) => `  - ${line}`)]);
  return [`${page.name}: ${page.profile}`, levels(page), ...body].map(printable).join("\n");
}

export function explanationMarkdown(page: Explanation): string {
  const body = sections(page).flatMap(([title, lines]) => [
    `## ${title}`,
    lines.map((line) => `- ${plainMarkdown(line)}`).join("\n"),
  ]);
  return [`# ${plainMarkdown(page.name)}: ${page.profile}`, levels(page), ...body].join("\n\n");
}
