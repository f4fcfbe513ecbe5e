import { dirname, resolve, sep } from "node:path";
import type { Finding } from "../core/findings.js";
import { printable } from "../core/printable.js";
import { disk } from "../policy-packs/sources/disk.js";
import { gains } from "./changes.js";
import { plainMarkdown } from "./markdown.js";
import { type Result, review } from "./review.js";
import { readSubject, type Subject } from "./subject.js";

export interface Diff {
  old: string;
  new: string;
  /** What the new file permits and the old one does not. */
  wider: string[];
  /** What the old file permits and the new one does not. */
  narrower: string[];
}

interface Side {
  subject: Subject;
  result: Result;
}

/** A level that is unproven may be the weakest. */
const rank = (level: string): number => (level === "unproven" ? 0.5 : Number(level[1]));

/** Positions in lists shift and the old file is often a copy elsewhere, so neither is part of what a finding is known by. */
function describe({ resource, path, message, rule }: Finding, { subject }: Side): string {
  const key = path.replace(/\.\d+(?=\.|$)/g, "");
  const portable = message.replace(` ${resolve(dirname(subject.file))}${sep}`, " ./");
  return `${resource}${key && ` (${key})`}: ${portable} [${rule}]`;
}

function* gainsOf(before: Side, after: Side): Generator<string> {
  const [was, is] = [before, after].map(({ subject }) => subject.loaded?.environment);
  for (const axis of ["tooling", "host", "network"] as const) {
    const isDeclaredWeaker = was && is && is.profile[axis] < was.profile[axis];
    if (isDeclaredWeaker) yield `${axis} level ${is.profile[axis]}, not ${was.profile[axis]}`;
    if (isDeclaredWeaker || axis === "tooling" || (was && is && !(was.backend && is.backend))) continue;
    const [from, to] = [before.result.effective[axis], after.result.effective[axis]];
    if (rank(to) < rank(from)) yield `effective ${axis} level ${to}, not ${from}`;
  }
  if (was && is) yield* gains(was, is);

  // Whatever the internet held is no gain when a list takes its place.
  const isClosing = before.result.effective.network === "N0" && rank(after.result.effective.network) >= 1;
  const left = new Map<string, number>();
  for (const text of before.result.findings.map((finding) => describe(finding, before)))
    left.set(text, (left.get(text) ?? 0) + 1);
  for (const finding of after.result.findings) {
    const text = describe(finding, after);
    const count = left.get(text) ?? 0;
    left.set(text, count - 1);
    const isNote = finding.rule.startsWith("exception-") || (is !== undefined && finding.verdict === "advice");
    if (count <= 0 && !isNote && !(isClosing && finding.axis === "network")) yield text;
  }
}

export function compare(old: Subject, next: Subject): Diff {
  const [before, after] = [old, next].map((subject) => ({ subject, result: review(subject) })) as [Side, Side];
  const [wider, narrower] = [[...new Set(gainsOf(before, after))], [...new Set(gainsOf(after, before))]];
  // An environment's findings are against its own profile, so beside another kind of file only its levels and list compare.
  const listed = ({ subject }: Side, other: Side): string[] =>
    other.subject.loaded || other.result.effective.network === "N0"
      ? []
      : (subject.loaded?.environment.allow ?? []).map((name) => `may reach ${name}`);
  return {
    old: old.file,
    new: next.file,
    wider: [...wider, ...listed(after, before)],
    narrower: [...narrower, ...listed(before, after)],
  };
}

/** What got wider and narrower between two files of any kind that `check` reads. */
export async function diff(oldFile: string, newFile: string): Promise<Diff> {
  return compare(await readSubject(oldFile, disk), await readSubject(newFile, disk));
}

const NO_CHANGE = "Nothing got wider or narrower.";

function parts({ wider, narrower }: Diff): [string, string[]][] {
  const all: [string, string[]][] = [
    ["Wider: only the new file has", wider],
    ["Narrower: only the old file had", narrower],
  ];
  return all.filter(([, lines]) => lines.length > 0);
}

export function diffText(changes: Diff): string {
  const blocks = parts(changes).map(([title, lines]) =>
    [title, ...lines.map((line) => `  - ${printable(line)}`)].join("\n"),
  );
  return blocks.join("\n\n") || NO_CHANGE;
}

export function diffMarkdown(changes: Diff): string {
  const blocks = parts(changes).map(
    ([title, lines]) => `## ${title}\n\n${lines.map((line) => `- ${plainMarkdown(line)}`).join("\n")}`,
  );
  return blocks.join("\n\n") || NO_CHANGE;
}
