/** What carries a run's tag. */
import { type Filter, type Instance, paginateDescribeInstances, type Tag } from "@aws-sdk/client-ec2";
import { LABELS } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { byName, groupSandboxes, runsOf } from "../shared/labelled.js";
import { allItems, type Cloud } from "./cloud.js";
import { findVpcs } from "./vpc-parts.js";

export const filter = (Name: string, ...Values: string[]): Filter => ({ Name, Values });
export const ofRun = (run: string): Filter => filter(`tag:${LABELS.run}`, run);

export function tagsOf({ Tags = [] }: { Tags?: Tag[] }): Record<string, string> {
  return Object.fromEntries(Tags.map(({ Key = "", Value = "" }) => [Key, Value]));
}

export function asTags(tags: Record<string, string>): Tag[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export const idsOf = (instances: Instance[]): string[] => instances.map(({ InstanceId = "" }) => InstanceId);

/** A terminated instance stays listed for an hour. */
export async function findInstances(cloud: Cloud, ...filters: Filter[]): Promise<Instance[]> {
  await cloud.requireAccount();
  const Filters = [
    ...filters,
    filter("instance-state-name", "pending", "running", "stopping", "stopped", "shutting-down"),
  ];
  const pages = paginateDescribeInstances({ client: cloud.ec2 }, { Filters, MaxResults: 1000 });
  return (await allItems(pages, "Reservations")).flatMap(({ Instances = [] }) => Instances);
}

export function isGateway(instance: Instance): boolean {
  return tagsOf(instance)[LABELS.service] === GATEWAY_SERVICE;
}

/** An instance that a harness started without the plugin is a sandbox of its own. */
export function placeOf(instance: Instance): { sandbox: string; service: string } {
  const tags = tagsOf(instance);
  const sandbox = (tags[LABELS.sandbox] ?? `${instance.InstanceId}`).replace(/^\.|[^\w.-]/g, "_");
  return { sandbox, service: tags[LABELS.service] ?? "default" };
}

function serviceOf(instance: Instance): LiveService {
  const { InstanceId: id = "", ImageId: image = "", State } = instance;
  // An AMI's id always means the same content.
  return { name: placeOf(instance).service, id, isRunning: State?.Name === "running", image, imageDigest: image };
}

export function sandboxesOf(instances: Instance[]): Sandbox[] {
  const gateway = instances.filter(isGateway).map(serviceOf)[0];
  const members = instances
    .filter((instance) => !isGateway(instance) && instance.State?.Name !== "shutting-down")
    .map((instance) => ({ sandbox: placeOf(instance).sandbox, service: serviceOf(instance) }))
    .sort((a, b) => byName(a.service, b.service));
  return groupSandboxes(members).map((sandbox) => ({ ...sandbox, gateway }));
}

/** A run's VPC is among the first things that it creates, and the last that a sweep removes. */
export async function labelledRuns(cloud: Cloud): Promise<LabelledRun[]> {
  const labelled = filter(`tag:${LABELS.format}`, "1");
  const instances = await findInstances(cloud, labelled);
  const vpcs = await findVpcs(cloud, labelled);
  return runsOf([
    ...instances.map((instance) => ({ labels: tagsOf(instance), created: instance.LaunchTime })),
    ...vpcs.map((vpc) => ({ labels: tagsOf(vpc), uniqueId: vpc.VpcId })),
  ]);
}
