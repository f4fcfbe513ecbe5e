import { engineSettings } from "../../core/backends/docker/engine.js";
import * as review from "../../review/check.js";
import type { Kind } from "../../review/kinds.js";
import { parseLimits } from "../../review/options.js";

/** As the flags of `sandfleet check`. */
export interface CheckOptions {
  /** @default each file's own @example "T0.H1.N2" */
  profile?: string;
  allow?: string[];
  /** A file of exceptions. */
  exceptions?: string;
  /** The oldest Docker Engine that will run the files. @example "28.1" */
  dockerEngine?: string;
  /** An OpenSSH `allowed_signers` file. @default the variable SANDFLEET_APPROVERS */
  approvers?: string;
  /** An environment file: says what a run of it would do with each task's file. */
  under?: string;
  /** @default what each file's content shows */
  kind?: Kind;
  /** Passes over named files of other kinds, as in a folder. @default false */
  skipForeign?: boolean;
}

export async function checkFiles(paths: string[], options: CheckOptions): Promise<review.Report> {
  const { dockerEngine, approvers = process.env.SANDFLEET_APPROVERS, under, kind, skipForeign } = options;
  return review.check(paths, {
    ...(await parseLimits(options)),
    settings: engineSettings(dockerEngine),
    approvers: approvers || undefined,
    under,
    kind,
    skipForeign,
  });
}
