import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
// Not from the folder's index, which would load the AWS SDK.
import { Cilium } from "../components/kubernetes/cilium.js";
import { GvisorRuntime } from "../components/kubernetes/gvisor-runtime.js";
import { KubernetesFleet } from "../components/kubernetes/kubernetes-fleet.js";
import { RunNamespace } from "../components/kubernetes/run-namespace.js";
import { type EksSettings, kubeconfigOf, quotaOf } from "../core/backends/kubernetes/index.js";
import type { Environment } from "../core/environment/environment.js";
import { ownershipLabels } from "../core/ownership.js";
import { formatProfile } from "../core/profile.js";
import type { Deployment, StackOutputs } from "./deploy.js";

function providerFor(name: string, environment: Environment): k8s.Provider {
  const { context } = environment.settings.kubernetes ?? {};
  return new k8s.Provider(name, { kubeconfig: kubeconfigOf(environment, process.env), context });
}

export function deployRun({ environment, ownership }: Deployment): StackOutputs {
  const { name, count, services, networks, allow, mirrors, settings } = environment;
  const profile = formatProfile(environment.profile);
  const options = { providers: [providerFor("cluster", environment)] };
  const labels = ownershipLabels(ownership, profile);

  const namespace = new RunNamespace(
    ownership.run,
    { profile, allow, mirrors, quota: quotaOf(environment), labels },
    options,
  );
  const nodeSelector = settings.kubernetes?.nodeSelector;
  // The driver waits instead: it can say why a pod does not start, where the provider would only time out.
  new KubernetesFleet(name, { namespace, count, services, networks, nodeSelector, waitUntilReady: false }, options);
  return { namespace: namespace.namespace };
}

async function deployEks(
  { cluster: clusterName, region, subnetIds, create, ...pool }: EksSettings,
  ciliumVersion: string | undefined,
  dependsOn: pulumi.Resource[],
): Promise<pulumi.Output<string> | undefined> {
  const [aws, { GvisorNodePool, PrivateCluster }] = await Promise.all([
    import("@pulumi/aws"),
    import("../components/kubernetes/index.js"),
  ]);
  const providers = [new aws.Provider("eks", { region: region as (typeof aws.Region)[keyof typeof aws.Region] })];
  const cluster =
    create &&
    new PrivateCluster("cluster", { ...create, clusterName, region, subnetIds, ciliumVersion }, { providers });
  new GvisorNodePool(
    "gvisor",
    { ...pool, clusterName: cluster?.clusterName ?? clusterName, subnetIds },
    { providers, dependsOn },
  );
  return cluster?.kubeconfig;
}

export async function deployPlatform(environment: Environment): Promise<StackOutputs> {
  const { eks, cilium, runtimeClass = true } = environment.settings.kubernetes ?? {};
  const version = cilium ? cilium.version : undefined;
  const existing = eks?.create ? undefined : providerFor("platform", environment);
  const network = existing && cilium !== false ? [new Cilium("network", { version }, { providers: [existing] })] : [];
  const kubeconfig = eks && (await deployEks(eks, version, network));
  if (runtimeClass)
    new GvisorRuntime("gvisor", {}, { providers: [existing ?? new k8s.Provider("platform", { kubeconfig })] });
  return kubeconfig ? { kubeconfig } : {};
}
