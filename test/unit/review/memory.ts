import { expect } from "vitest";
import type { Workspace } from "../../../core/document.js";
import { parseProfile } from "../../../core/profile.js";
import { RULES } from "../../../policy-packs/rules/index.js";
import { type Limits, type Result, review } from "../../../review/review.js";
import { readSubject } from "../../../review/subject.js";

export type Files = Record<string, string | object>;

/** Files below /project that are on no disk. Objects are written as JSON, which YAML reads too. */
export function inMemory(files: Files, variables: Record<string, string> = {}): Workspace {
  return {
    variables,
    read(path) {
      const content = files[path.replace("/project/", "")];
      return typeof content === "object" ? JSON.stringify(content, null, 1) : content;
    },
  };
}

/** Reviews the first of the files. Where that loads only some rules, the others must have nothing to add. */
export async function reviewOf(files: Files, profile?: string, limits: Limits = {}, variables = {}): Promise<Result> {
  const subject = await readSubject(`/project/${Object.keys(files)[0]}`, inMemory(files, variables));
  const given = { ...limits, profile: profile === undefined ? undefined : parseProfile(profile) };
  const result = review(subject, given);
  if (subject.rules !== RULES) expect(review({ ...subject, rules: RULES }, given)).toEqual(result);
  return result;
}

/** What is not advice, each as `verdict rule path`. */
export function objections({ findings }: Result): string[] {
  return findings
    .filter(({ verdict }) => verdict !== "advice")
    .map(({ verdict, rule, path }) => `${verdict} ${rule} ${path}`.trim());
}

export const levels = ({ effective }: Result): string => `${effective.host} ${effective.network}`;

export function environment(profile: string, rest: object = {}, service: object = {}): object {
  return { version: 1, name: "example", profile, services: { default: { image: "example:1", ...service } }, ...rest };
}
