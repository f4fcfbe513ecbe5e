/** These tests run on moto in the lab, or on a real account when scripts/test-ec2-account starts them. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CloudWatchLogs } from "@aws-sdk/client-cloudwatch-logs";
import { EC2 } from "@aws-sdk/client-ec2";
import { IAM } from "@aws-sdk/client-iam";
import {
  paginateListFirewallDomainLists,
  paginateListFirewallRuleGroups,
  paginateListResolverQueryLogConfigs,
  Route53Resolver,
} from "@aws-sdk/client-route53resolver";
import { S3 } from "@aws-sdk/client-s3";
import { Scheduler } from "@aws-sdk/client-scheduler";
import { SSM } from "@aws-sdk/client-ssm";
import { parse } from "yaml";
import { allItems } from "../../../runtime/drivers/ec2/cloud.js";
import { ROOT } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";

const real = process.env.SANDFLEET_LAB === undefined ? process.env.SANDFLEET_REAL_EC2?.split(" ") : undefined;
export const IS_LAB = real === undefined;
if (IS_LAB) requireLab("aws");

const [accountId = "123456789012", region = "us-east-1", realImage] = real ?? [];
export const SETTINGS = { accountId, region };
export const ec2 = new EC2({ region });
export const ssm = new SSM({ region });
const logs = new CloudWatchLogs({ region });
export const TIMEOUT = IS_LAB ? 600_000 : 2_400_000;

/** An example under another name. A container stands in for each VM in the lab, so the named probes rightly fail there. */
export function example(level: string, name: string, probes = ["probe-kernel"], more = {}) {
  const text = readFileSync(join(ROOT, `stacks/examples/ec2-${level}.yaml`), "utf8");
  const file = parse(realImage ? text.replace(/ami-\w+/g, realImage) : text);
  const exceptions = probes.map((rule) => ({
    rule,
    resource: "default",
    reason: "a stand-in",
    owner: "lab",
    expires: "2999-01-01",
  }));
  return { ...file, name, ec2: { ...file.ec2, ...SETTINGS }, exceptions: IS_LAB ? exceptions : [], ...more };
}

export const ofRun = (run: string) => ({ Filters: [{ Name: "tag:sandfleet.run", Values: [run] }] });

export async function instancesOf(run: string, sandbox?: string) {
  const { Reservations = [] } = await ec2.describeInstances(ofRun(run));
  return Reservations.flatMap(({ Instances = [] }) => Instances).filter(
    ({ State, Tags = [] }) =>
      State?.Name !== "terminated" && (sandbox === undefined || Tags.some(({ Value }) => Value === sandbox)),
  );
}

export async function snapshotsOf(run: string) {
  return (await ec2.describeSnapshots(ofRun(run))).Snapshots ?? [];
}

/** Whatever mentions the run in the account's listings, snapshots apart. It does not search as the sweep does. */
export async function leftovers(run: string) {
  const iam = new IAM({ region });
  const resolver = { client: new Route53Resolver({ region }) };
  const lists = await Promise.all([
    instancesOf(run),
    ...(
      [
        "Vpcs",
        "Subnets",
        "RouteTables",
        "SecurityGroups",
        "VpcEndpoints",
        "InternetGateways",
        "NatGateways",
        "Addresses",
        "Volumes",
        "FlowLogs",
      ] as const
    ).map(async (kind) => Reflect.get(await (ec2[`describe${kind}`] as (input: object) => Promise<object>)({}), kind)),
    iam.listRoles({ MaxItems: 1000 }).then(({ Roles }) => Roles),
    iam.listInstanceProfiles({ MaxItems: 1000 }).then(({ InstanceProfiles }) => InstanceProfiles),
    new S3({ region }).listBuckets({}).then(({ Buckets }) => Buckets),
    new Scheduler({ region }).listSchedules({}).then(({ Schedules }) => Schedules),
    ssm
      .listDocuments({ Filters: [{ Key: "Owner", Values: ["Self"] }] })
      .then(({ DocumentIdentifiers }) => DocumentIdentifiers),
    logs.describeLogGroups({ logGroupNamePrefix: "/aws/vendedlogs/" }).then(({ logGroups }) => logGroups),
    allItems(paginateListFirewallRuleGroups(resolver, {}), "FirewallRuleGroups"),
    allItems(paginateListFirewallDomainLists(resolver, {}), "FirewallDomainLists"),
    allItems(paginateListResolverQueryLogConfigs(resolver, {}), "ResolverQueryLogConfigs"),
  ]);
  const items = lists.flat().map((item) => JSON.stringify(item) ?? "");
  return items.filter((item) => item.includes(run) && !/"State":"deleted"/i.test(item));
}
