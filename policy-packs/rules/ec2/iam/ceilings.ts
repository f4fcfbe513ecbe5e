/** The most that each kind of role may do, given the stack's own resources. */
import type { RolePurpose } from "../../../../core/backends/ec2/names.js";
import type { Ceiling } from "../../../../core/ceiling.js";
import { LABELS } from "../../../../core/ownership.js";
import { type Graph, type Resource, UNKNOWN } from "../../../graph.js";
import { layoutOf } from "../layout.js";
import { tagsOf } from "../tags.js";
import { DOCUMENT, GROUP, SUBNET } from "../types.js";
import { type Allowance, covers } from "./compare.js";
import { readPolicy, requires, type Statement } from "./document.js";
import { holdingsOf, rolesFor } from "./holdings.js";
import {
  arns,
  bucketArns,
  logGroupArns,
  namedArns,
  ownAccount,
  ownBuckets,
  ownKeyArns,
  ownRuns,
  roleArns,
} from "./own.js";

const actions = (service: string, names: string): string[] => names.split(" ").map((name) => `${service}:${name}`);
const anywhere = (...lists: string[][]): Allowance => ({ actions: lists.flat(), resources: ["*"] });

/** What S3 needs of a caller to keep an object under a customer's key. */
export const GUEST_KEY_ACTIONS = actions("kms", "Decrypt GenerateDataKey");
/** With any other of SSM's actions a guest might run commands on a gateway or another sandbox, or change the time limit. */
const GRANTABLE_TO_GUESTS = /^(s3:|ssm:(Get|List|Describe|(Put|Delete|Label|Unlabel)Parameter))/i;

/** EC2, SSM, logging and PassRole never act across accounts, so the account may be left open where it is not known. */
const accountOf = (graph: Graph, ceiling: Ceiling): string => ownAccount(graph, ceiling) ?? "*";

function taggedWithRun(graph: Graph, ...prefixes: string[]): NonNullable<Allowance["when"]> {
  const keys = prefixes.map((prefix) => `${prefix}/${LABELS.run}`);
  return {
    holds: (statement) => requires(statement, keys, (run) => graph.view(ownRuns).has(run)),
    needs: `a condition that ${keys[0]} is this run`,
  };
}

const ofThisRun = (graph: Graph): NonNullable<Allowance["when"]> =>
  taggedWithRun(graph, "aws:ResourceTag", "ec2:ResourceTag", "ssm:resourceTag");

/** Whether a statement's conditions on tags rule this resource out. */
function excludes(graph: Graph, statement: Statement, resource: Resource): boolean {
  const tags = tagsOf(graph, resource);
  if (tags === UNKNOWN) return false;
  return statement.conditions.some(({ key }) => {
    const name = /^(?:aws|ec2|ssm):resourcetag\/(.+)$/.exec(key)?.[1];
    // IAM compares a tag's key in any letter case.
    const values = Object.entries(tags).flatMap(([tag, value]) => (tag.toLowerCase() === name ? [value ?? ""] : []));
    const differs = (wanted: string): boolean =>
      !/[*?$]/.test(wanted) && values.every((value) => typeof value === "string" && value !== wanted);
    return name !== undefined && requires(statement, [key], differs);
  });
}

/** Whether a runner's policy may let it start instances in this security group. */
export function runnerMayLaunchInto(graph: Graph, group: Resource): boolean {
  const runners = rolesFor(graph, "runner");
  const mayLaunch = (statement: Statement): boolean =>
    statement.effect === "Allow" &&
    statement.actions.patterns.some((action) => covers(action, "ec2:runinstances")) &&
    statement.resources.patterns.some((arn) => !/:(image|instance|network-interface|subnet|volume)\//.test(arn)) &&
    !excludes(graph, statement, group);
  return holdingsOf(graph)
    .holdings.filter(({ role }) => role && runners.includes(role))
    .map(({ value }) => readPolicy(value))
    .some((statements) => Array.isArray(statements) && statements.some(mayLaunch));
}

/** A command on a gateway has the whole internet. */
function onlyOnGuests(graph: Graph): NonNullable<Allowance["when"]> {
  const gateways = layoutOf(graph).machines.filter(({ gateway }) => gateway);
  const { holds, needs } = ofThisRun(graph);
  return {
    holds: (statement) => holds(statement) && gateways.every(({ resource }) => excludes(graph, statement, resource)),
    needs: gateways.length > 0 ? "conditions on tags that this run's guests have and its gateway lacks" : needs,
  };
}

function throughService(service: string): NonNullable<Allowance["when"]> {
  return {
    holds: (statement) => requires(statement, ["kms:ViaService"], (name) => name.startsWith(`${service}.`)),
    needs: `a condition that kms:ViaService is ${service}'s`,
  };
}

/** The edge subnet and the gateway's group lead to the internet. */
function onlyForGuests(graph: Graph, type: string): NonNullable<Allowance["when"]> {
  const { edges, groupUses } = layoutOf(graph);
  const closed = graph.ofType(type).filter((resource) => edges.has(resource) || groupUses.has(resource));
  return {
    holds: (statement) =>
      ofThisRun(graph).holds(statement) && closed.every((resource) => excludes(graph, statement, resource)),
    needs: "conditions on tags that only this run's guest subnets and groups have",
  };
}

function guestCeiling(graph: Graph, { settings }: Ceiling): Allowance[] {
  const buckets = ownBuckets(graph);
  return [
    anywhere(
      actions("ssm", "UpdateInstanceInformation"),
      actions("ssmmessages", "CreateControlChannel CreateDataChannel OpenControlChannel OpenDataChannel"),
      actions("ec2messages", "AcknowledgeMessage DeleteMessage FailMessage GetEndpoint GetMessages SendReply"),
    ),
    {
      actions: actions("s3", "PutObject AbortMultipartUpload"),
      resources: bucketArns(buckets, "/*exec/*", "/*write_file/*"),
    },
    { actions: actions("s3", "GetEncryptionConfiguration GetBucketLocation"), resources: bucketArns(buckets, "") },
    { actions: GUEST_KEY_ACTIONS, resources: ownKeyArns(graph) },
    ...(settings.ec2?.grants ?? []).map(({ actions: granted, resources }) => ({
      actions: granted.filter((action) => GRANTABLE_TO_GUESTS.test(action)),
      resources,
    })),
  ];
}

function runnerCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  const account = accountOf(graph, ceiling);
  const ec2 = (...kinds: string[]): string[] =>
    arns(
      "ec2",
      "*",
      account,
      kinds.map((kind) => `${kind}/*`),
    );
  const launch = ["ec2:RunInstances"];
  const atLaunch = {
    holds: (statement: Statement) => requires(statement, ["ec2:CreateAction"], (action) => action === "RunInstances"),
    needs: "a condition that ec2:CreateAction is RunInstances",
  };
  return [
    anywhere(
      actions("ec2", "DescribeImages DescribeInstances DescribeInstanceStatus"),
      actions("ssm", "CancelCommand DescribeInstanceInformation GetCommandInvocation"),
    ),
    { actions: launch, resources: ec2("instance"), when: taggedWithRun(graph, "aws:RequestTag") },
    { actions: launch, resources: ec2("subnet"), when: onlyForGuests(graph, SUBNET) },
    { actions: launch, resources: ec2("security-group"), when: onlyForGuests(graph, GROUP) },
    { actions: launch, resources: [...ec2("network-interface", "volume"), ...arns("ec2", "*", "*", ["image/*"])] },
    { actions: ["ec2:CreateTags"], resources: ec2("instance", "network-interface", "volume"), when: atLaunch },
    { actions: actions("ec2", "StopInstances TerminateInstances"), resources: ec2("instance"), when: ofThisRun(graph) },
    { actions: ["ssm:SendCommand"], resources: ec2("instance"), when: onlyOnGuests(graph) },
    { actions: ["ssm:SendCommand"], resources: arns("ssm", "*", "", ["document/AWS-RunShellScript"]) },
    {
      actions: actions("ssm", "GetParameter GetParameters"),
      resources: arns("ssm", "*", "", ["parameter/aws/service/*"]),
    },
    { actions: ["iam:PassRole"], resources: roleArns(graph, account, rolesFor(graph, "guest")) },
    { actions: GUEST_KEY_ACTIONS, resources: ownKeyArns(graph) },
    {
      // To launch an AMI that is encrypted under a customer's key.
      actions: actions(
        "kms",
        "CreateGrant Decrypt DescribeKey GenerateDataKeyWithoutPlaintext ReEncryptFrom ReEncryptTo",
      ),
      resources: arns("kms", "*", "*", ["key/*"]),
      when: throughService("ec2"),
    },
    {
      actions: actions("s3", "AbortMultipartUpload DeleteObject GetBucketLocation GetObject ListBucket PutObject"),
      resources: bucketArns(ownBuckets(graph), "", "/*"),
    },
  ];
}

function reaperCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  const account = accountOf(graph, ceiling);
  const documents = namedArns(graph, "ssm", account, graph.ofType(DOCUMENT), (name) => [
    `automation-definition/${name}:*`,
    `document/${name}`,
  ]);
  return [
    anywhere(["ec2:DescribeInstances"]),
    {
      actions: actions("ec2", "StopInstances TerminateInstances"),
      resources: arns("ec2", "*", account, ["instance/*"]),
      when: ofThisRun(graph),
    },
    {
      actions: ["ssm:StartAutomationExecution"],
      resources: [...documents, ...arns("ssm", "*", account, ["automation-execution/*"])],
    },
    { actions: ["iam:PassRole"], resources: roleArns(graph, account, rolesFor(graph, "reaper")) },
  ];
}

function loggerCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  return [
    anywhere(["logs:DescribeLogGroups"]),
    {
      actions: actions("logs", "CreateLogGroup CreateLogStream DescribeLogStreams PutLogEvents"),
      resources: logGroupArns(graph, accountOf(graph, ceiling)),
    },
  ];
}

export const ROLE_CEILINGS: Record<RolePurpose, (graph: Graph, ceiling: Ceiling) => Allowance[]> = {
  guest: guestCeiling,
  runner: runnerCeiling,
  reaper: reaperCeiling,
  logger: loggerCeiling,
};

/** A guest's own calls, and the presigned URLs that it is given. */
export function endpointCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  return [
    ...guestCeiling(graph, ceiling),
    { actions: actions("s3", "GetObject PutObject"), resources: bucketArns(ownBuckets(graph), "/*") },
  ];
}
