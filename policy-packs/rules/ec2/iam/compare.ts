/** Whether a policy stays within a ceiling. It may object to a policy that is within, but never passes one that is not. */
import type { Statement } from "./document.js";

/** Something that may be allowed. */
export interface Allowance {
  /** Whole actions. A wildcard in a policy never matches, because AWS adds actions that no catalogue has yet. */
  actions: string[];
  /** Patterns with `*` and `?`. */
  resources: string[];
  /** The statement's conditions must also satisfy this, which `needs` puts in words. */
  when?: { holds(statement: Statement): boolean; needs: string };
}

const VARIABLE = /\$\{[^}]*\}/g;

/** Whether `outer` matches everything that `inner` does. A policy variable in `inner` may stand for anything. */
export function covers(outer: string, inner: string): boolean {
  const text = inner.replace(VARIABLE, "*");
  // reached[n]: the part of `outer` seen so far covers the first n characters.
  let reached = Array.from({ length: text.length + 1 }, (_, length) => length === 0);
  for (const symbol of outer.split("")) {
    const first = reached.indexOf(true);
    if (first < 0) return false;
    const before = reached;
    reached = before.map((_, length) => {
      if (symbol === "*") return length >= first;
      const character = text[length - 1];
      return before[length - 1] === true && character !== "*" && (symbol === "?" || symbol === character);
    });
  }
  return reached[text.length] === true;
}

function isDenied(statements: Statement[], action: string, resource: string): boolean {
  return statements.some(
    ({ effect, actions, resources, principals, conditions }) =>
      effect === "Deny" &&
      conditions.length === 0 &&
      principals === undefined &&
      !actions.negated &&
      !resources.negated &&
      actions.patterns.some((denied) => covers(denied, action)) &&
      resources.patterns.some((denied) => !denied.includes("${") && covers(denied, resource)),
  );
}

/** What one statement of a policy allows beyond the ceiling, in words. */
export function excessOf(statement: Statement, policy: Statement[], ceiling: readonly Allowance[]): string[] {
  const { effect, actions, resources } = statement;
  if (effect === "Deny") return [];
  if (actions.negated) return ["every action but some (NotAction)"];
  if (resources.negated) return ["every resource but some (NotResource)"];
  return actions.patterns.flatMap((action) => {
    const forAction = ceiling.filter((allowance) =>
      allowance.actions.some((allowed) => allowed.toLowerCase() === action),
    );
    return resources.patterns.flatMap((resource) => {
      const fitting = forAction.filter((allowance) => allowance.resources.some((allowed) => covers(allowed, resource)));
      if (fitting.some(({ when }) => when?.holds(statement) ?? true) || isDenied(policy, action, resource)) return [];
      return [`${action} on ${resource}${fitting[0]?.when ? ` without ${fitting[0].when.needs}` : ""}`];
    });
  });
}
