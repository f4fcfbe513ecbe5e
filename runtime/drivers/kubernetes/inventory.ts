/** What the cluster holds of a run, found by label. */
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { LABELS, readOwnership } from "../../../core/ownership.js";
import { append } from "../../../policy-packs/rules/kubernetes/objects.js";
import { INSTANCE_LABEL } from "../../../policy-packs/rules/kubernetes/types.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { ADMISSION, CILIUM, type Cluster, CORE, type Named } from "./cluster.js";

export type Pod = V1Pod & Named;

const NAMESPACES = `${CORE}/namespaces`;
/** They are outside the namespace, and must outlast it. */
export const GUARDS = [
  `${ADMISSION}/validatingadmissionpolicybindings`,
  `${ADMISSION}/validatingadmissionpolicies`,
  `${CILIUM}/ciliumclusterwidenetworkpolicies`,
];

export const ofRun = (run: string): Record<string, string> => ({ labelSelector: `${LABELS.run}=${run}` });

export async function listRuns(cluster: Cluster): Promise<LabelledRun[]> {
  const lists = await Promise.all(
    [NAMESPACES, ...GUARDS].map((kind) => cluster.list(kind, { labelSelector: LABELS.run })),
  );
  const runs = lists.flat().flatMap(({ metadata: { annotations = {}, creationTimestamp } }) => {
    const created = new Date(creationTimestamp ?? 0);
    const ownership = readOwnership(annotations, created);
    return ownership ? [{ ownership, profile: annotations[LABELS.profile] ?? "", created: created.toISOString() }] : [];
  });
  return [...new Map(runs.map((run) => [run.ownership.run, run])).values()];
}

/** A run's namespace has the run's id as its name. One of that name without the label is a stranger's. */
export async function listPods(cluster: Cluster, run: string, query?: Record<string, string>): Promise<Pod[]> {
  const namespace = await cluster.find<Named>(`${NAMESPACES}/${run}`);
  if (namespace?.metadata.labels?.[LABELS.run] !== run) return [];
  const pods = await cluster.list<V1Pod>(`${NAMESPACES}/${run}/pods`, query);
  return pods.filter(({ metadata }) => !metadata.deletionTimestamp);
}

/** The first container is the service, as it is for Inspect, and has the service's name. */
function serviceOf({ metadata, spec, status }: Pod): LiveService {
  const [{ name = "", image = "" } = {}] = spec?.containers ?? [];
  const state = status?.containerStatuses?.find((container) => container.name === name);
  const imageDigest = /sha256:[0-9a-f]{64}/.exec(state?.imageID ?? "")?.[0];
  return {
    name,
    id: metadata.name,
    host: spec?.nodeName,
    isRunning: state?.state?.running !== undefined,
    image,
    imageDigest,
  };
}

export function instanceOf({ metadata }: Named): string {
  return metadata.labels?.[INSTANCE_LABEL] ?? metadata.name;
}

export function sandboxesOf(pods: Pod[]): Sandbox[] {
  const groups = new Map<string, Pod[]>();
  for (const pod of pods) append(groups, instanceOf(pod), pod);
  const sandboxes = [...groups].map(([instance, members]) => {
    const adopted = members[0]?.metadata.annotations?.[LABELS.sandbox] ?? "";
    return { name: /^[a-z][a-z0-9-]*$/.test(adopted) ? adopted : instance, services: members.map(serviceOf) };
  });
  return sandboxes.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

const NAMESPACE_POLLS = 120;

/** The guards go only once the namespace has: its own policies may be deleted before its pods. */
export async function sweep(cluster: Cluster, run: string): Promise<string[]> {
  const namespaces = await cluster.list(NAMESPACES, ofRun(run));
  for (const { metadata } of namespaces) {
    const path = `${NAMESPACES}/${metadata.name}`;
    if (!metadata.deletionTimestamp) await cluster.remove(path);
    for (let polls = 0; polls < NAMESPACE_POLLS && (await cluster.find(path)); polls++) await sleep(250);
  }
  if (namespaces.length > 0) return namespaces.map(({ metadata }) => `namespace ${metadata.name}`);

  const found: string[] = [];
  for (const kind of GUARDS) {
    for (const { metadata } of await cluster.list(kind, ofRun(run))) {
      await cluster.remove(`${kind}/${metadata.name}`);
      found.push(`${kind.split("/").at(-1)} ${metadata.name}`);
    }
  }
  return found;
}
