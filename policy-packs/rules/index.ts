import type { Rule, RuleSet } from "../rule.js";
import { ruleSet as docker } from "./docker/index.js";
import { ruleSet as ec2 } from "./ec2/index.js";
import { createdByStack, knownResourceType } from "./known-resource-type.js";
import { ruleSet as kubernetes } from "./kubernetes/index.js";
import { ruleSet as proxmox } from "./proxmox/index.js";

export const RULE_SETS: Readonly<Record<string, RuleSet>> = { docker, kubernetes, ec2, proxmox };

export const RULES: readonly Rule[] = [
  knownResourceType(Object.values(RULE_SETS).flatMap(({ types }) => types)),
  createdByStack,
  ...Object.values(RULE_SETS).flatMap(({ rules }) => rules),
];
