import type { CoreV1Event } from "@kubernetes/client-node";
import { usesPlainPolicies } from "../../../core/backends/kubernetes/index.js";
import type { Environment } from "../../../core/environment/environment.js";
import { InfrastructureError, type Problem, RejectedError } from "../../../core/errors.js";
import { partName } from "../../../core/exceptions.js";
import type { Diagnostic } from "../../contract/driver.js";
import { poll } from "../../system/poll.js";
import { ApiError, CILIUM, type Cluster, CORE } from "./cluster.js";
import { listPods, type Pod } from "./inventory.js";
import { supplyPullSecrets } from "./pull-secrets.js";

const POLL_MS = 500;
/** Long enough for an autoscaler to add a node, and for that node to pull a large image. */
const PATIENCE_SECONDS = 600;
const HOPELESS =
  /^(ErrImageNeverPull|ImagePullBackOff|InvalidImageName|CreateContainer(Config)?Error|CrashLoopBackOff|RunContainerError)$/;

export function explainFailure(diagnostics: Diagnostic[]): (Problem & { path?: string[] }) | undefined {
  for (const { resource = "", message } of diagnostics) {
    const name = partName(resource);
    if (/runtimeclasses\S* "gvisor" already exists/.test(message))
      return {
        message: "the cluster already has a RuntimeClass gvisor",
        fix: "Set `kubernetes.runtimeClass: false` to use that one.",
      };
    if (/cannot re-?use a name that is still in use/.test(message))
      return {
        message: "the cluster already has a release of Cilium",
        fix: "Set `kubernetes.cilium: false` to use that one.",
      };
    const quota = /exceeded quota: .*/.exec(message)?.[0];
    if (quota)
      return {
        path: ["kubernetes", "quota"],
        message: `${name} was refused: ${quota}`,
        fix: "Raise `kubernetes.quota`.",
      };
    const refusal = /(?:denied (?:the )?request: |violates PodSecurity ).*/.exec(message)?.[0];
    if (refusal) {
      const fix = "Change the service. Admission has no exceptions.";
      return {
        path: ["services", name],
        message: `admission refused ${name}: ${refusal.replace(/^denied.*?: /, "")}`,
        fix,
      };
    }
  }
  return undefined;
}

/** Whether the API server refuses, in a rehearsal, one object of each kind that the run's admission policies hold. */
export async function admissionRefuses(cluster: Cluster, run: string, environment: Environment): Promise<boolean> {
  const metadata = { name: "sandfleet-rehearsal" };
  const rehearsals: [string, object][] = [
    [
      `/apis/batch/v1/namespaces/${run}/jobs`,
      {
        metadata,
        spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "none", image: "none" }] } } },
      },
    ],
    [`${CORE}/namespaces/${run}/services`, { metadata, spec: { clusterIP: "None" } }],
  ];
  if (!usesPlainPolicies(environment)) {
    const spec = { endpointSelector: {}, egress: [{}] };
    const policy = { apiVersion: "cilium.io/v2", kind: "CiliumNetworkPolicy", metadata, spec };
    rehearsals.push([`${CILIUM}/namespaces/${run}/ciliumnetworkpolicies`, policy]);
  }
  const refusals = rehearsals.map(([path, object]) =>
    cluster.send("POST", `${path}?dryRun=All`, object).then(
      () => false,
      (error: unknown) =>
        error instanceof ApiError && error.message.includes("sandfleet: ") ? true : Promise.reject(error),
    ),
  );
  return (await Promise.all(refusals)).every(Boolean);
}

/** The API server takes a second or two to act on a new admission policy. */
async function waitForAdmission(
  cluster: Cluster,
  run: string,
  environment: Environment,
  signal?: AbortSignal,
): Promise<void> {
  const pace = { seconds: 60, signal, longestPauseMs: POLL_MS };
  if (await poll(pace, async () => (await admissionRefuses(cluster, run, environment)) || undefined)) return;
  throw new RejectedError({
    message: "the cluster does not enforce the run's admission policies",
    fix: "Enable its ValidatingAdmissionPolicy plugin.",
  });
}

function hopelessReason({ status }: Pod): string | undefined {
  const [{ waiting, terminated } = {}] = status?.containerStatuses?.map(({ state }) => state) ?? [];
  if (HOPELESS.test(waiting?.reason ?? "")) return `${waiting?.reason}: ${waiting?.message}`;
  if (terminated) return `it ended with status ${terminated.exitCode} (${terminated.message ?? terminated.reason})`;
  return status?.phase === "Failed" ? `${status.reason}: ${status.message}` : undefined;
}

async function lastWarning(cluster: Cluster, run: string, { metadata }: Pod): Promise<string> {
  const fieldSelector = `type=Warning,involvedObject.name=${metadata.name}`;
  return (
    (await cluster.list<CoreV1Event>(`${CORE}/namespaces/${run}/events`, { fieldSelector })).at(-1)?.message ??
    "it is not ready"
  );
}

function didNotStart({ metadata }: Pod, reason: string): InfrastructureError {
  return new InfrastructureError({
    message: `${metadata.name} did not start: ${reason}`,
    fix: "Check the service's image and command, which must keep running. Its log and events are in the run's snapshot.",
  });
}

export async function waitUntilReady(
  cluster: Cluster,
  run: string,
  environment: Environment,
  signal?: AbortSignal,
): Promise<void> {
  await waitForAdmission(cluster, run, environment, signal);
  await supplyPullSecrets(cluster, run, environment.settings.kubernetes?.imagePullSecrets ?? [], signal);
  let failureSoFar: InfrastructureError | undefined;
  const isReady = await poll({ seconds: PATIENCE_SECONDS, signal, longestPauseMs: POLL_MS }, async () => {
    const waiting = (await listPods(cluster, run)).filter(
      ({ status }) => !status?.conditions?.some((one) => one.type === "Ready" && one.status === "True"),
    );
    const pod = waiting.find(hopelessReason) ?? waiting[0];
    if (!pod) return true;
    const reason = hopelessReason(pod);
    if (reason !== undefined) throw didNotStart(pod, reason);
    const warning = await lastWarning(cluster, run, pod);
    failureSoFar = didNotStart(pod, warning);
    if (/no runtime for .* is configured/.test(warning)) throw failureSoFar;
    return undefined;
  });
  if (!isReady) throw failureSoFar;
}
