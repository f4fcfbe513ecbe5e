/** Runs and sandboxes, as the labels on a back end's resources tell of them. */
import { createHash } from "node:crypto";
import { isRunId, LABELS, readOwnership } from "../../../core/ownership.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { homePath, readIfPresent, writeOnce } from "../../system/home.js";

export interface LabelledResource {
  labels: Readonly<Record<string, string | undefined>>;
  /** When it was created, where the back end records that. */
  created?: Date;
  /** For one with no date: an id that the back end never gives to another resource. */
  uniqueId?: string;
}

/** No earlier than the resource's creation, so a time limit that counts from here is never cut short. */
function firstSeen(uniqueId: string): Date {
  const file = homePath("first-seen", createHash("sha256").update(uniqueId).digest("hex"));
  writeOnce(file, new Date().toISOString());
  return new Date(`${readIfPresent(file)}`);
}

/** When each of a run's resources was created, oldest first. Undated ones count only if nothing else dates the run. */
function dated(resources: LabelledResource[]): { labels: LabelledResource["labels"]; created: Date }[] {
  const known = resources.flatMap(({ labels, created }) => (created ? [{ labels, created }] : []));
  const guessed = (): typeof known =>
    resources.map(({ labels, uniqueId }) => {
      const needsDate = uniqueId !== undefined && labels[LABELS.ttl] !== undefined;
      return { labels, created: needsDate ? firstSeen(uniqueId) : new Date() };
    });
  return (known.length > 0 ? known : guessed()).sort((a, b) => a.created.getTime() - b.created.getTime());
}

/**
 * A run was created with its oldest resource. Its newest speaks for the rest, so the time limit of a stack that plain
 * `pulumi up` deploys starts again whenever an update adds or replaces something.
 */
export function runsOf(resources: LabelledResource[]): LabelledRun[] {
  const byRun = new Map<string, LabelledResource[]>();
  for (const resource of resources) {
    const run = readOwnership(resource.labels, new Date())?.run;
    if (run === undefined || resource.labels[LABELS.profile] === undefined) continue;
    byRun.set(run, byRun.get(run) ?? []);
    byRun.get(run)?.push(resource);
  }
  const runs = [...byRun.values()].flatMap((ofOneRun) => {
    const inOrder = dated(ofOneRun);
    const oldest = inOrder[0];
    const newest = inOrder.at(-1);
    const ownership = newest && readOwnership(newest.labels, newest.created);
    if (!oldest || !ownership) return [];
    return [{ ownership, profile: `${newest.labels[LABELS.profile]}`, created: oldest.created.toISOString() }];
  });
  return [...runs, ...newerRunsOf(resources)];
}

/** The runs that a later release labelled. Nothing but their ids is read, since the rest may mean something else. */
function newerRunsOf(resources: LabelledResource[]): LabelledRun[] {
  const runs = new Map<string, LabelledRun>();
  for (const { labels } of resources) {
    const run = labels[LABELS.run] ?? "";
    const newerFormat = Number(labels[LABELS.format]);
    if (newerFormat > 1 && isRunId(run))
      runs.set(run, { ownership: { run, owner: "" }, profile: "", created: "", newerFormat });
  }
  return [...runs.values()];
}

/** Sorts `box-2` before `box-10`. */
export function byName(a: { name: string }, b: { name: string }): number {
  return a.name.localeCompare(b.name, "en", { numeric: true });
}

export interface Member {
  sandbox: string;
  service: LiveService;
  isGateway?: boolean;
}

/** Sandboxes in order of their names. Each one's services keep the order in which they are given. */
export function groupSandboxes(members: Member[]): Sandbox[] {
  const sandboxes = new Map<string, Sandbox>();
  for (const { sandbox: name, service, isGateway } of members) {
    const sandbox = sandboxes.get(name) ?? { name, services: [] };
    sandboxes.set(name, sandbox);
    if (isGateway) sandbox.gateway = service;
    else sandbox.services.push(service);
  }
  return [...sandboxes.values()].sort(byName);
}
