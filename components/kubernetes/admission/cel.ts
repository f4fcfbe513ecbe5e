/** Pieces of the admission policies. The rules know their text from policy-packs/reviewed. */
import type { types } from "@pulumi/kubernetes";
import { INSTANCE_LABEL } from "../names.js";

export type PolicySpec = types.input.admissionregistration.v1.ValidatingAdmissionPolicySpec;
type ResourceRule = types.input.admissionregistration.v1.NamedRuleWithOperations;

export const INSTANCE = `'${INSTANCE_LABEL}'`;

export const list = (words: string): string => JSON.stringify(words.trim().split(/\s+/));

/** A mapping has no field but these. */
export const only = (value: string, fields: string): string => `${value}.all(k, k in ${list(fields)})`;

/** Every item of an optional list passes. */
export const each = (owner: string, field: string, item: string, test: string): string =>
  `${owner}.?${field}.orValue([]).all(${item}, ${test})`;

/** A list is there, is not empty, and every item of it passes. */
export const some = (owner: string, field: string, item: string, test: string): string =>
  `size(${owner}.?${field}.orValue([])) > 0 && ${each(owner, field, item, test)}`;

/** Helm writes the release's name over whatever a chart puts there, on everything but hooks. */
export const isOwnRelease = (instance: string): string => `${instance} != ''
  && object.metadata.?annotations[?'meta.helm.sh/release-name'].orValue(${instance}) == ${instance}
  && !object.metadata.?annotations[?'helm.sh/hook'].hasValue()`;

export function matching(group: string, resources: string, operations = ["CREATE", "UPDATE"]): ResourceRule {
  return { apiGroups: [group], apiVersions: ["*"], operations, resources: resources.split(" "), scope: "*" };
}

const oneLine = (expression: string): string => expression.replace(/\s*\n\s*/g, " ");

export function policySpec(
  resourceRules: ResourceRule[],
  variables: Record<string, string>,
  validations: Record<string, string>,
): PolicySpec {
  return {
    failurePolicy: "Fail",
    matchConstraints: { matchPolicy: "Equivalent", resourceRules },
    variables: Object.entries(variables).map(([name, expression]) => ({ name, expression: oneLine(expression) })),
    validations: Object.entries(validations).map(([message, expression]) => ({
      expression: oneLine(expression),
      message: `sandfleet: ${message}`,
      reason: "Forbidden",
    })),
  };
}
