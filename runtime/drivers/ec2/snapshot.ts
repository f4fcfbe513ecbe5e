import type { Instance } from "@aws-sdk/client-ec2";
import { SNAPSHOT_TAG, tagValues } from "../../../core/backends/ec2/names.js";
import { InfrastructureError } from "../../../core/errors.js";
import { LABELS } from "../../../core/ownership.js";
import type { LiveService, Sandbox, SnapshotSink } from "../../contract/driver.js";
import { eventually } from "../../system/poll.js";
import { type Cloud, ifMissing, unless } from "./cloud.js";
import { asTags, filter, findInstances, idsOf } from "./inventory.js";
import { invoke } from "./run-command.js";

/** A guest can ignore the request to shut down. */
const GRACE_MS = 60_000;
/** Enough for a guest that does not ignore it to write out what it holds in memory. */
const URGENT_GRACE_MS = 5000;

export async function stopSandbox(cloud: Cloud, { name, services }: Sandbox, graceMs = GRACE_MS): Promise<void> {
  const began = Date.now();
  await eventually({ what: `${name} to stop`, seconds: 900 }, async () => {
    const instances = await findInstances(cloud, filter("instance-id", ...services.map(({ id }) => id)));
    const active = instances.filter(({ State }) => State?.Name !== "stopped");
    const Force = Date.now() - began > graceMs;
    const InstanceIds = idsOf(
      active.filter(({ State }) => State?.Name === "running" || (Force && State?.Name === "stopping")),
    );
    if (InstanceIds.length > 0)
      await cloud.ec2.stopInstances({ InstanceIds, Force }).catch(unless(/^IncorrectInstanceState$/));
    return active.length === 0 || undefined;
  });
}

/** The VPC's default group has no rules, so it takes no new connection. Those that are open end with the instance. */
export async function suspendSandbox(cloud: Cloud, sandbox: Sandbox): Promise<void> {
  const cutOff = async ({ InstanceId, VpcId = "" }: Instance): Promise<void> => {
    const Filters = [filter("vpc-id", VpcId), filter("group-name", "default")];
    const { SecurityGroups = [] } = await cloud.ec2.describeSecurityGroups({ Filters });
    await cloud.ec2.modifyInstanceAttribute({ InstanceId, Groups: SecurityGroups.map(({ GroupId = "" }) => GroupId) });
  };
  const instances = await findInstances(cloud, filter("instance-id", ...sandbox.services.map(({ id }) => id)));
  // The stop is what counts, so it does not wait for the other or fail with it.
  const [stopped] = await Promise.allSettled([stopSandbox(cloud, sandbox, URGENT_GRACE_MS), ...instances.map(cutOff)]);
  if (stopped.status === "rejected") throw stopped.reason;
}

/** Every disk of one instance, at one moment. Resolves only when AWS has all of the data. */
export async function snapshotDisks(cloud: Cloud, InstanceId: string, tags: Record<string, string>): Promise<string[]> {
  const request = {
    InstanceSpecification: { InstanceId },
    Description: tags.Name,
    TagSpecifications: [{ ResourceType: "snapshot" as const, Tags: asTags(tags) }],
  };
  const { Snapshots = [] } = await eventually({ what: `a turn to snapshot ${InstanceId}`, seconds: 1800 }, () =>
    cloud.ec2.createSnapshots(request).catch(unless(/RateExceeded|ConcurrentSnapshotLimit/)),
  );
  const SnapshotIds = Snapshots.map(({ SnapshotId = "" }) => SnapshotId);
  const failed = (why: string): Error =>
    new InfrastructureError({ message: `EBS could not save ${InstanceId}: ${why}`, fix: "Try again." });
  if (SnapshotIds.length === 0) throw failed("it has no EBS disk");
  return eventually({ what: `the snapshots of ${InstanceId}`, seconds: 6 * 3600 }, async () => {
    const seen = (await cloud.ec2.describeSnapshots({ SnapshotIds }).catch(ifMissing))?.Snapshots ?? [];
    const broken = seen.find(({ State }) => State === "error");
    if (broken) throw failed(broken.StateMessage ?? `${broken.SnapshotId} failed`);
    return seen.filter(({ State }) => State === "completed").length === SnapshotIds.length ? SnapshotIds : undefined;
  });
}

/** A snapshot holds only what has reached the disk, so the guest is shut down, or else asked to flush. */
export async function snapshotSandbox(
  cloud: Cloud,
  run: string,
  sandbox: Sandbox,
  sink: SnapshotSink,
  isLast: boolean,
): Promise<void> {
  if (isLast) await stopSandbox(cloud, sandbox);
  const save = async ({ id, name, isRunning }: LiveService): Promise<undefined> => {
    // A guest that has killed its agent must still be saved.
    if (!isLast && isRunning) await invoke(cloud, id, "sync", { signal: AbortSignal.timeout(60_000) }).catch(() => {});
    const labels = {
      [LABELS.run]: run,
      [LABELS.sandbox]: sandbox.name,
      [LABELS.service]: name,
      [SNAPSHOT_TAG]: sink.label,
    };
    const tags = tagValues({ ...labels, Name: `${sink.label}/${sandbox.name}/${name}` });
    for (const snapshot of await snapshotDisks(cloud, id, tags)) sink.reference(name, snapshot);
  };
  await Promise.all(
    sandbox.services.map((service) => sink.part({ service: service.name, name: "disks" }, () => save(service))),
  );
}
