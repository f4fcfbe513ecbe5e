import type { Finding } from "./findings.js";
import { printableLines } from "./printable.js";

/** A place in a file that a user wrote. Lines count from 1. */
export interface Position {
  file: string;
  line?: number;
}

/** One thing that is wrong, and what to do about it. */
export interface Problem extends Partial<Position> {
  message: string;
  fix: string;
}

export function describeProblem({ file, line, message, fix }: Problem): string {
  const place = file === undefined ? "" : `${file}${line === undefined ? "" : `:${line}`}: `;
  return `${place}${message}\n  fix: ${fix}`;
}

/** A failure that is shown as its message alone, with no stack trace. */
export abstract class SandfleetError extends Error {
  abstract readonly exitStatus: number;
  readonly problems: Problem[];

  constructor(problems: Problem | Problem[]) {
    const all = [problems].flat();
    super(all.map(describeProblem).join("\n"));
    this.name = new.target.name;
    this.problems = all;
  }

  /** Pulumi prints this when a component throws in somebody's own program. */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return printableLines(this.message);
  }
}

/** A file, flag or argument is wrong. */
export class InputError extends SandfleetError {
  readonly exitStatus = 2;
}

/** A daemon, cluster, cloud or tool failed. */
export class InfrastructureError extends SandfleetError {
  readonly exitStatus = 3;
}

/** The sandbox exceeds its profile, or could not be shown to stay within it. */
export class RejectedError extends SandfleetError {
  readonly exitStatus = 1;

  constructor(
    problems: Problem | Problem[],
    readonly findings: Finding[] = [],
  ) {
    super(problems);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What went wrong without its fix, to be told as part of another problem. */
export function causeOf(error: unknown): string {
  if (!(error instanceof SandfleetError)) return messageOf(error);
  const [shown, rest] = [error.problems.slice(0, 3), error.problems.length - 3];
  return [...shown.map(({ message }) => message), ...(rest > 0 ? [`and ${rest} more`] : [])].join("; ");
}
