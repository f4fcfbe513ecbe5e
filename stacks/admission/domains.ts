/** A task's own list of domains, which narrows the environment's and never widens it. */
import { domainsCover, parseDomainPattern } from "../../core/domains.js";
import type { Environment } from "../../core/environment/environment.js";
import { InputError } from "../../core/errors.js";
import { redact } from "../../core/secrets.js";
import type { Change } from "../../core/task-changes.js";

/** What a task asks to reach. `*`, and Cilium's entities `world` and `all`, stand for the whole internet. */
export interface AskedReach {
  domains: readonly string[];
  entities?: readonly string[];
}

export function asksForEverything({ domains, entities = [] }: AskedReach): boolean {
  return domains.includes("*") || entities.includes("world") || entities.includes("all");
}

/** A name that no environment could list stays as it is, and so is never covered. */
function canonical(name: string): string {
  try {
    return parseDomainPattern(name);
  } catch (error) {
    if (error instanceof InputError) return name;
    throw error;
  }
}

/** For N1 and N2: the names that both the task and the environment allow. `key` is where the task lists its own. */
export function narrowed(
  { allow, mirrors }: Environment,
  asked: AskedReach,
  key: string,
): { allow: string[]; changes: Change[] } {
  if (asksForEverything(asked)) return { allow, changes: [] };
  const names = [...new Set(asked.domains.map(canonical))];
  const reachable = [...allow, ...mirrors.map(({ name }) => name)];
  const beyond = names.filter((name) => !domainsCover(reachable, name)).map((name) => redact(name));
  const shared = [
    ...allow.filter((pattern) => domainsCover(names, pattern)),
    ...names.filter((name) => domainsCover(allow, name)),
  ];
  const message = `the task lists domains that the environment does not allow: ${beyond.join(", ")}`;
  return {
    allow: [...new Set(shared)].sort(),
    changes: beyond.length > 0 ? [{ kind: "domains", key, values: beyond, message }] : [],
  };
}

/** What an open network becomes. `allow` is the sample's list. */
export function openNetworkChange({ profile, allow, mirrors }: Environment, key: string): Change {
  const names = [...allow, ...mirrors.map(({ name }) => name)];
  const shown = names.length > 8 ? `${names.slice(0, 8).join(", ")} and ${names.length - 8} more` : names.join(", ");
  const listed = names.length > 0 ? `only ${shown}` : "nothing outside the sandbox";
  const reach = profile.network === "N0" ? "the internet, but not the host or private networks" : listed;
  return { kind: "network", key, values: names, message: `its open network reaches ${reach} (${profile.network})` };
}
