import type { RuleSet } from "../../rule.js";

/** No type of this back end is understood, so each of them is unproven. */
export const ruleSet: RuleSet = { types: [], rules: [] };
