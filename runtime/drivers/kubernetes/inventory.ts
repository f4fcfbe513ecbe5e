import type { V1Pod } from "@kubernetes/client-node";
import { LABELS } from "../../../core/ownership.js";
import { INSTANCE_LABEL } from "../../../policy-packs/rules/kubernetes/types.js";
import type { LabelledRun, LiveService, Sandbox } from "../../contract/driver.js";
import { poll } from "../../system/poll.js";
import { groupSandboxes, runsOf } from "../shared/labelled.js";
import { ADMISSION, CILIUM, type Cluster, CORE, type Named, NETWORKING } from "./cluster.js";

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
  return runsOf(
    lists.flat().map(({ metadata: { annotations = {}, creationTimestamp, uid } }) => ({
      labels: annotations,
      created: creationTimestamp && new Date(creationTimestamp),
      uniqueId: uid,
    })),
  );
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

/** The guard names a harness's sandbox, on each of its pods, as it adopts it. */
function sandboxNameOf(pod: Pod): string {
  const adopted = pod.metadata.annotations?.[LABELS.sandbox] ?? "";
  return /^[a-z][a-z0-9-]*$/.test(adopted) ? adopted : instanceOf(pod);
}

export function sandboxesOf(pods: Pod[]): Sandbox[] {
  // The pods of one instance are one sandbox, even while only some of them have been renamed.
  const names = new Map(pods.toReversed().map((pod) => [instanceOf(pod), sandboxNameOf(pod)]));
  return groupSandboxes(pods.map((pod) => ({ sandbox: `${names.get(instanceOf(pod))}`, service: serviceOf(pod) })));
}

/** A plain policy goes with its namespace, in no order on older clusters, so the pods must have gone before. */
async function removePods(cluster: Cluster, namespace: string): Promise<void> {
  const path = `${NAMESPACES}/${namespace}/pods`;
  await cluster.remove(path);
  await poll({ seconds: 30, longestPauseMs: 250 }, async () => (await cluster.list(path)).length === 0 || undefined);
}

/** The guards go only once the namespace has: its own policies may be deleted before its pods. */
export async function sweep(cluster: Cluster, run: string): Promise<string[]> {
  const namespaces = await cluster.list(NAMESPACES, ofRun(run));
  for (const { metadata } of namespaces) {
    const path = `${NAMESPACES}/${metadata.name}`;
    if (!metadata.deletionTimestamp) {
      const plainPolicies = await cluster.list(`${NETWORKING}/namespaces/${metadata.name}/networkpolicies`);
      if (plainPolicies.length > 0) await removePods(cluster, metadata.name);
      await cluster.remove(path);
    }
    await poll({ seconds: 30, longestPauseMs: 250 }, async () => ((await cluster.find(path)) ? undefined : "gone"));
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
