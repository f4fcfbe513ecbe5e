/** `sandfleet/policy`: the rules, for programs that judge stacks or serve packs of their own. */
export { type Ceiling, ceilingOf } from "../core/ceiling.js";
export { type Axis, type Exception, type Finding, rejects, type Verdict } from "../core/findings.js";
export { formatProfile, type Profile, parseProfile } from "../core/profile.js";
export { Graph, type Resource, UNKNOWN } from "./graph.js";
export { effectiveLevels, type JudgeOptions, judge } from "./judge.js";
export type { Effective } from "./levels.js";
export { servePack } from "./pack.js";
export type { Observation, Rule } from "./rule.js";
export { RULES } from "./rules/index.js";
export { graphOfStates, type ResourceState } from "./sources/pulumi.js";
