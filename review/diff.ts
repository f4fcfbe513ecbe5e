import { dirname, resolve, sep } from "node:path";
import type { Environment } from "../core/environment/environment.js";
import { gains } from "../core/environment/gains.js";
import { InputError } from "../core/errors.js";
import type { Finding } from "../core/findings.js";
import { printable } from "../core/printable.js";
import { EXCEPTION_EXPIRED, EXCEPTION_LONG, EXCEPTION_UNUSED } from "../policy-packs/review-rules.js";
import { disk } from "../policy-packs/sources/disk.js";
import { plainMarkdown } from "./markdown.js";
import { type Result, review } from "./review.js";
import { environmentOfRun } from "./run-folder.js";
import { readSubject, type Subject } from "./subject.js";
import { isFolder } from "./walk.js";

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

const ABOUT_EXCEPTIONS = [EXCEPTION_EXPIRED.id, EXCEPTION_LONG.id, EXCEPTION_UNUSED.id];

/** A level that is unproven may be the weakest. */
const rank = (level: string): number => (level === "unproven" ? 0.5 : Number(level[1]));

/** Positions in lists shift and the old file is often a copy elsewhere, so neither is part of what a finding is known by. */
function describe({ resource, path, message, rule }: Finding, { subject }: Side): string {
  const key = path.replace(/\.\d+(?=\.|$)/g, "");
  const portable = message.replace(` ${resolve(dirname(subject.file))}${sep}`, " ./");
  return `${resource}${key && ` (${key})`}: ${portable} [${rule}]`;
}

const environmentOf = ({ subject }: Side): Environment | undefined => subject.loaded?.environment;

const AXES = ["tooling", "host", "network"] as const;

function weakerDeclaredLevel(before: Environment, after: Environment, axis: (typeof AXES)[number]): string | undefined {
  const isWeaker = after.profile[axis] < before.profile[axis];
  return isWeaker ? `${axis} level ${after.profile[axis]}, not ${before.profile[axis]}` : undefined;
}

/** A weaker declared level, or else a weaker effective one. */
function* weakerLevels(before: Side, after: Side): Generator<string> {
  const oldEnvironment = environmentOf(before);
  const newEnvironment = environmentOf(after);
  // An environment that builds no sandbox has only the levels that it declares.
  const areBothEnvironments = oldEnvironment !== undefined && newEnvironment !== undefined;
  const hasEffectiveLevels = !areBothEnvironments || Boolean(oldEnvironment.backend && newEnvironment.backend);

  for (const axis of AXES) {
    const declared = areBothEnvironments && weakerDeclaredLevel(oldEnvironment, newEnvironment, axis);
    if (declared) {
      yield declared;
    } else if (axis !== "tooling" && hasEffectiveLevels) {
      const oldLevel = before.result.effective[axis];
      const newLevel = after.result.effective[axis];
      if (rank(newLevel) < rank(oldLevel)) yield `effective ${axis} level ${newLevel}, not ${oldLevel}`;
    }
  }
}

/** The findings that `after` has more often than `before`. */
function* newFindings(before: Side, after: Side): Generator<string> {
  const unmatched = new Map<string, number>();
  for (const finding of before.result.findings) {
    const text = describe(finding, before);
    unmatched.set(text, (unmatched.get(text) ?? 0) + 1);
  }
  // Whatever the internet held is no gain when a list takes its place.
  const closesInternet = before.result.effective.network === "N0" && rank(after.result.effective.network) >= rank("N1");

  for (const finding of after.result.findings) {
    const text = describe(finding, after);
    const matchesLeft = unmatched.get(text) ?? 0;
    unmatched.set(text, matchesLeft - 1);
    if (matchesLeft > 0 || ABOUT_EXCEPTIONS.includes(finding.rule)) continue;
    if (finding.verdict === "advice" && environmentOf(after)) continue;
    if (finding.axis === "network" && closesInternet) continue;
    yield text;
  }
}

function* gainsOf(before: Side, after: Side): Generator<string> {
  yield* weakerLevels(before, after);
  const oldEnvironment = environmentOf(before);
  const newEnvironment = environmentOf(after);
  if (oldEnvironment && newEnvironment) yield* gains(oldEnvironment, newEnvironment);
  yield* newFindings(before, after);

  // An environment's findings are against its own profile, so beside another kind of file only its levels and list compare.
  if (newEnvironment && !oldEnvironment && before.result.effective.network !== "N0") {
    for (const name of newEnvironment.allow) yield `may reach ${name}`;
  }
}

export function compare(old: Subject, next: Subject): Diff {
  const before: Side = { subject: old, result: review(old) };
  const after: Side = { subject: next, result: review(next) };
  return {
    old: old.file,
    new: next.file,
    wider: [...new Set(gainsOf(before, after))],
    narrower: [...new Set(gainsOf(after, before))],
  };
}

/** A run's plan was accepted under its own environment, so the environments are all that two runs have to compare. */
async function declaredBy(path: string): Promise<Environment> {
  const environment = isFolder(path)
    ? environmentOfRun(path, disk)
    : (await readSubject(path, disk)).loaded?.environment;
  if (environment) return environment;
  const fix = "Compare a run's folder with another, or with an environment file.";
  throw new InputError({ file: path, message: "this declares no profile", fix });
}

function declaredGains(before: Environment, after: Environment): string[] {
  const levels = AXES.flatMap((axis) => weakerDeclaredLevel(before, after, axis) ?? []);
  return [...new Set([...levels, ...gains(before, after)])];
}

/** What got wider and narrower between two files of any kind that `check` reads, or two runs' folders. */
export async function diff(oldPath: string, newPath: string): Promise<Diff> {
  if (!isFolder(oldPath) && !isFolder(newPath))
    return compare(await readSubject(oldPath, disk), await readSubject(newPath, disk));
  const before = await declaredBy(oldPath);
  const after = await declaredBy(newPath);
  return { old: oldPath, new: newPath, wider: declaredGains(before, after), narrower: declaredGains(after, before) };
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
