/** The most that each kind of role may do, given the stack's own resources. */
import type { RolePurpose } from "../../../../core/backends/ec2/names.js";
import type { Ceiling } from "../../../../core/ceiling.js";
import { LABELS } from "../../../../core/ownership.js";
import type { Graph, Resource } from "../../../graph.js";
import { layoutOf } from "../layout.js";
import { tagOf } from "../links.js";
import { DOCUMENT, GROUP, SUBNET } from "../types.js";
import type { Allowance } from "./compare.js";
import { requires, type Statement } from "./document.js";
import { rolesFor } from "./holdings.js";
import { arns, bucketArns, logGroupArns, namedArns, ownAccount, ownBuckets, ownRuns, roleArns } from "./own.js";

const actions = (service: string, names: string): string[] => names.split(" ").map((name) => `${service}:${name}`);
const anywhere = (...lists: string[][]): Allowance => ({ actions: lists.flat(), resources: ["*"] });

/** EC2, SSM and PassRole never act across accounts, so the account may be left open where it is not known. */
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
function excludes(statement: Statement, resource: Resource): boolean {
  const tags = typeof resource.props.tags === "object" ? Object.keys(resource.props.tags ?? {}) : undefined;
  return statement.conditions.some(({ key }) => {
    const name = /^(?:aws|ec2):resourcetag\/(.+)$/.exec(key)?.[1];
    if (name === undefined || (tags === undefined && resource.props.tags !== undefined)) return false;
    const own = (tags ?? []).filter((tag) => tag.toLowerCase() === name).map((tag) => tagOf(resource, tag));
    const values = own.length > 0 ? own : [tagOf(resource, name)];
    const differs = (wanted: string): boolean =>
      !/[*?$]/.test(wanted) &&
      values.every((value) => value === undefined || (typeof value === "string" && value !== wanted));
    return requires(statement, [key], differs);
  });
}

/** The edge subnet and the gateway's group lead to the internet. */
function onlyForGuests(graph: Graph, type: string): NonNullable<Allowance["when"]> {
  const { edges, groupUses } = layoutOf(graph);
  const closed = graph.ofType(type).filter((resource) => edges.has(resource) || groupUses.has(resource));
  return {
    holds: (statement) =>
      ofThisRun(graph).holds(statement) && closed.every((resource) => excludes(statement, resource)),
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
    ...(settings.ec2?.grants ?? []),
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
    {
      actions: ["ec2:StopInstances", "ec2:TerminateInstances", "ssm:SendCommand"],
      resources: ec2("instance"),
      when: ofThisRun(graph),
    },
    { actions: ["ssm:SendCommand"], resources: arns("ssm", "*", "", ["document/AWS-RunShellScript"]) },
    {
      actions: actions("ssm", "GetParameter GetParameters"),
      resources: arns("ssm", "*", "", ["parameter/aws/service/*"]),
    },
    { actions: ["iam:PassRole"], resources: roleArns(account, rolesFor(graph, "guest")) },
    {
      actions: actions("s3", "AbortMultipartUpload DeleteObject GetBucketLocation GetObject ListBucket PutObject"),
      resources: bucketArns(ownBuckets(graph), "", "/*"),
    },
  ];
}

function reaperCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  const account = accountOf(graph, ceiling);
  const documents = namedArns("ssm", account, graph.ofType(DOCUMENT), (name) => [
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
    { actions: ["iam:PassRole"], resources: roleArns(account, rolesFor(graph, "reaper")) },
  ];
}

function loggerCeiling(graph: Graph, ceiling: Ceiling): Allowance[] {
  return [
    anywhere(["logs:DescribeLogGroups"]),
    {
      actions: actions("logs", "CreateLogGroup CreateLogStream DescribeLogStreams PutLogEvents"),
      resources: logGroupArns(graph, ceiling),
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
