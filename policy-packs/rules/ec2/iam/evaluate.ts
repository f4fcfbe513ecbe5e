/** Whether a request is sure to be allowed. `compare.ts` asks the opposite: whether anything more may be. */
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../../graph.js";
import { isUnset } from "../../../values.js";
import { covers } from "./compare.js";
import { type Condition, type Patterns, readGuard, type Statement } from "./document.js";
import { keptHoldings } from "./holdings.js";

export interface Request {
  action: string;
  /** It must be allowed under one of these ARNs. A `*` stands for a part that is not known. */
  resources: string[];
  /** The condition keys whose values are known. */
  context?: Readonly<Record<string, string>>;
}

/** Undefined if the request does not decide it. */
function holds({ operator, key, values }: Condition, context: Request["context"] = {}): boolean | undefined {
  const actual = Object.entries(context).find(([name]) => name.toLowerCase() === key)?.[1];
  const [, kind, negation, comparison] = /^(String|Arn)(Not)?(Equals|Like)(?:IfExists)?$/.exec(operator) ?? [];
  if (actual === undefined || comparison === undefined || values.some((value) => value.includes("${")))
    return undefined;
  const takesWildcards = kind === "Arn" || comparison === "Like";
  const matches = values.some((value) => (takesWildcards ? covers(value, actual) : value === actual));
  if (!matches && actual.includes("*")) return undefined;
  return matches === (negation === undefined);
}

function surelyMatches({ patterns, negated }: Patterns, value: string): boolean {
  return !negated && patterns.some((pattern) => !pattern.includes("${") && covers(pattern, value));
}

/** A Deny is taken to apply to any resource, since the request's may be known only in part. */
function mayDeny({ effect, actions, conditions }: Statement, { action, context }: Request): boolean {
  const isListed = actions.patterns.some((pattern) => covers(pattern, action.toLowerCase()));
  return (
    effect === "Deny" &&
    isListed !== actions.negated &&
    conditions.every((condition) => holds(condition, context) !== false)
  );
}

function allows(statements: Statement[], request: Request): boolean {
  const isAllowed = statements.some(
    ({ effect, actions, resources, conditions }) =>
      effect === "Allow" &&
      surelyMatches(actions, request.action.toLowerCase()) &&
      request.resources.some((arn) => surelyMatches(resources, arn)) &&
      conditions.every((condition) => holds(condition, request.context)),
  );
  return isAllowed && !statements.some((statement) => mayDeny(statement, request));
}

/** `UNKNOWN` if that depends on a policy that cannot be read. */
export function roleMay(graph: Graph, role: Resource, request: Request): boolean | Unknown {
  const holdings = keptHoldings(graph, role);
  const isHidden = holdings.some(({ isOutside, value }) => isOutside || value === UNKNOWN);
  if (isHidden || !isUnset(role.props.permissionsBoundary)) return UNKNOWN;
  const statements = holdings.map(({ value }) => readGuard(value, "identity")).filter((read) => Array.isArray(read));
  return allows(statements.flat(), request);
}

export function roleTrusts(role: Resource, service: string, context: Request["context"]): boolean | Unknown {
  if (role.props.assumeRolePolicy === UNKNOWN) return UNKNOWN;
  const statements = readGuard(role.props.assumeRolePolicy, "trust");
  if (!Array.isArray(statements)) return false;
  const concernsService = ({ effect, principals }: Statement): boolean =>
    effect === "Deny" ||
    (principals?.Service ?? []).some((name) => name.replace(/\.cn$/, "") === `${service}.amazonaws.com`);
  return allows(statements.filter(concernsService), { action: "sts:AssumeRole", resources: ["*"], context });
}
