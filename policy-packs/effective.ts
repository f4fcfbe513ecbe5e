/** The level that an input really has: the strictest at which the rules of that axis accept it. */
import { type Ceiling, ceilingOf } from "../core/ceiling.js";
import { ANY_NAMED_LIST } from "../core/domains.js";
import { type Finding, rejects } from "../core/findings.js";
import { HOST_LEVELS, type HostLevel, NETWORK_LEVELS, type NetworkLevel } from "../core/profile.js";
import type { Graph } from "./graph.js";
import { judge } from "./judge.js";
import { RULES } from "./rules/index.js";

export interface Effective {
  host: HostLevel | "unproven";
  network: NetworkLevel | "unproven";
}

/** The types that run something, and the most isolation that each can give. */
const WORKLOADS: readonly [RegExp, HostLevel][] = [
  [/^docker:.*:Container$/, "H1"],
  [/^kubernetes:.*:(Pod|Deployment|StatefulSet|DaemonSet|ReplicaSet|ReplicationController|Job|CronJob)$/, "H2"],
  [/^aws:ec2\/\w+:(Instance|LaunchTemplate)$/, "H3"],
  [/^proxmoxve:.*:(VirtualMachine|Vm)\w*$/, "H3"],
];

/** Host rules about what nobody understands, which can break the network level as well. */
const BLIND = /^(known-resource-type|docker-compose-whole)$|-known-(inputs|fields|values|keys)$/;
/** Host rules whose breach gives a sandbox the host, and with it the host's network. */
const TAKEOVER = /privileged$|runtime-socket$|host-namespaces$/;
const TAKEOVER_CAPABILITY = /\b(ALL|SYS_ADMIN|SYS_MODULE|SYS_RAWIO|DAC_READ_SEARCH)$/;

function undermines({ rule, message, path }: Finding): boolean {
  if (BLIND.test(rule) || TAKEOVER.test(rule)) return true;
  return (
    rule.endsWith("capabilities") && (TAKEOVER_CAPABILITY.test(message) || (path !== "" && !message.startsWith("has")))
  );
}

/** The best level that the input's workloads could have; undefined if it runs nothing that the rules know. */
export function bestHostLevel(graphs: readonly Graph[]): HostLevel | undefined {
  const types = [...new Set(graphs.flatMap(({ resources }) => resources.map(({ type }) => type)))];
  return WORKLOADS.find(([pattern]) => types.some((type) => pattern.test(type)))?.[1];
}

/** `levels` go from the floor, which everything has, to the strictest. */
function strictest<Level>(levels: readonly Level[], objectionsAt: (level: Level) => Finding[]): Level | "unproven" {
  let objections: Finding[] = [];
  for (const level of levels.slice(1).reverse()) {
    objections = objectionsAt(level);
    if (objections.length === 0) return level;
  }
  return objections.some(({ verdict }) => verdict === "exceeds") ? (levels[0] as Level) : "unproven";
}

/** Exceptions do not count: they permit a breach, and do not close it. */
export function effectiveLevels(graphs: readonly Graph[], declared?: Pick<Ceiling, "mirrors" | "settings">): Effective {
  const best = bestHostLevel(graphs);
  if (best === undefined) return { host: "unproven", network: "unproven" };
  const objections = (axis: "host" | "network", host: HostLevel, network: NetworkLevel): Finding[] => {
    const profile = { tooling: "T0", host, network } as const;
    const allow = network === "N1" ? [ANY_NAMED_LIST] : [];
    const mirrors = network === "N1" ? declared?.mirrors : [];
    const rules = RULES.filter((rule) => rule.axis === axis);
    return judge(graphs, ceilingOf({ profile, allow, mirrors, settings: declared?.settings }), { rules }).filter(
      rejects,
    );
  };

  const network = strictest(NETWORK_LEVELS, (level) => objections("network", best, level));
  let last: Finding[] = [];
  const host = strictest(HOST_LEVELS.slice(0, HOST_LEVELS.indexOf(best) + 1), (level) => {
    last = objections("host", level, network === "unproven" ? "N0" : network);
    return last;
  });
  return { host, network: network !== "N0" && last.some(undermines) ? "unproven" : network };
}
