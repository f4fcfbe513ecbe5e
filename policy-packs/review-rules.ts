/** Findings that come from no rule over a stack. No exception covers those about a review itself. */
import type { Rule } from "./rule.js";

export type RuleText = Pick<Rule, "id" | "axis" | "requirement" | "fix">;

export const EXCEPTION_EXPIRED: RuleText = {
  id: "exception-expired",
  axis: "host",
  requirement: "Every exception is within its date. One that has expired rejects, even if nothing needs it.",
  fix: "Remove the exception, or have its owner renew it.",
};

export const EXCEPTION_UNUSED: RuleText = {
  id: "exception-unused",
  axis: "host",
  requirement: "Every exception covers a finding; otherwise it would let a later change through unseen.",
  fix: "Remove the exception, or correct its rule and resource.",
};

export const EXCEPTION_LONG: RuleText = {
  id: "exception-long",
  axis: "host",
  requirement: "An exception runs for a year at most, so that somebody looks at it again. A longer one is advice.",
  fix: "Give it an earlier date, and renew it then if it is still needed.",
};

export const APPROVED: RuleText = {
  id: "environment-approved",
  axis: "host",
  requirement:
    "Where approvers are set, an environment that has an exception or is N0 has a current approval, and is no wider than that.",
  fix: "Have an approver run `sandfleet approve ENV --key KEY`, and keep ENV.approval beside the file.",
};

export const WITHIN_CEILING: RuleText = {
  id: "profile-within-ceiling",
  axis: "host",
  requirement:
    "An environment file declares no weaker level, and no other domain, than `--profile` and `--allow` give.",
  fix: "Declare the stricter level, or remove the domain.",
};

export const SOMETHING_TO_JUDGE: RuleText = {
  id: "something-to-judge",
  axis: "host",
  requirement: "A stack has at least one resource. An empty one usually comes from a command that failed.",
  fix: "Check the stack's name, and write the preview or export again.",
};

export const TASK_BUILDABLE: RuleText = {
  id: "task-buildable",
  axis: "host",
  requirement: "Under `--under`, a task's file has only what the environment's back end can build for each sample.",
  fix: "Change the key as the finding says.",
};

/** Only a run can apply this one, so `check` cannot tell whether an exception to it is used. */
export const IMAGE_NO_SECRETS: RuleText = {
  id: "image-no-secrets",
  axis: "secrets",
  requirement:
    "On Docker, no layer of an image holds a credential, nor does its history or configuration. In a package's test data, or a task's own image, one is advice.",
  fix: "Revoke it, and build the image without it: deleting a file in a later step leaves it in its layer.",
};

export const REVIEW_RULES: readonly RuleText[] = [
  EXCEPTION_EXPIRED,
  EXCEPTION_UNUSED,
  EXCEPTION_LONG,
  APPROVED,
  WITHIN_CEILING,
  SOMETHING_TO_JUDGE,
  TASK_BUILDABLE,
  IMAGE_NO_SECRETS,
];
