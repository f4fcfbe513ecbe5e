import { InputError } from "../core/errors.js";
import { HOST_LEVELS, NETWORK_LEVELS, type Profile, TOOLING_LEVELS } from "../core/profile.js";
import { closest } from "../core/suggest.js";
import { REVIEW_RULES, type RuleText } from "../policy-packs/review-rules.js";
import type { Rule } from "../policy-packs/rule.js";
import { RULE_SETS, RULES } from "../policy-packs/rules/index.js";

export interface RuleEntry extends RuleText {
  /** The back end that it belongs to, or `general`. */
  group: string;
  /** The levels at which it holds, such as `N1, N2`. */
  levels: string;
}

const PROFILES: Profile[] = TOOLING_LEVELS.flatMap((tooling) =>
  HOST_LEVELS.flatMap((host) => NETWORK_LEVELS.map((network) => ({ tooling, host, network }))),
);

function levelsOf(rule: Rule): string {
  const applying = PROFILES.filter((profile) => rule.appliesTo(profile));
  const axes = [
    ["tooling", TOOLING_LEVELS],
    ["host", HOST_LEVELS],
    ["network", NETWORK_LEVELS],
  ] as const;
  const limited = axes.flatMap(([axis, all]) => {
    const some = [...new Set(applying.map((profile) => profile[axis]))].sort();
    return some.length < all.length ? [some.join(", ")] : [];
  });
  return limited.join(" with ") || "every profile";
}

export function ruleEntries(): RuleEntry[] {
  const entries = RULES.map((rule): RuleEntry => {
    const { id, axis, requirement, fix } = rule;
    const group = Object.entries(RULE_SETS).find(([, { rules }]) => rules.includes(rule))?.[0] ?? "general";
    return { id, axis, requirement, fix, group, levels: levelsOf(rule) };
  });
  return [...REVIEW_RULES.map((rule) => ({ ...rule, group: "general", levels: "every profile" })), ...entries];
}

export function ruleEntry(id: string): RuleEntry {
  const entries = ruleEntries();
  const entry = entries.find((candidate) => candidate.id === id.trim().toLowerCase());
  if (entry) return entry;
  const guess = closest(
    id,
    entries.map((candidate) => candidate.id),
  );
  const fix = guess ? `Did you mean ${guess}?` : "List the rules with `sandfleet explain --rules`.";
  throw new InputError({ message: `there is no rule ${JSON.stringify(id)}`, fix });
}

export function ruleText({ id, axis, levels, requirement, fix }: RuleEntry): string {
  return `${id} (${axis}; ${levels})\n  ${requirement}\n  fix: ${fix}`;
}

export function ruleMarkdown({ id, axis, levels, requirement, fix }: RuleEntry): string {
  return `### ${id}\n\n${requirement}\n\n- Axis: ${axis}\n- Holds at: ${levels}\n- Fix: ${fix}`;
}

export function referenceMarkdown(entries: readonly RuleEntry[]): string {
  const groups = [...new Set(entries.map(({ group }) => group))];
  return [
    "# Rules",
    "Generated from the rules by `sandfleet explain --rules --format markdown > docs/rules.md`.\n[Policy checks](policies.md) explains verdicts and exceptions.",
    ...groups.flatMap((group) => [
      `## ${group}`,
      ...entries.filter((entry) => entry.group === group).map(ruleMarkdown),
    ]),
  ].join("\n\n");
}
