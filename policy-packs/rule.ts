import type { Ceiling } from "../core/ceiling.js";
import type { Axis, Verdict } from "../core/findings.js";
import type { HostLevel, Profile } from "../core/profile.js";
import { type Graph, type Resource, UNKNOWN } from "./graph.js";
import { flag } from "./values.js";

/** What a rule says about one input of one resource. A message never holds a value that may be secret. */
export interface Observation {
  verdict: Exclude<Verdict, "excepted">;
  resource: Resource;
  path: string;
  message: string;
  /** Replaces the rule's own fix. */
  fix?: string;
  /** Observations that one change would settle share this. Only the first that no exception covers is reported. */
  cause?: string;
  /** Replaces the rule's own `undermines`. */
  undermines?: boolean;
}

/** A pure check of a graph against a ceiling. The rule reference is generated from its text. */
export interface Rule {
  id: string;
  axis: Axis;
  /** What is allowed, as one sentence. */
  requirement: string;
  fix: string;
  /** The rule needs no other resource, so it can also stop one resource during an update that skipped its preview. */
  isLocal?: boolean;
  /** A breach of this host rule gives a sandbox the host, or hides what the input does, so no network level is proven. */
  undermines?: boolean;
  /** On one rule of each back end: the types that run something, and the most isolation that they can give. */
  workloads?: { types: readonly string[]; bestLevel: HostLevel };
  /** The rule that used to judge the same thing. An exception to that one covers this one too. */
  splitFrom?: string;
  appliesTo(profile: Profile): boolean;
  check(graph: Graph, ceiling: Ceiling): Iterable<Observation>;
}

/** A back end's rules, and the resource types that they understand completely. */
export interface RuleSet {
  types: readonly string[];
  rules: readonly Rule[];
}

export function exceeds(resource: Resource, path: string, message: string, fix?: string): Observation {
  return { verdict: "exceeds", resource, path, message, fix };
}

export function advice(resource: Resource, path: string, message: string, fix?: string): Observation {
  return { verdict: "advice", resource, path, message, fix };
}

export function unproven(resource: Resource, path: string, message?: string, fix?: string): Observation {
  if (message !== undefined) return { verdict: "unproven", resource, path, message, fix };
  const settle = "Give it a literal value of the right type, known before anything is created and not secret.";
  return { verdict: "unproven", resource, path, message: "the value cannot be seen", fix: fix ?? settle };
}

/** A weakness that is merely the platform's default: it rejects a stack, and is advice in a file written for another tool. */
export function byDefault(graph: Graph, resource: Resource, path: string, message: string): Observation {
  return (graph.kind === "pulumi" ? exceeds : advice)(resource, path, message);
}

/** A switch that must be off. A value that is no boolean is unproven, since its consumer may read it as true. */
export function* mustBeOff(resource: Resource, path: string, value: unknown, message: string): Generator<Observation> {
  if (flag(value) === UNKNOWN) yield unproven(resource, path);
  else if (value === true) yield exceeds(resource, path, message);
}

export const always = (): boolean => true;
export const whenIsolated = (profile: Profile): boolean => profile.host !== "H0";
export const whenNetworkLimited = (profile: Profile): boolean => profile.network !== "N0";
