import { resolve } from "node:path";
import type { Workspace } from "../core/document.js";
import { InputError, type Problem } from "../core/errors.js";
import { type Finding, rejects } from "../core/findings.js";
import { redact } from "../core/secrets.js";
import { disk, LARGEST_FILE } from "../policy-packs/sources/disk.js";
import { overridesOf } from "./compose-projects.js";
import { headOf, looksOurs, mayBeOurs } from "./folder-files.js";
import { type Kind, kindByName } from "./kinds.js";
import { isRejected, type Limits, type Result, review } from "./review.js";
import { everyRule, ForeignFileError, readSubject, type Subject, UnparsedFileError } from "./subject.js";
import { filesToJudge } from "./task-files.js";
import { isFolder, sizeOf } from "./walk.js";

export interface CheckOptions extends Limits {
  kind?: Kind;
  /** Treat the named files as a folder's: pass over those of other kinds, and accept finding none. */
  skipForeign?: boolean;
  /** An environment file: say what a run of it would do with each task's file. */
  under?: string;
  workspace?: Workspace;
}

export interface Report {
  results: Result[];
  /** Why some files could not be judged. */
  errors: Problem[];
  /** Files in a folder that are of no kind that sandfleet reads. */
  skipped: string[];
}

function textOf(file: string, workspace: Workspace): string | undefined {
  try {
    return workspace.read(file);
  } catch {
    return undefined;
  }
}

/** Whether a file that was found in a folder, and could not be read, is one that should have been judged. */
function isMissed(file: string, error: InputError, text: string | undefined): boolean {
  if (error instanceof ForeignFileError || kindByName(file) === "dockerfile") return false;
  if (text !== undefined) return !(error instanceof UnparsedFileError) || looksOurs(file, text);
  // Data sets and logs are JSON too, and far larger than any stack.
  const head = file.endsWith(".json") && sizeOf(file) > LARGEST_FILE ? headOf(file) : undefined;
  return head === undefined || looksOurs(file, head);
}

const asAdvice = (finding: Finding): Finding => (rejects(finding) ? { ...finding, verdict: "advice" } : finding);

async function judgeFor(options: CheckOptions): Promise<(subject: Subject) => Result> {
  if (options.under !== undefined) return (await import("./under.js")).judgeUnder(options.under, options.approvers);
  // An exception may name any back end's rule.
  const rules = options.exceptions?.length ? await everyRule() : undefined;
  return (subject) => {
    const result = review({ ...subject, rules: rules ?? subject.rules }, options);
    return result.declared === null ? { ...result, findings: result.findings.map(asAdvice) } : result;
  };
}

/** Judges files and folders. A file that cannot be read is reported, and does not stop the others. */
export async function check(paths: readonly string[], options: CheckOptions = {}): Promise<Report> {
  const { workspace = disk, kind, skipForeign = false } = options;
  const report: Report = { results: [], errors: [], skipped: [] };
  const seen = new Set<string>();
  const built = new Set<string>();
  const judge = await judgeFor(options);

  for (const path of paths) {
    const files = isFolder(path) ? filesToJudge(path) : undefined;
    const isFound = files !== undefined || skipForeign;
    // An override is judged together with the file that it changes.
    const overrides = new Set(files?.flatMap(overridesOf));
    const before = report.results.length + report.errors.length;
    let hasKnown = false;
    for (const file of files ?? [path]) {
      hasKnown ||= seen.has(resolve(file));
      if (overrides.has(file) || seen.has(resolve(file)) || (files && built.has(resolve(file)))) continue;
      const text = isFound ? textOf(file, workspace) : undefined;
      try {
        if (text !== undefined && !mayBeOurs(file, text)) throw new ForeignFileError([]);
        const subject = await readSubject(file, workspace, files ? undefined : kind);
        for (const dockerfile of subject.dockerfiles ?? []) built.add(dockerfile);
        report.results.push(judge(subject));
        seen.add(resolve(file));
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        if (isFound && !isMissed(file, error, text)) report.skipped.push(file);
        else
          report.errors.push(
            ...error.problems.map((problem) => ({ file, ...problem, message: redact(problem.message) })),
          );
      }
    }
    if (files && !skipForeign && !hasKnown && report.results.length + report.errors.length === before) {
      report.errors.push({
        file: path,
        message: "the folder has no file that sandfleet can judge",
        fix: "Check the path.",
      });
    }
  }
  return report;
}

export function exitStatusOf({ results, errors }: Report): number {
  return errors.length > 0 ? 2 : Number(results.some(isRejected));
}
