import type { Ceiling } from "../core/ceiling.js";
import type { Finding } from "../core/findings.js";
import { applyRules } from "./apply-rules.js";
import type { Graph } from "./graph.js";
import { type Effective, levelsBy } from "./levels.js";
import type { Rule } from "./rule.js";
import { RULES } from "./rules/index.js";

export interface JudgeOptions {
  /** @default every rule */
  rules?: readonly Rule[];
  /** Decides which exceptions have expired. */
  now?: Date;
}

/**
 * Judges a graph against a ceiling, or several graphs that one input may stand for.
 * A finding that an exception in force covers becomes `excepted`.
 */
export function judge(
  graphs: Graph | readonly Graph[],
  ceiling: Ceiling,
  { rules = RULES, now = new Date() }: JudgeOptions = {},
): Finding[] {
  return applyRules(graphs, ceiling, { rules, catalogue: RULES, now });
}

/** The strictest levels at which the rules accept an input. Exceptions do not count: they permit a breach, and do not close it. */
export function effectiveLevels(graphs: readonly Graph[], declared?: Pick<Ceiling, "mirrors" | "settings">): Effective {
  return levelsBy(RULES, graphs, declared);
}
