/** Every policy document, as text. */
import { type Grant, grantsFor } from "../../core/backends/ec2/grants.js";
import {
  bucketName,
  KEY_PREFIX,
  logGroupName,
  OUTPUT_KEYS,
  roleName,
  SAMPLES,
  TRANSFER_FOLDERS,
  USE_TAG,
} from "../../core/backends/ec2/names.js";
import { LABELS } from "../../core/ownership.js";
import type { Place } from "./scope.js";

type Statement = Record<string, unknown>;
type Equalities = Record<string, string | string[]>;
/** By operator. */
type Conditions = Record<string, Equalities>;

const AGENT_ACTIONS = {
  ssm: ["UpdateInstanceInformation"],
  ssmmessages: ["CreateControlChannel", "CreateDataChannel", "OpenControlChannel", "OpenDataChannel"],
  ec2messages: ["AcknowledgeMessage", "DeleteMessage", "FailMessage", "GetEndpoint", "GetMessages", "SendReply"],
};
export type AgentService = keyof typeof AGENT_ACTIONS;

export function agentServices(ec2messages = false): AgentService[] {
  return ec2messages ? ["ssm", "ssmmessages", "ec2messages"] : ["ssm", "ssmmessages"];
}

function document(...statements: Statement[]): string {
  return JSON.stringify({ Version: "2012-10-17", Statement: statements });
}

function allow(actions: string[], resources: string[], equal?: Equalities, more?: Conditions): Statement {
  const conditions = { ...(equal && { StringEquals: equal }), ...more };
  return { Effect: "Allow", Action: actions, Resource: resources, Condition: (equal ?? more) && conditions };
}

const roleArn = (place: Place, purpose: "guest" | "reaper"): string =>
  place.arn("iam", `role/${roleName(place.run, purpose)}`);
const transferArn = (place: Place): string => place.bucketArn(bucketName(place.run, place.accountId));
const objects = (place: Place, keys: readonly string[]): string[] =>
  keys.map((key) => `${transferArn(place)}/${KEY_PREFIX}${key}`);

/**
 * A conditional write fails if its key exists, so two guests that agree on a key could signal with it. Other storage
 * classes bill for months, though the objects expire after a day.
 */
function onlyPlainWrites(place: Place): Statement[] {
  const conditions = [
    { Null: { "s3:if-none-match": "false" } },
    { Null: { "s3:if-match": "false" } },
    { Null: { "s3:x-amz-storage-class": "false" }, StringNotEquals: { "s3:x-amz-storage-class": "STANDARD" } },
  ];
  return conditions.map((Condition) => ({
    Effect: "Deny",
    Action: "s3:PutObject",
    Resource: `${transferArn(place)}/*`,
    Condition,
  }));
}

/** What a guest may do with one service: the same in its role and in that service's endpoint. */
function guestStatements(place: Place, service: AgentService | "s3", grants: readonly Grant[]): Statement[] {
  const own =
    service === "s3"
      ? [
          allow(["s3:PutObject"], objects(place, OUTPUT_KEYS)),
          allow(["s3:GetEncryptionConfiguration"], [transferArn(place)]),
        ]
      : [
          allow(
            AGENT_ACTIONS[service].map((action) => `${service}:${action}`),
            ["*"],
          ),
        ];
  return [...own, ...grantsFor(grants, service).map(({ actions, resources }) => allow(actions, resources))];
}

export function guestPolicy(place: Place, grants: readonly Grant[], ec2messages?: boolean): string {
  const services = [...agentServices(ec2messages), "s3" as const];
  return document(
    ...services.flatMap((service) => guestStatements(place, service, grants)),
    ...onlyPlainWrites(place),
    {
      // The VPC's id is not known at preview, so this compares the request's VPC with the instance's own. A request
      // from the internet has none, and a negated comparison holds for a key that is absent.
      Effect: "Deny",
      Action: "*",
      Resource: "*",
      Condition: {
        StringNotEquals: { "aws:SourceVpc": "${aws:Ec2InstanceSourceVpc}" },
        BoolIfExists: { "aws:ViaAWSService": "false" },
      },
    },
  );
}

/** Gateway endpoints take no principal but `*`, so conditions name the caller. */
export function endpointPolicy(place: Place, service: AgentService | "s3", grants: readonly Grant[]): string {
  const fromGuests = guestStatements(place, service, grants).map((statement) => ({
    ...statement,
    Condition: { ArnEquals: { "aws:PrincipalArn": roleArn(place, "guest") } },
  }));
  // A presigned URL acts as whoever signed it, which is the runner.
  const presigned = allow(
    ["s3:GetObject", "s3:PutObject"],
    objects(
      place,
      TRANSFER_FOLDERS.map((folder) => `${folder}/*`),
    ),
    {
      "aws:PrincipalAccount": place.accountId,
    },
  );
  const statements = service === "s3" ? [...fromGuests, presigned] : fromGuests;
  return document(...statements.map((statement) => ({ ...statement, Principal: "*" })));
}

/** A guest can add headers to a presigned URL, which does not act as its role. */
export function bucketPolicy(place: Place): string {
  const onlyTls = {
    Effect: "Deny",
    Action: "s3:*",
    Resource: [transferArn(place), `${transferArn(place)}/*`],
    Condition: { Bool: { "aws:SecureTransport": "false" } },
  };
  return document(...[onlyTls, ...onlyPlainWrites(place)].map((statement) => ({ ...statement, Principal: "*" })));
}

export function runnerPolicy(place: Place): string {
  const { run, partition, region } = place;
  const ec2 = (...kinds: string[]): string[] => kinds.map((kind) => place.arn("ec2", `${kind}/*`));
  const ofThisRun = { [`aws:ResourceTag/${LABELS.run}`]: run };
  const launch = ["ec2:RunInstances"];
  return document(
    allow(
      launch,
      ec2("instance"),
      { [`aws:RequestTag/${LABELS.run}`]: run },
      { StringNotLike: { "ec2:InstanceType": "*.metal*" } },
    ),
    allow(launch, ec2("subnet", "security-group"), { ...ofThisRun, [`aws:ResourceTag/${USE_TAG}`]: SAMPLES }),
    // An interface that exists already may be in any VPC. A new one has no id yet.
    allow(launch, ec2("network-interface"), undefined, { StringNotLike: { "ec2:NetworkInterfaceID": "eni-*" } }),
    allow(launch, ec2("volume"), undefined, { Bool: { "ec2:Encrypted": "true" } }),
    allow(launch, [`arn:${partition}:ec2:${region}::image/*`]),
    // The provider looks up the current Ubuntu when it is given no image.
    allow(["ssm:GetParameters"], [`arn:${partition}:ssm:${region}::parameter/aws/service/canonical/*`]),
    allow(["ec2:CreateTags"], ec2("instance"), { "ec2:CreateAction": "RunInstances" }),
    allow(["ec2:TerminateInstances"], ec2("instance"), ofThisRun),
    allow(["iam:PassRole"], [roleArn(place, "guest")], { "iam:PassedToService": `ec2.${place.dnsSuffix}` }),
    allow(["ssm:SendCommand"], ec2("instance"), {
      [`ssm:resourceTag/${LABELS.run}`]: run,
      [`ssm:resourceTag/${USE_TAG}`]: SAMPLES,
    }),
    allow(["ssm:SendCommand"], [`arn:${partition}:ssm:${region}::document/AWS-RunShellScript`]),
    // These cannot be limited to a resource.
    allow(
      [
        "ec2:DescribeImages",
        "ec2:DescribeInstances",
        "ssm:CancelCommand",
        "ssm:DescribeInstanceInformation",
        "ssm:GetCommandInvocation",
      ],
      ["*"],
      { "aws:RequestedRegion": region },
    ),
    allow(["s3:DeleteObject", "s3:GetObject", "s3:PutObject"], [`${transferArn(place)}/${KEY_PREFIX}*`]),
    // Without it a missing key gives 403, and Inspect's provider handles only 404.
    allow(["s3:ListBucket"], [transferArn(place)]),
  );
}

export function reaperPolicy(place: Place): string {
  const name = roleName(place.run, "reaper");
  const automation = [`automation-definition/${name}:*`, `document/${name}`, "automation-execution/*"];
  return document(
    allow(
      ["ssm:StartAutomationExecution"],
      automation.map((resource) => place.arn("ssm", resource)),
    ),
    allow(["iam:PassRole"], [roleArn(place, "reaper")]),
    allow(["ec2:DescribeInstances"], ["*"]),
    allow(["ec2:StopInstances"], [place.arn("ec2", "instance/*")], { [`aws:ResourceTag/${LABELS.run}`]: place.run }),
  );
}

export function loggerPolicy(place: Place): string {
  const group = place.arn("logs", `log-group:${logGroupName(place.run, "flows")}`);
  // With logs:CreateLogGroup, a late delivery would make the group again after a destroy.
  return document(
    allow(["logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"], [group, `${group}:*`]),
    allow(["logs:DescribeLogGroups"], ["*"]),
  );
}

function trust(principal: object, equal?: Equalities): string {
  return document({
    Effect: "Allow",
    Action: "sts:AssumeRole",
    Principal: principal,
    Condition: equal && { StringEquals: equal },
  });
}

export const trustInstances = (place: Place): string => trust({ Service: `ec2.${place.dnsSuffix}` });

export const trustPrincipals = (arns: string[]): string => trust({ AWS: arns });

/** These services act for every account, so the source must be named. */
export function trustServices(place: Place, ...services: string[]): string {
  return trust(
    { Service: services.map((service) => `${service}.amazonaws.com`) },
    { "aws:SourceAccount": place.accountId },
  );
}
