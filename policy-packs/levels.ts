/** The level that an input really has: the strictest at which the rules of that axis accept it. */
import { type Ceiling, ceilingOf } from "../core/ceiling.js";
import { ANY_NAMED_LIST } from "../core/domains.js";
import { rejects } from "../core/findings.js";
import { HOST_LEVELS, type HostLevel, NETWORK_LEVELS, type NetworkLevel } from "../core/profile.js";
import type { Graph } from "./graph.js";
import type { Observation, Rule } from "./rule.js";

export interface Effective {
  host: HostLevel | "unproven";
  network: NetworkLevel | "unproven";
}

function undermines(rule: Rule, observation: Observation): boolean {
  return observation.undermines ?? rule.undermines ?? false;
}

/** The best level that the input's workloads could all have; undefined if it runs nothing that the rules know. */
export function bestHostLevel(rules: readonly Rule[], graphs: readonly Graph[]): HostLevel | undefined {
  const isPresent = (type: string): boolean => graphs.some((graph) => graph.ofType(type).length > 0);
  const levels = rules.flatMap(({ workloads }) => (workloads?.types.some(isPresent) ? [workloads.bestLevel] : []));
  return HOST_LEVELS.find((level) => levels.includes(level));
}

type Objection = Pick<Observation, "verdict">;

/** What rejects, found only as far as it is asked for. A rule that cannot run proves nothing. */
function* objections(
  graphs: readonly Graph[],
  ceiling: Ceiling,
  rules: readonly Rule[],
  counts = (_rule: Rule, _seen: Observation): boolean => true,
): Generator<Objection> {
  for (const rule of rules.filter((candidate) => candidate.appliesTo(ceiling.profile))) {
    try {
      for (const graph of graphs)
        for (const seen of rule.check(graph, ceiling)) if (rejects(seen) && counts(rule, seen)) yield seen;
    } catch {
      yield { verdict: "unproven" };
    }
  }
}

function worstOf(found: Iterable<Objection>): Objection["verdict"] | undefined {
  let worst: Objection["verdict"] | undefined;
  for (const { verdict } of found) {
    if (verdict === "exceeds") return verdict;
    worst = verdict;
  }
  return worst;
}

/** `levels` go from the floor, which everything has, to the strictest. */
function strictest<Level>(
  levels: readonly Level[],
  objectionsAt: (level: Level) => Iterable<Objection>,
): Level | "unproven" {
  let worst: Objection["verdict"] | undefined;
  for (const level of levels.slice(1).reverse()) {
    worst = worstOf(objectionsAt(level));
    if (worst === undefined) return level;
  }
  return worst === "exceeds" ? (levels[0] as Level) : "unproven";
}

export function levelsBy(
  rules: readonly Rule[],
  graphs: readonly Graph[],
  declared?: Pick<Ceiling, "mirrors" | "settings" | "unhardened">,
): Effective {
  const best = bestHostLevel(rules, graphs);
  if (best === undefined) return { host: "unproven", network: "unproven" };
  const ceilingAt = (host: HostLevel, network: NetworkLevel): Ceiling =>
    ceilingOf({
      profile: { tooling: "T0", host, network },
      settings: declared?.settings,
      unhardened: declared?.unhardened,
      ...(network === "N1" && { allow: [ANY_NAMED_LIST], mirrors: declared?.mirrors }),
    });
  const hostRules = rules.filter(({ axis }) => axis === "host");
  const networkRules = rules.filter(({ axis }) => axis === "network");

  const network = strictest(NETWORK_LEVELS, (level) => objections(graphs, ceilingAt(best, level), networkRules));
  const proven = network === "unproven" ? "N0" : network;
  const levels = HOST_LEVELS.slice(0, HOST_LEVELS.indexOf(best) + 1);
  const host = strictest(levels, (level) => objections(graphs, ceilingAt(level, proven), hostRules));
  const isUndermined =
    proven !== "N0" && host !== best && !objections(graphs, ceilingAt(best, proven), hostRules, undermines).next().done;
  return { host, network: isUndermined ? "unproven" : network };
}
