/** How each role is attached, and which policies it holds, however they were given to it. */
import type { RolePurpose } from "../../../../core/backends/ec2/names.js";
import type { Graph, Resource } from "../../../graph.js";
import { field, items } from "../../../values.js";
import { candidates, isSet, linked, linkedList, nameOf, pointingAt } from "../links.js";
import {
  EXCLUSIVE_ATTACHMENTS,
  EXCLUSIVE_POLICIES,
  FLOW_LOG,
  POLICY,
  POLICY_ATTACHMENT,
  PROFILE,
  ROLE,
  ROLE_ATTACHMENT,
  ROLE_POLICY,
  SCHEDULE,
} from "../types.js";

export interface Holding {
  /** Undefined if the role is not in the graph. */
  role?: Resource;
  /** The resource that gives the policy to the role. */
  via: Resource;
  /** Where the document is written, or where a policy from outside the graph is named. */
  source: Resource;
  path: string;
  /** The document, or the ARN of a policy from outside the graph. */
  value: unknown;
  isOutside: boolean;
}

export interface Holdings {
  attachments: Map<Resource, Set<RolePurpose>>;
  holdings: Holding[];
  /** Inputs that attach a role from outside the graph. */
  outsideRoles: [resource: Resource, path: string][];
}

function attached(graph: Graph, roles: (Resource | undefined)[], via: Resource, arns: [string, unknown][]): Holding[] {
  return roles.flatMap((role) =>
    arns.flatMap(([path, arn]): Holding[] => {
      const policies = candidates(graph, via, path, arn, [POLICY]);
      if (!policies) return [{ role, via, source: via, path, value: arn, isOutside: true }];
      return policies.map((source) => ({
        role,
        via,
        source,
        path: "policy",
        value: source.props.policy,
        isOutside: false,
      }));
    }),
  );
}

function holdingsIn(graph: Graph, via: Resource): Holding[] {
  const { props } = via;
  const inline = (role: Resource | undefined, path: string, value: unknown): Holding => ({
    role,
    via,
    source: via,
    path,
    value,
    isOutside: false,
  });
  const one: [string, unknown][] = [["policyArn", props.policyArn]];
  switch (via.type) {
    case ROLE:
      return [
        // An entry with no policy only removes those that were added by hand.
        ...items(props.inlinePolicies, "inlinePolicies")
          .filter(([, entry]) => isSet(field(entry, "policy")))
          .map(([path, entry]) => inline(via, `${path}.policy`, field(entry, "policy"))),
        ...attached(graph, [via], via, items(props.managedPolicyArns, "managedPolicyArns")),
      ];
    case ROLE_POLICY:
      return [inline(linked(graph, via, "role", ROLE), "policy", props.policy)];
    case ROLE_ATTACHMENT:
      return attached(graph, [linked(graph, via, "role", ROLE)], via, one);
    case POLICY_ATTACHMENT:
      return attached(graph, linkedList(graph, via, "roles", props.roles, [ROLE]) ?? [undefined], via, one);
    default:
      return attached(graph, [linked(graph, via, "roleName", ROLE)], via, items(props.policyArns, "policyArns"));
  }
}

const ATTACHED_BY: [type: string, path: string, purpose: RolePurpose][] = [
  [PROFILE, "role", "guest"],
  [SCHEDULE, "target.roleArn", "reaper"],
  [FLOW_LOG, "iamRoleArn", "logger"],
];

function analyse(graph: Graph): Holdings {
  const attachments: Holdings["attachments"] = new Map();
  const outsideRoles: Holdings["outsideRoles"] = [];
  for (const [type, path, purpose] of ATTACHED_BY) {
    for (const user of graph.ofType(type)) {
      const value = path.split(".").reduce<unknown>(field, user.props);
      const roles = candidates(graph, user, path, value, [ROLE]);
      if (!roles && isSet(value)) outsideRoles.push([user, path]);
      for (const role of roles ?? []) attachments.set(role, new Set([...(attachments.get(role) ?? []), purpose]));
    }
  }
  const givers = graph.ofType(ROLE, ROLE_POLICY, ROLE_ATTACHMENT, POLICY_ATTACHMENT, EXCLUSIVE_ATTACHMENTS);
  return { attachments, outsideRoles, holdings: givers.flatMap((via) => holdingsIn(graph, via)) };
}

export function holdingsOf(graph: Graph): Holdings {
  return graph.view(analyse);
}

function inlineNameOf({ via, path }: Holding): unknown {
  if (via.type === ROLE_POLICY) return nameOf(via);
  return field(items(via.props.inlinePolicies, "inlinePolicies").find(([at]) => path === `${at}.policy`)?.[1], "name");
}

/** An exclusive list removes every policy that it does not name, and an inline policy replaces any other of its name. */
function mayBeRemoved(graph: Graph, role: Resource, holding: Holding, all: Holding[]): boolean {
  const isInline = ({ source, isOutside }: Holding): boolean => !isOutside && source.type !== POLICY;
  // A list that the provider read back removes nothing, and repeats what other resources gave the role.
  const isDeclared = (input: string): boolean => Array.isArray(role.props[input]) && !role.isFromOutputs?.(input);
  if (!isInline(holding)) {
    const lists = [
      ...(isDeclared("managedPolicyArns") ? [role] : []),
      ...pointingAt(graph, role, EXCLUSIVE_ATTACHMENTS, "roleName"),
    ];
    return !lists.every((list) => all.some(({ via, source }) => via === list && source === holding.source));
  }
  const declared = all.filter(({ via }) => via !== role || isDeclared("inlinePolicies"));
  if (!declared.includes(holding)) return false;
  const name = inlineNameOf(holding);
  const isReplaced =
    name !== undefined &&
    declared.some((other) => other !== holding && isInline(other) && inlineNameOf(other) === name);
  const isListed = (list: Resource): boolean =>
    items(list.props.policyNames, "").some(([, listed]) => listed === name) ||
    graph.referencedBy(list, "policyNames").includes(holding.via);
  const isOverruled =
    holding.via !== role && isDeclared("inlinePolicies") && items(role.props.inlinePolicies, "").length > 0;
  return isReplaced || isOverruled || !pointingAt(graph, role, EXCLUSIVE_POLICIES, "roleName").every(isListed);
}

/** The policies that a role is sure to keep. A ceiling judges all that it may have; a guard counts only if it is among these. */
export function keptHoldings(graph: Graph, role: Resource): Holding[] {
  const all = holdingsOf(graph).holdings.filter((holding) => holding.role === role);
  return all.filter((holding) => !mayBeRemoved(graph, role, holding, all));
}

/** A role that is attached to nothing can only be assumed by people and their tools, so it is a runner's. */
export function purposesOf(graph: Graph, role: Resource): RolePurpose[] {
  return [...(holdingsOf(graph).attachments.get(role) ?? ["runner" as const])];
}

export function rolesFor(graph: Graph, purpose: RolePurpose): Resource[] {
  return graph.ofType(ROLE).filter((role) => purposesOf(graph, role).includes(purpose));
}
