/** What N1 lets out, as sets of names, methods and paths. */
import { domainsCover, type Mirror, patternsCovering } from "./domains.js";

/** A header that the gateway adds, so that the sandbox never holds its value. */
export interface Credential {
  /** In lower case. */
  header: string;
  /** The variable of sandfleet's own process that holds the value. */
  from: string;
  /** A word that goes before the value. @example "Bearer" */
  scheme?: string;
}

/** Requests that may be sent to a name. What a rule leaves out is not limited. */
export interface RequestRule {
  /** A name or pattern. */
  name: string;
  /** Only `read`: GET and HEAD with no body, and git's fetch. Pulumi's schema has no type for a single word. */
  access?: string;
  methods?: string[];
  /** Each is a whole path, or the start of one and then `*`. */
  paths?: string[];
  credential?: Credential;
}

/**
 * A name may be reached if `allow` covers it. If rules cover it too, it is inspected: a request must match one of them.
 * So taking names from `allow`, or making its patterns narrower, never widens a door.
 */
export interface Door {
  allow: readonly string[];
  inspected?: readonly RequestRule[];
}

/** The time before the agent's first action. Its door is added to the environment's. */
export interface Setup {
  allow: string[];
  inspected?: RequestRule[];
  command?: string[];
}

/** What only some back ends can honour. */
export type DoorForm = "deep-wildcards" | "inspection" | "setup" | "setup-at-n2" | "learning";

/** The methods that `read` can come to: git fetches with a POST. */
const READ_METHODS = ["GET", "HEAD", "POST"];

export function rulesFor({ inspected = [] }: Pick<Door, "inspected">, nameOrPattern: string): RequestRule[] {
  const covering = new Set(patternsCovering(nameOrPattern));
  return inspected.filter(({ name }) => covering.has(name));
}

/** The entries of `allow` whose TLS stays closed, but for any narrower name that has rules of its own. */
export function plainNames({ allow, inspected = [] }: Door): string[] {
  const ruled = inspected.map(({ name }) => name);
  return allow.filter((pattern) => !domainsCover(ruled, pattern));
}

/** Whether every name of a pattern may be sent any request. A filter that opens no TLS needs this of its ceiling. */
export function allowsUninspected({ allow, inspected = [] }: Door, pattern: string): boolean {
  const overlaps = ({ name }: RequestRule): boolean => domainsCover([name], pattern) || domainsCover([pattern], name);
  return domainsCover(allow, pattern) && !inspected.some(overlaps);
}

/** The rules, cut down to the names that may be reached. */
export function rulesInForce(door: Door & { mirrors?: readonly Mirror[] }): RequestRule[] {
  const reached = [...new Set([...door.allow, ...(door.mirrors ?? []).map(({ name }) => name)])];
  return (door.inspected ?? []).flatMap((rule) =>
    domainsCover(reached, rule.name)
      ? [rule]
      : reached.filter((name) => domainsCover([rule.name], name)).map((name) => ({ ...rule, name })),
  );
}

/** The rules for exactly this pattern's names, or one that allows everything if it has none. */
function requestsTo(door: Door, name: string): RequestRule[] {
  const rules = rulesFor(door, name);
  return rules.length > 0 ? rules.map((rule) => ({ ...rule, name })) : [{ name }];
}

/**
 * The door while `setup` runs: whatever either list allows. A name that is plain in one list and inspected in the other
 * gets a rule which allows everything.
 */
export function doorDuringSetup(standing: Door, setup: Door): Required<Door> {
  const sides = [standing, setup].map((side) => ({ allow: side.allow, inspected: rulesInForce(side) }));
  const ruled = sides.flatMap(({ inspected }) => inspected.map(({ name }) => name));
  const allow = [...new Set([...standing.allow, ...setup.allow])].sort();
  const opened = [...new Set([...ruled, ...allow])].filter((name) => domainsCover(ruled, name));
  const inspected = opened.flatMap((name) =>
    sides
      .filter((side) => domainsCover(side.allow, name))
      // A rule for a whole pattern would also open the narrower names that its own list limits.
      .filter((side) => rulesFor(side, name).length > 0 || allowsUninspected(side, name))
      .flatMap((side) => requestsTo(side, name)),
  );
  return { allow, inspected: [...new Map(inspected.map((rule) => [JSON.stringify(rule), rule])).values()] };
}

export function pathsCover(patterns: readonly string[] | undefined, pathOrPattern: string): boolean {
  const covers = (pattern: string): boolean =>
    pattern === pathOrPattern || (pattern.endsWith("*") && pathOrPattern.startsWith(pattern.slice(0, -1)));
  return patterns === undefined || patterns.some(covers);
}

const sameCredential = (one?: Credential, other?: Credential): boolean =>
  one?.header === other?.header && one?.from === other?.from && one?.scheme === other?.scheme;

/** Whether rules together allow every request that another allows, with its credential. */
function rulesCover(rules: readonly RequestRule[], asked: RequestRule): boolean {
  const candidates = rules.filter(
    ({ credential }) => !asked.credential || sameCredential(credential, asked.credential),
  );
  return (asked.paths ?? ["/*"]).every((path) => {
    const here = candidates.filter(({ paths }) => pathsCover(paths, path));
    if (here.some(({ access, methods }) => access === undefined && methods === undefined)) return true;
    if (asked.access === "read" && here.some(({ access }) => access === "read")) return true;
    const needed = asked.access === "read" ? READ_METHODS : asked.methods;
    return needed?.every((method) => here.some(({ methods }) => methods?.includes(method))) ?? false;
  });
}

/** The requests that `door` allows and `ceiling` does not, to names that both reach. */
export function requestsBeyond(door: Door & { mirrors?: readonly Mirror[] }, ceiling: Door): RequestRule[] {
  const reached = [...door.allow, ...(door.mirrors ?? []).map(({ name }) => name)];
  const ruled = [...(door.inspected ?? []), ...(ceiling.inspected ?? [])].map(({ name }) => name);
  if (ruled.length === 0) return [];
  // Two patterns are nested or apart, so every name is treated as the narrowest of these that covers it.
  const patterns = [...new Set([...reached, ...ruled])].filter((pattern) => domainsCover(reached, pattern));
  return patterns.flatMap((name) => {
    const permitted = requestsTo(ceiling, name);
    return requestsTo(door, name).filter((rule) => !rulesCover(permitted, rule));
  });
}

/** A rule less its name, such as "POST on /v1/messages, with the credential MODEL_API_KEY". */
export function describeRequests({ access, methods, paths, credential }: RequestRule): string {
  const what = access === "read" ? "reading only" : (methods?.join(", ") ?? "any request");
  const where = paths ? ` on ${paths.join(", ")}` : "";
  return `${what}${where}${credential ? `, with the credential ${credential.from} in ${credential.header}` : ""}`;
}

/** What `after` lets out and `before` does not, as the ends of sentences that start "may reach". */
export function doorGains(before: Door, after: Door & { mirrors?: readonly Mirror[] }): string[] {
  const names = after.allow.filter((pattern) => !domainsCover(before.allow, pattern));
  const requests = requestsBeyond(after, before).filter(({ name }) => !names.includes(name));
  const described = (rule: RequestRule): string => `${rule.name} for ${describeRequests(rule)}`;
  const added = names.flatMap((name) => {
    const rules = rulesFor(after, name);
    return rules.length > 0 ? rules.map((rule) => described({ ...rule, name })) : [name];
  });
  return [...new Set([...added, ...requests.map(described)])];
}
