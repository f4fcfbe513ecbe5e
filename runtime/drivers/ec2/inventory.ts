/** What carries a run's tag. */
import type { Filter, Instance, Tag } from "@aws-sdk/client-ec2";
import { LABELS, readOwnership } from "../../../core/ownership.js";
import { GATEWAY_SERVICE } from "../../../core/service.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { type Cloud, everyPage } from "./cloud.js";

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
  return everyPage(
    (token) => cloud.ec2.describeInstances({ Filters, MaxResults: 1000, ...token }),
    ({ Reservations = [] }) => Reservations.flatMap(({ Instances = [] }) => Instances),
  );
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
  const sandboxes = new Map<string, Sandbox>();
  for (const instance of instances.filter((one) => !isGateway(one) && one.State?.Name !== "shutting-down")) {
    const name = placeOf(instance).sandbox;
    const services = [...(sandboxes.get(name)?.services ?? []), serviceOf(instance)];
    sandboxes.set(name, { name, services: services.sort((a, b) => a.name.localeCompare(b.name)), gateway });
  }
  return [...sandboxes.values()].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** A run's VPC is among the first things that it creates, and the last that a sweep removes. */
export async function labelledRuns(cloud: Cloud): Promise<LabelledRun[]> {
  const labelled = filter(`tag:${LABELS.format}`, "1");
  const instances = await findInstances(cloud, labelled);
  const vpcs = await everyPage(
    (token) => cloud.ec2.describeVpcs({ Filters: [labelled], ...token }),
    ({ Vpcs }) => Vpcs,
  );
  // A VPC has no date, so a run's is that of its oldest instance.
  const dated = [
    ...instances.map((instance) => ({ tags: tagsOf(instance), created: instance.LaunchTime ?? new Date() })),
    ...vpcs.map((vpc) => ({ tags: tagsOf(vpc), created: new Date() })),
  ].sort((a, b) => b.created.getTime() - a.created.getTime());
  const runs = new Map<string, LabelledRun>();
  for (const { tags, created } of dated) {
    const [ownership, profile] = [readOwnership(tags, created), tags[LABELS.profile]];
    if (ownership && profile) runs.set(ownership.run, { ownership, profile, created: created.toISOString() });
  }
  return [...runs.values()];
}
