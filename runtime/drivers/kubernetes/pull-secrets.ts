/** The driver copies pull secrets from the cluster into a run's namespace, so that no state or record holds them. */
import type { V1Secret } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { PULL_SECRETS_GATE, pullSecretName } from "../../../components/kubernetes/names.js";
import { InfrastructureError } from "../../../core/errors.js";
import { eventually } from "../../system/poll.js";
import { ApiError, type Cluster, CORE } from "./cluster.js";
import { listPods } from "./inventory.js";

const REGISTRY_TYPES = ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"];
const CONFLICT = 409;

/** The Secret that the settings name as `NAMESPACE/NAME`. One of any other type is never copied. */
export async function readPullSecret(cluster: Cluster, source: string): Promise<V1Secret> {
  const [namespace, name] = source.split("/");
  const secret = await cluster.find<V1Secret>(`${CORE}/namespaces/${namespace}/secrets/${name}`);
  if (secret && REGISTRY_TYPES.includes(secret.type ?? "")) return secret;
  throw new InfrastructureError({
    message: secret ? `the Secret ${source} is not for a registry` : `the cluster has no Secret ${source}`,
    fix: `Make it with \`kubectl --namespace ${namespace} create secret docker-registry ${name}\`.`,
  });
}

function unlessPresent(error: unknown): void {
  if (!(error instanceof ApiError && error.status === CONFLICT)) throw error;
}

/** Gives the secrets to the run's own pods, which wait for them, and through the default account to a harness's. */
export async function supplyPullSecrets(
  cluster: Cluster,
  run: string,
  sources: string[],
  signal?: AbortSignal,
): Promise<void> {
  if (sources.length === 0) return;
  const root = `${CORE}/namespaces/${run}`;
  for (const source of sources) {
    const { type, data } = await readPullSecret(cluster, source);
    await cluster
      .send("POST", `${root}/secrets`, { metadata: { name: pullSecretName(source) }, type, data })
      .catch(unlessPresent);
  }
  const account = `${root}/serviceaccounts/default`;
  await eventually({ seconds: 60, signal, what: "the namespace's default account" }, () => cluster.find(account));
  await cluster.send("PATCH", account, {
    imagePullSecrets: sources.map((source) => ({ name: pullSecretName(source) })),
  });

  await pLimit(8).map(await listPods(cluster, run), async ({ metadata, spec }) => {
    const gates = spec?.schedulingGates ?? [];
    const schedulingGates = gates.filter(({ name }) => name !== PULL_SECRETS_GATE);
    if (schedulingGates.length < gates.length)
      await cluster.send("PATCH", `${root}/pods/${metadata.name}`, { spec: { schedulingGates } });
  });
}
