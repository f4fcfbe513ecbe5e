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
  /** As it was written. */
  source: Readonly<Record<string, unknown>>;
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
  const plain = statement[key];
  const negated = statement[`Not${key}`];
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
    source: statement,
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

/** What each kind of policy must have or lack, and its longest text without white space. */
const POLICY_KINDS = {
  identity: { hasPrincipal: false, hasResource: true, mostCharacters: 10_240 },
  trust: { hasPrincipal: true, hasResource: false, mostCharacters: 2048 },
  endpoint: { hasPrincipal: true, hasResource: undefined, mostCharacters: 20_480 },
};
type PolicyKind = keyof typeof POLICY_KINDS;

const VERSIONS: readonly unknown[] = [undefined, "2008-10-17", "2012-10-17"];
const COMPARISON = "(Not)?Equals|(Less|Greater)Than(Equals)?";
const OPERATOR = new RegExp(
  `^(Null|(For(AllValues|AnyValue):)?(String(Not)?(Equals(IgnoreCase)?|Like)|Arn(Not)?(Equals|Like)|(Numeric|Date)(${COMPARISON})|Bool|BinaryEquals|(Not)?IpAddress)(IfExists)?)$`,
);

function faultOf(
  { source, actions, resources, principals, conditions }: Statement,
  kind: PolicyKind,
): string | undefined {
  const { hasPrincipal, hasResource } = POLICY_KINDS[kind];
  const namesResource = (source.Resource ?? source.NotResource) !== undefined;
  if (hasPrincipal !== (principals !== undefined)) return `has ${hasPrincipal ? "no" : "a"} Principal`;
  if (hasResource === !namesResource) return `has ${hasResource ? "no" : "a"} Resource`;
  if (kind !== "endpoint" && !/^[A-Za-z0-9]*$/.test(String(source.Sid ?? "")))
    return "has more than letters and digits in its Sid";
  if (!actions.patterns.every((action) => /^(\*|[a-z0-9-]+:[\w*?-]+)$/.test(action))) return "has a malformed Action";
  if (!resources.patterns.every((arn) => /^(\*$|arn:)/.test(arn))) return "has a Resource that is no ARN";
  const isCondition = ({ operator, key }: Condition): boolean => OPERATOR.test(operator) && key.includes(":");
  return conditions.every(isCondition) ? undefined : "has a malformed Condition";
}

/** As `readPolicy`, for a policy that something relies on. AWS refuses a whole policy for one fault, and creates the rest of the stack. */
export function readGuard(policy: unknown, kind: PolicyKind): Statement[] | string {
  const statements = readPolicy(policy);
  if (typeof statements === "string") return statements;
  const document = mapping(typeof policy === "string" ? parse(policy) : policy, "the policy");
  const ids = statements.flatMap(({ source }) => source.Sid || []);
  const faults = [
    !VERSIONS.includes(document.Version) && "its Version is not 2012-10-17",
    statements.length === 0 && "it has no statement",
    new Set(ids).size < ids.length && "it repeats a Sid",
    JSON.stringify(document).length > POLICY_KINDS[kind].mostCharacters && "it is too long",
    ...statements.map((statement) => {
      const fault = faultOf(statement, kind);
      return fault && `${statement.label} ${fault}`;
    }),
  ];
  const fault = faults.find(Boolean);
  return fault ? `AWS would refuse the policy: ${fault}` : statements;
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
