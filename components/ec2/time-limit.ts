import * as aws from "@pulumi/aws";
import * as pulumi from "@pulumi/pulumi";
import { roleName } from "../../core/backends/ec2/names.js";
import { InputError } from "../../core/errors.js";
import { reaperPolicy, trustServices } from "./policies.js";
import { roleWithPolicy } from "./roles.js";
import { type AwsScope, Place } from "./scope.js";

export interface TimeLimitArgs {
  scope: AwsScope;
  /** When every instance of the run is stopped, in ISO 8601. Give this or `ttlSeconds`. */
  expires?: string;
  /** How long each instance may run, counted from its own start. */
  ttlSeconds?: number;
}

/** The rules pin this document (policy-packs/reviewed), so a change here needs a review there. */
const SCRIPT = `import time
import boto3
from botocore.exceptions import ClientError

def stop_overdue(event, context):
    ec2 = boto3.client("ec2")
    filters = [
        {"Name": "tag:sandfleet.run", "Values": [event["Run"]]},
        {"Name": "instance-state-name", "Values": ["running"]},
    ]
    overdue = [
        instance["InstanceId"]
        for page in ec2.get_paginator("describe_instances").paginate(Filters=filters)
        for reservation in page["Reservations"]
        for instance in reservation["Instances"]
        if time.time() - instance["LaunchTime"].timestamp() >= int(event["Seconds"])
    ]
    failed = {}
    for start in range(0, len(overdue), 50):
        some = overdue[start:start + 50]
        try:
            ec2.stop_instances(InstanceIds=some, Force=True)
        except ClientError:
            # One instance that cannot be stopped fails the call for all.
            for instance in some:
                try:
                    ec2.stop_instances(InstanceIds=[instance], Force=True)
                except ClientError as error:
                    failed[instance] = error.response["Error"]["Code"]
    if failed:
        raise RuntimeError(f"could not stop {failed}")
    return {"Stopped": overdue}
`;

const AUTOMATION = {
  schemaVersion: "0.3",
  description: "Stops the instances of a sandfleet run that have been running for the given time.",
  assumeRole: "{{ Role }}",
  parameters: { Role: { type: "String" }, Run: { type: "String" }, Seconds: { type: "String" } },
  mainSteps: [
    {
      name: "stop",
      action: "aws:executeScript",
      inputs: {
        Runtime: "python3.11",
        Handler: "stop_overdue",
        InputPayload: { Run: "{{ Run }}", Seconds: "{{ Seconds }}" },
        Script: SCRIPT,
      },
    },
  ],
};

/**
 * Stops the run's instances from AWS's side, whoever started them and whatever they do. They are found by tag, since a
 * harness's have no ids in advance, and stopped rather than terminated, so that their disks can still be saved.
 */
export class TimeLimit extends pulumi.ComponentResource {
  constructor(name: string, args: TimeLimitArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:TimeLimit", name, {}, opts);
    const place = new Place(args.scope);
    const { expires, ttlSeconds = 0 } = args;
    if (expires === undefined ? !(ttlSeconds > 0) : Number.isNaN(Date.parse(expires))) {
      throw new InputError({
        message: `${name} has no time limit`,
        fix: "Give `expires` as a time, or `ttlSeconds` above 0.",
      });
    }
    const own = roleName(place.run, "reaper");
    const [role, policy] = roleWithPolicy(this, name, place, {
      purpose: "reaper",
      trust: trustServices(place, "scheduler", "ssm"),
      policy: reaperPolicy(place),
    });
    const automation = new aws.ssm.Document(
      `${name}/time-limit-automation`,
      {
        name: own,
        documentType: "Automation",
        content: JSON.stringify(AUTOMATION),
        tags: place.tags(`${name}/time-limit-automation`),
      },
      { parent: this },
    );
    const parameters = {
      Role: [place.arn("iam", `role/${own}`)],
      Run: [place.run],
      Seconds: [`${expires === undefined ? Math.ceil(ttlSeconds) : 0}`],
    };
    new aws.scheduler.Schedule(
      `${name}/time-limit`,
      {
        name: own,
        scheduleExpression: "rate(5 minutes)",
        startDate: expires && new Date(expires).toISOString().replace(/\.\d+/, ""),
        flexibleTimeWindow: { mode: "OFF" },
        target: {
          arn: `arn:${place.partition}:scheduler:::aws-sdk:ssm:startAutomationExecution`,
          roleArn: role.arn,
          input: JSON.stringify({ DocumentName: own, Parameters: parameters }),
        },
      },
      { parent: this, dependsOn: [policy, automation] },
    );
    this.registerOutputs({});
  }
}
