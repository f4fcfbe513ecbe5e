import { delimiter } from "node:path";
import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
// Not from the folder's index, which would load the AWS SDK.
import { Cilium } from "../components/kubernetes/cilium.js";
import { GvisorRuntime } from "../components/kubernetes/gvisor-runtime.js";
import { KubernetesFleet } from "../components/kubernetes/kubernetes-fleet.js";
import { PULL_SECRETS_GATE, pullSecretName } from "../components/kubernetes/names.js";
import { RunNamespace } from "../components/kubernetes/run-namespace.js";
import {
  type CiliumSettings,
  type EksSettings,
  kubeconfigOf,
  quotaOf,
  usesPlainPolicies,
} from "../core/backends/kubernetes/index.js";
import type { Environment } from "../core/environment/environment.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import type { Deployment, StackOutputs } from "./deploy.js";

/** The provider takes one file or none, and with none it reads KUBECONFIG as kubectl does, lists included. */
function providerFor(name: string, kubeconfig: string | undefined, context: string | undefined): k8s.Provider {
  const isOneFile = kubeconfig !== undefined && !kubeconfig.includes(delimiter);
  // For an input that is left out, the SDK would put the variable's text in its place.
  return new k8s.Provider(name, { kubeconfig: isOneFile ? kubeconfig : "", context });
}

function configuredProvider(name: string, environment: Environment): k8s.Provider {
  return providerFor(name, kubeconfigOf(environment, process.env), environment.settings.kubernetes?.context);
}

/** A driver gives the engine its kubeconfig, so the state names no file and any machine can end the run. */
export function deployRun({ environment, ownership, placement }: Deployment<{ context: string }>): StackOutputs {
  const { name, count, services, networks, allow, mirrors, settings } = environment;
  const { nodeSelector, disk, evictable, imagePullSecrets = [] } = settings.kubernetes ?? {};
  const profile = formatProfile(environment.profile);
  const provider = placement
    ? providerFor("cluster", undefined, placement.context)
    : configuredProvider("cluster", environment);
  const options = { providers: [provider] };

  const limits = {
    profile,
    allow,
    mirrors,
    quota: quotaOf(environment),
    disk,
    evictable,
    plainPolicies: usesPlainPolicies(environment),
    labels: ownershipLabels(ownership, profile),
  };
  const pulls = imagePullSecrets.length > 0 && {
    imagePullSecrets: imagePullSecrets.map(pullSecretName),
    schedulingGates: placement && [PULL_SECRETS_GATE],
  };
  // The driver waits instead: it can say why a pod does not start, where the provider would only time out.
  const contents = { count, services, networks, nodeSelector, ...pulls, waitUntilReady: false };
  const run = new RunNamespace(
    ownership.run,
    limits,
    options,
    (namespace) => new KubernetesFleet(name, { namespace, ...contents }, options),
  );
  return { namespace: run.namespace };
}

async function deployEks(
  { cluster: clusterName, region, subnetIds, create, ...pool }: EksSettings,
  { version: ciliumVersion, podRange, registry: ciliumRegistry }: CiliumSettings,
  dependsOn: pulumi.Resource[],
): Promise<pulumi.Output<string> | undefined> {
  const [aws, { GvisorNodePool, PrivateCluster }] = await Promise.all([
    import("@pulumi/aws"),
    import("../components/kubernetes/index.js"),
  ]);
  const providers = [new aws.Provider("eks", { region: region as (typeof aws.Region)[keyof typeof aws.Region] })];
  const cluster =
    create &&
    new PrivateCluster(
      "cluster",
      { ...create, clusterName, region, subnetIds, ciliumVersion, podRange, ciliumRegistry },
      { providers },
    );
  new GvisorNodePool(
    "gvisor",
    { ...pool, clusterName: cluster?.clusterName ?? clusterName, region, subnetIds },
    { providers, dependsOn },
  );
  return cluster?.kubeconfig;
}

export async function deployPlatform(environment: Environment): Promise<StackOutputs> {
  const { eks, cilium, runtimeClass = true } = environment.settings.kubernetes ?? {};
  const chart = cilium || {};
  const hasChart = cilium !== false && !usesPlainPolicies(environment);
  const existing = eks?.create ? undefined : configuredProvider("platform", environment);
  const network = existing && hasChart ? [new Cilium("network", chart, { providers: [existing] })] : [];
  const kubeconfig = eks && (await deployEks(eks, chart, network));
  if (runtimeClass)
    new GvisorRuntime("gvisor", {}, { providers: [existing ?? new k8s.Provider("platform", { kubeconfig })] });
  return kubeconfig ? { kubeconfig } : {};
}
