/** The examples' plans, and ways to change one thing in them. */
import type { ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { type Level, plan } from "./plans.js";

export const PLANS = { N0: await plan("N0"), N1: await plan("N1"), N2: await plan("N2", { count: 2 }) };

export type Change = (states: ResourceState[]) => void;
export type Tree = Record<string, unknown>;

/** The first resource of a class whose name ends as given, written `Class name`. */
export function find(states: ResourceState[], which: string) {
  const [type, name = ""] = which.split(" ");
  const found = states.find((state) => state.custom && state.type.endsWith(`:${type}`) && state.urn.endsWith(name));
  if (!found) throw new Error(`the plan has no ${which}`);
  return found;
}

export function edit<Value>(
  which: string,
  path: string,
  change: (old: Value, states: ResourceState[]) => unknown,
): Change {
  return (states) => {
    const keys = path.split(".");
    const last = keys.pop() as string;
    const holder = keys.reduce((tree, key) => tree[key] as Tree, find(states, which).inputs as Tree);
    holder[last] = change(holder[last] as Value, states);
  };
}
export const set = (which: string, path: string, value: unknown) => edit(which, path, () => value);
export const first = (which: string, rule: object) => edit<object[]>(which, "rules", (rules) => [rule, ...rules]);
export const remove =
  (which: string): Change =>
  (states) =>
    void states.splice(states.indexOf(find(states, which)), 1);
export const retype =
  (which: string, type: string): Change =>
  (states) => {
    find(states, which).type = `proxmoxve:${type}`;
  };
export const add =
  (type: string, inputs: Tree, beside = "VmLegacy"): Change =>
  (states) => {
    const { provider } = find(states, beside);
    states.push({
      urn: `urn:pulumi:a::b::${type}::added-${states.length}`,
      type: `proxmoxve:${type}`,
      custom: true,
      provider,
      inputs,
    });
  };
export const both =
  (...changes: Change[]): Change =>
  (states) => {
    for (const change of changes) change(states);
  };
export const userData = (from: string, to: string) =>
  edit<string>("FileLegacy", "sourceRaw.data", (data) => data.replace(from, to));

export const VM = "VmLegacy /default";
export const OPTIONS = "OptionsLegacy /default";
export const RULES = "RulesLegacy /default";
export const GATEWAY_RULES = "RulesLegacy /sandfleet-gateway";
export const out = (more: object) => ({ type: "out", action: "ACCEPT", ...more });
export const acl = (inputs: Tree) => add("index/aclLegacy:AclLegacy", inputs, "RoleLegacy");

export function changed(level: Level, change: Change) {
  const states = structuredClone(PLANS[level]);
  change(states);
  return states;
}
