import type { Ceiling } from "../../../../core/ceiling.js";
import type { Graph } from "../../../graph.js";
import { exceeds, type Observation, unproven } from "../../../rule.js";
import { nameOf } from "../links.js";
import { requires, type Statement } from "./document.js";
import { rolesFor } from "./holdings.js";
import type { PolicyPlace } from "./judge-policy.js";
import { ownAccount } from "./own.js";

const ACCOUNT_OF = /^(?:(\d{12})$|arn:aws(?:-cn|-us-gov)?:[a-z0-9-]+:[a-z0-9-]*:(\d{12}):)/;

export function unknownAccount({ resource, path }: PolicyPlace, what: string): Observation {
  const fix = "Set `allowedAccountIds` on the AWS provider, or `ec2.accountId` in the ceiling.";
  const found = unproven(resource, path, `${what} names an account, and the stack's own is not known`, fix);
  return { ...found, cause: "the account is not known" };
}

/** The account of an id or an ARN, where that is spelt out. */
export function accountIn(principal: string): string | undefined {
  const [, bare, inArn] = ACCOUNT_OF.exec(principal) ?? [];
  return bare ?? inArn;
}

/** The AWS principals that a statement names, unless it names anyone else, or everyone. */
export function namedPrincipals({ principals = {} }: Statement): string[] | undefined {
  const { AWS: named = [], ...others } = principals;
  return named.length > 0 && Object.keys(others).length === 0 && named.every(accountIn) ? named : undefined;
}

function isLimitedTo(statement: Statement, isOwn: (principal: string) => boolean): boolean {
  return (
    namedPrincipals(statement)?.every(isOwn) ||
    requires(statement, ["aws:PrincipalAccount", "aws:PrincipalArn", "kms:CallerAccount"], isOwn)
  );
}

/** Objects unless only the stack's own account can use this statement of a resource's policy. */
export function* judgeCallers(
  graph: Graph,
  ceiling: Ceiling,
  { resource, path }: PolicyPlace,
  statement: Statement,
  message: string,
): Generator<Observation> {
  const account = ownAccount(graph, ceiling);
  if (account === undefined && isLimitedTo(statement, (principal) => accountIn(principal) !== undefined)) {
    yield unknownAccount({ resource, path }, statement.label);
  } else if (account === undefined || !isLimitedTo(statement, (principal) => accountIn(principal) === account)) {
    yield exceeds(resource, path, `${message} (${statement.label})`);
  }
}

/** Whether a guest may be among those that the statement itself empowers. Naming an account only defers to its own policies. */
export function mayIncludeGuests(graph: Graph, statement: Statement): boolean {
  const guests = rolesFor(graph, "guest").map((role) => nameOf(role)?.toLowerCase());
  const isNoGuest = (arn: string): boolean =>
    !/[*?$]/.test(arn) &&
    guests.every((name) =>
      name === undefined ? !arn.includes("role/") : !arn.toLowerCase().split("/").includes(name),
    );
  return !(namedPrincipals(statement)?.every(isNoGuest) || requires(statement, ["aws:PrincipalArn"], isNoGuest));
}
