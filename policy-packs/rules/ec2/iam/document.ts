/** Reads an IAM policy strictly: whatever AWS might read otherwise is refused. */
import { UNKNOWN } from "../../../graph.js";
import { isRecord } from "../../../values.js";

/** `Action` or `Resource`; with `negated`, `NotAction` or `NotResource`. */
export interface Patterns {
  patterns: string[];
  negated: boolean;
}

export interface Condition {
  operator: string;
  /** In lower case, as AWS compares it. */
  key: string;
  values: string[];
}

export interface Statement {
  label: string;
  effect: "Allow" | "Deny";
  /** In lower case, as AWS compares them. */
  actions: Patterns;
  /** A trust policy has none, which reads as `*`. */
  resources: Patterns;
  /** By kind: `AWS`, `Service` and so on. `*` and `NotPrincipal` read as any AWS principal. */
  principals?: Record<string, string[]>;
  conditions: Condition[];
}

const DOCUMENT_KEYS = ["Version", "Id", "Statement"];
const STATEMENT_KEYS = [
  "Sid",
  "Effect",
  "Action",
  "NotAction",
  "Resource",
  "NotResource",
  "Principal",
  "NotPrincipal",
  "Condition",
];

class Unreadable extends Error {}

function refuse(why: string): never {
  throw new Unreadable(why);
}

function mapping(value: unknown, what: string, keys?: string[]): Readonly<Record<string, unknown>> {
  if (value === UNKNOWN) refuse(`${what} cannot be seen`);
  if (!isRecord(value)) return refuse(`${what} is not an object`);
  if (keys && !Object.keys(value).every((key) => keys.includes(key)))
    refuse(`${what} has a key that IAM does not define`);
  return value;
}

function strings(value: unknown, what: string): string[] {
  const list = [value].flat();
  if (list.includes(UNKNOWN)) refuse(`${what} cannot be seen`);
  if (list.length === 0 || !list.every((item) => ["string", "boolean", "number"].includes(typeof item)))
    refuse(`${what} is not text or a list of it`);
  return list.map(String);
}

function patternsOf(
  statement: Readonly<Record<string, unknown>>,
  key: string,
  label: string,
  absent?: string,
): Patterns {
  const [plain, negated] = [statement[key], statement[`Not${key}`]];
  if (plain !== undefined && negated !== undefined) refuse(`${label} has both ${key} and Not${key}`);
  return { patterns: strings(plain ?? negated ?? absent, `the ${key} of ${label}`), negated: negated !== undefined };
}

function statementOf(value: unknown, index: number): Statement {
  const label = `statement ${index + 1}`;
  const statement = mapping(value, label, STATEMENT_KEYS);
  const { Effect: effect, Principal, NotPrincipal, Condition = {} } = statement;
  if (effect !== "Allow" && effect !== "Deny") return refuse(`the Effect of ${label} is not Allow or Deny`);
  const actions = patternsOf(statement, "Action", label);
  const principal = Principal === "*" || NotPrincipal !== undefined ? { AWS: "*" } : Principal;
  const kinds = principal === undefined ? undefined : Object.entries(mapping(principal, `the Principal of ${label}`));
  const where = `the Condition of ${label}`;
  return {
    label,
    effect,
    actions: { ...actions, patterns: actions.patterns.map((action) => action.toLowerCase()) },
    resources: patternsOf(statement, "Resource", label, "*"),
    principals:
      kinds && Object.fromEntries(kinds.map(([kind, names]) => [kind, strings(names, `the Principal of ${label}`)])),
    conditions: Object.entries(mapping(Condition, where)).flatMap(([operator, tests]) =>
      Object.entries(mapping(tests, where)).map(([key, values]) => ({
        operator,
        key: key.toLowerCase(),
        values: strings(values, where),
      })),
    ),
  };
}

function countKeys(json: string): number {
  return [...json.matchAll(/"(?:[^"\\]|\\.)*"(\s*:)?/g)].filter(([, colon]) => colon).length;
}

function parse(json: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch {
    refuse("the policy is not JSON");
  }
  return countKeys(json) === countKeys(JSON.stringify(value)) ? value : refuse("the policy repeats a key");
}

/** The statements of a policy given as JSON text or as an object; or why it cannot be read. */
export function readPolicy(policy: unknown): Statement[] | string {
  try {
    const { Statement: statements } = mapping(
      typeof policy === "string" ? parse(policy) : policy,
      "the policy",
      DOCUMENT_KEYS,
    );
    return [statements].flat().map(statementOf);
  } catch (error) {
    if (error instanceof Unreadable) return error.message;
    throw error;
  }
}

/** These are false when the key is absent, unlike the `IfExists` and `ForAllValues` forms. */
const REQUIRING = /^(ForAnyValue:)?(StringEquals|StringLike|ArnEquals|ArnLike)$/;

/** Whether the statement applies only when one of these keys has a value that `accepts` takes. A value may be a pattern. */
export function requires(statement: Statement, keys: string[], accepts: (value: string) => boolean): boolean {
  const wanted = keys.map((key) => key.toLowerCase());
  return statement.conditions.some(
    ({ operator, key, values }) => REQUIRING.test(operator) && wanted.includes(key) && values.every(accepts),
  );
}
