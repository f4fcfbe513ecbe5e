import type { RolePurpose } from "../../../../core/backends/ec2/names.js";
import type { Ceiling } from "../../../../core/ceiling.js";
import { type Graph, type Resource, UNKNOWN } from "../../../graph.js";
import { always, exceeds, type Observation, type Rule, unproven } from "../../../rule.js";
import { field, isUnset } from "../../../values.js";
import { isOnlyForEks } from "../eks.js";
import { layoutOf, nearGuests } from "../layout.js";
import { candidates, isSet } from "../links.js";
import { INSTANCE, POLICY, POLICY_ATTACHMENT, PROFILE, ROLE, VPC } from "../types.js";
import { shortType } from "../whole-network.js";
import { ROLE_CEILINGS } from "./ceilings.js";
import { type Condition, readGuard, readPolicy, requires, type Statement } from "./document.js";
import { type Holding, holdingsOf, keptHoldings, purposesOf, rolesFor } from "./holdings.js";
import { causeAt, judgePolicy, unreadPolicy } from "./judge-policy.js";
import { ownAccount } from "./own.js";
import { accountIn, judgeCallers, mayIncludeGuests, namedPrincipals, unknownAccount } from "./principals.js";

function judgedHoldings(graph: Graph): (Holding & { role: Resource })[] {
  return holdingsOf(graph).holdings.flatMap(({ role, ...rest }) =>
    role && !isOnlyForEks(graph, role) ? [{ role, ...rest }] : [],
  );
}

export const roleCeiling: Rule = {
  id: "ec2-iam-ceiling",
  axis: "iam",
  requirement:
    "A role allows only what its purpose needs on the stack's own resources. One in an instance profile is a guest's, one that a schedule uses a reaper's, one that a flow log uses a logger's, and any other a runner's.",
  fix: "List whole actions on the run's own resources. Declare what more a guest needs in `ec2.grants`.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const { role, source, path, value } of judgedHoldings(graph).filter(({ isOutside }) => !isOutside)) {
      for (const purpose of purposesOf(graph, role)) {
        const most = ROLE_CEILINGS[purpose](graph, ceiling);
        yield* judgePolicy({ resource: source, path }, value, `the ${purpose}`, () => most);
      }
    }
  },
};

export const managedPolicies: Rule = {
  id: "ec2-iam-managed-policy",
  axis: "iam",
  requirement: "A role holds only policies that are written in the stack.",
  fix: "Write the few actions that are needed in a policy of the stack's own.",
  appliesTo: always,

  *check(graph) {
    for (const { role, source, path, value } of judgedHoldings(graph).filter(({ isOutside }) => isOutside)) {
      const name =
        typeof value === "string" ? /^arn:[a-z-]+:iam::aws:policy\/(?:.*\/)?(.+)$/.exec(value)?.[1] : undefined;
      const effect =
        name === "AmazonSSMManagedInstanceCore"
          ? "reads every SSM parameter in the account"
          : "covers the whole account, and AWS can widen it";
      if (name) yield exceeds(source, path, `${role.name} holds ${name}, which ${effect}`);
      else yield unproven(source, path, `${role.name} holds a policy that is not in this stack`);
    }
  },
};

const TRUSTED_SERVICES: Record<RolePurpose, string[]> = {
  guest: ["ec2"],
  runner: [],
  reaper: ["scheduler", "ssm"],
  logger: ["vpc-flow-logs"],
};
const TRUST_ACTIONS = ["sts:assumerole", "sts:tagsession", "sts:setsourceidentity"];

function* judgeTrust(
  graph: Graph,
  ceiling: Ceiling,
  role: Resource,
  purpose: RolePurpose,
  statement: Statement,
): Generator<Observation> {
  const path = "assumeRolePolicy";
  const { label, actions, principals = {} } = statement;
  if (actions.negated || !actions.patterns.every((action) => TRUST_ACTIONS.includes(action))) {
    yield exceeds(role, path, `${label} allows more than sts:AssumeRole`);
  }
  if (purpose === "runner") {
    if (!namedPrincipals(statement))
      yield exceeds(
        role,
        path,
        `${label} trusts a service, an identity provider or everyone with a role that is attached to nothing`,
      );
    else if (mayIncludeGuests(graph, statement)) yield exceeds(role, path, `${label} lets a guest become the runner`);
    else yield* judgeCallers(graph, ceiling, { resource: role, path }, statement, "trusts another account");
    return;
  }
  const { Service: services = [], ...others } = principals;
  const isTrusted = (service: string): boolean =>
    TRUSTED_SERVICES[purpose].includes(service.replace(/\.amazonaws\.com(\.cn)?$/, ""));
  if (services.length === 0 || Object.keys(others).length > 0 || !services.every(isTrusted)) {
    yield exceeds(
      role,
      path,
      `${label} trusts more than ${TRUSTED_SERVICES[purpose].join(" and ")} with the ${purpose}'s role`,
    );
  }
  if (purpose === "guest") return;
  const account = ownAccount(graph, ceiling);
  const isOwnSource = (source: string): boolean =>
    account === undefined ? accountIn(source) !== undefined : accountIn(source) === account;
  if (!requires(statement, ["aws:SourceAccount", "aws:SourceArn"], isOwnSource)) {
    yield exceeds(
      role,
      path,
      `${label} trusts the service on any account's behalf`,
      "Add a condition that aws:SourceAccount is this account.",
    );
  } else if (account === undefined) yield unknownAccount({ resource: role, path }, label);
}

export const roleTrust: Rule = {
  id: "ec2-iam-trust",
  axis: "iam",
  requirement:
    "A role trusts only the service that it is attached to; a runner's trusts only this account, and no guest.",
  fix: "Remove the other principals from the trust policy.",
  appliesTo: always,

  *check(graph, ceiling) {
    for (const role of graph.ofType(ROLE).filter((candidate) => !isOnlyForEks(graph, candidate))) {
      const statements = readPolicy(role.props.assumeRolePolicy);
      if (typeof statements === "string") {
        yield unreadPolicy({ resource: role, path: "assumeRolePolicy" }, statements);
        continue;
      }
      for (const statement of statements.filter(({ effect }) => effect === "Allow")) {
        for (const purpose of purposesOf(graph, role)) yield* judgeTrust(graph, ceiling, role, purpose, statement);
      }
    }
  },
};

/** Whether the statement denies every request that an instance's credentials make from outside its VPC. */
function deniesOutside(graph: Graph, { effect, actions, resources, conditions }: Statement): boolean {
  const isAll = ({ negated, patterns }: Statement["actions"]): boolean => !negated && patterns.includes("*");
  const vpcs = graph.ofType(VPC);
  const isOwnVpc = (id: string): boolean =>
    vpcs.length === 0 ? /^vpc-[0-9a-f]+$/.test(id) : vpcs.some((vpc) => vpc.id === id);
  const comparesVpc = ({ operator, key, values }: Condition): boolean =>
    /^StringNotEquals(IfExists)?$/.test(operator) &&
    values.every((value) => {
      if (key === "aws:ec2instancesourcevpc") return value.toLowerCase() === "${aws:sourcevpc}";
      return key === "aws:sourcevpc" && (isOwnVpc(value) || value.toLowerCase() === "${aws:ec2instancesourcevpc}");
    });
  // Conditions must all hold, so any other would let some requests escape the denial. These hold for a thief's.
  const holdsForThief = ({ operator, key, values }: Condition): boolean =>
    values.includes("false") &&
    ((/^Bool(IfExists)?$/.test(operator) && key === "aws:viaawsservice") ||
      (operator === "Null" && key === "ec2:sourceinstancearn"));
  return (
    effect === "Deny" &&
    isAll(actions) &&
    isAll(resources) &&
    conditions.every((condition) => comparesVpc(condition) || holdsForThief(condition))
  );
}

export const tiedToVpc: Rule = {
  id: "ec2-iam-tied-to-vpc",
  axis: "iam",
  requirement: "A guest's credentials are refused outside its VPC, since root in the guest can always take them.",
  fix: "Deny `*` on `*` when aws:SourceVpc is not ${aws:Ec2InstanceSourceVpc} and aws:ViaAWSService is false.",
  appliesTo: always,

  *check(graph) {
    for (const role of rolesFor(graph, "guest")) {
      const policies = keptHoldings(graph, role)
        .filter(({ isOutside }) => !isOutside)
        .map(({ source, path, value }) => ({ place: { resource: source, path }, read: readGuard(value, "identity") }));
      if (policies.some(({ read }) => Array.isArray(read) && read.some((statement) => deniesOutside(graph, statement))))
        continue;
      const message = "nothing that it is sure to keep stops its credentials from working anywhere";
      const unread = policies.find(({ read }) => typeof read === "string");
      if (unread) yield { ...unproven(role, "", `${message}: ${unread.read}`), cause: causeAt(unread.place) };
      else yield exceeds(role, "", message);
    }
  },
};

/** By the type's module and class. None of these is understood, but each is known to hand out access. */
const GRANTING: readonly [RegExp, string][] = [
  [
    /^(iam\/(User|Group|AccessKey|ServiceSpecificCredential|SigningCertificate|SshKey)|ssm\/Activation|ec2\/KeyPair)/,
    "makes a lasting identity or credential",
  ],
  [
    /^(iam\/(OpenIdConnectProvider|SamlProvider|OutboundWebIdentity)|rolesanywhere\/)/,
    "trusts an outside identity provider",
  ],
  [/^ssm\/ServiceSetting/, "can give every instance another role"],
  [
    /^(s3\/(BucketAcl|AccessPoint|BucketReplication|BucketNotification|BucketWebsite|BucketLogging)|s3control\/)/,
    "opens a bucket, or passes its contents on",
  ],
  [
    /^(ram\/|ec2\/(AmiLaunchPermission|SnapshotCreateVolumePermission)|lambda\/Permission|kms\/Grant)/,
    "shares a resource",
  ],
];

export const noOtherIdentities: Rule = {
  id: "ec2-iam-no-other-access",
  axis: "iam",
  requirement: "The stack makes no user, key or identity provider, and shares nothing.",
  fix: "Remove it.",
  appliesTo: always,

  *check(graph) {
    if (!layoutOf(graph).isAboutGuests) return;
    for (const resource of graph.resources) {
      const effect = GRANTING.find(([pattern]) => pattern.test(shortType(resource)))?.[1];
      if (effect) yield exceeds(resource, "", effect);
    }
  },
};

export const wholeAuthority: Rule = {
  id: "ec2-iam-whole",
  axis: "iam",
  requirement:
    "Every role and instance profile that the stack uses is in it, and every policy in it goes to one of its roles.",
  fix: "Create the role in the same stack, and refer to it by its outputs.",
  appliesTo: always,

  *check(graph) {
    const { holdings, outsideRoles } = holdingsOf(graph);
    const outside = "uses a role that is not in this stack, so its authority cannot be seen";
    for (const [resource, path] of outsideRoles) yield unproven(resource, path, outside);
    for (const { resource } of layoutOf(graph).machines) {
      const profile = resource.props.iamInstanceProfile;
      const named =
        resource.type === INSTANCE || profile === UNKNOWN
          ? [["", profile]]
          : ["name", "arn"].map((key) => [`.${key}`, field(profile, key)]);
      for (const [key, value] of named.filter(([, given]) => isSet(given))) {
        const path = `iamInstanceProfile${String(key)}`;
        if (!candidates(graph, resource, path, value, [PROFILE])) yield unproven(resource, path, outside);
      }
      if (!isUnset(resource.props.launchTemplate))
        yield unproven(resource, "launchTemplate", "the template may give the instance any role");
    }
    for (const via of new Set(holdings.filter(({ role }) => !role).map((holding) => holding.via))) {
      yield unproven(via, "", "gives a policy to a role that is not in this stack");
    }
    for (const attachment of graph.ofType(POLICY_ATTACHMENT)) {
      for (const input of ["users", "groups"].filter((key) => !isUnset(attachment.props[key]))) {
        yield exceeds(attachment, input, `gives a policy to ${input}`, "Attach it to a role of this stack alone.");
      }
    }
    for (const policy of nearGuests(graph, POLICY)) {
      if (!holdings.some(({ source }) => source === policy))
        yield unproven(policy, "", "no role of this stack holds it, so its purpose is not known");
    }
  },
};
