import type { Readable } from "node:stream";
import type { V1Pod } from "@kubernetes/client-node";
import { usesPlainPolicies } from "../../../core/backends/kubernetes/index.js";
import { causeOf, InfrastructureError } from "../../../core/errors.js";
import { at } from "../../../policy-packs/rules/kubernetes/objects.js";
import { INSTANCE_LABEL } from "../../../policy-packs/rules/kubernetes/types.js";
import { field } from "../../../policy-packs/values.js";
import type {
  Checkup,
  Driver,
  ExecOptions,
  ExecResult,
  LabelledRun,
  LiveService,
  Place,
  RunContext,
  Sandbox,
  SnapshotSink,
  Target,
} from "../../contract/driver.js";
import type { EgressLog, ProbeAim } from "../../contract/egress.js";
import type { Harness } from "../../contract/harness.js";
import type { Surroundings } from "../../contract/surroundings.js";
import { checkpointVariables } from "../../pulumi/state-store.js";
import { progress } from "../../system/progress.js";
import { SharedReading } from "../shared/live-readings.js";
import { checkCluster } from "./checkup.js";
import { APPS, CILIUM, Cluster, CORE, type Named, NETWORKING, RBAC } from "./cluster.js";
import { type ContainerAddress, execIn } from "./exec.js";
import { filesOf, snapshotPod } from "./files.js";
import { freeze } from "./freeze.js";
import { hubbleLog } from "./hubble.js";
import { instanceOf, listPods, listRuns, ofRun, sandboxesOf, sweep } from "./inventory.js";
import { ENGINE_CONTEXT, engineKubeconfig } from "./kubeconfig.js";
import { ProbeTimes } from "./probe-times.js";
import { explainFailure, waitUntilReady } from "./readiness.js";
import { overviewOf, surroundingsOf } from "./survey.js";

/** One round of probes surveys many pods, and what it reads of the cluster is the same for all. */
const OVERVIEW_MS = 10_000;

const NO_PATHS: Checkup = {
  name: "snapshot",
  status: "advice",
  message: "snapshots will hold logs and events, but no files.",
  fix: "List the folders to keep in `snapshot.paths`.",
};

class KubernetesDriver implements Driver {
  readonly explainFailure = explainFailure;
  readonly egressEverySeconds = 15;
  /** A probe mostly waits for dropped packets, and each runs on its own node. */
  readonly probesAtOnce = 32;
  private readonly cluster: Cluster;
  private readonly probeTimes: ProbeTimes;
  /** The run's id, which is also its namespace. */
  private readonly run: string;
  private readonly overview = new SharedReading(OVERVIEW_MS, () =>
    overviewOf(this.cluster, this.context.environment, this.run),
  );

  constructor(private readonly context: RunContext) {
    this.cluster = new Cluster(context.environment, context.places?.[0]);
    this.run = context.ownership.run;
    this.probeTimes = new ProbeTimes(context.workFolder);
  }

  private addressOf({ id, name }: LiveService): ContainerAddress {
    return { namespace: this.run, pod: id, container: name };
  }

  private running({ service }: Target): ContainerAddress {
    if (service.isRunning) return this.addressOf(service);
    throw new InfrastructureError({
      message: `${service.name} is not running`,
      fix: "Its log can still be snapshotted, but its files are gone.",
    });
  }

  private podOf({ id }: LiveService): Promise<(V1Pod & Named) | undefined> {
    return this.cluster.find(`${CORE}/namespaces/${this.run}/pods/${id}`);
  }

  async identity(): Promise<Place[]> {
    return [await this.cluster.identity()];
  }

  async engineVariables(): Promise<Record<string, string>> {
    const { environment, workFolder } = this.context;
    return { ...checkpointVariables(environment), ...this.kubeconfigVariable(workFolder) };
  }

  /** A platform stack that creates its own cluster has none to be configured for yet. */
  private kubeconfigVariable(folder: string): Record<string, string> {
    try {
      return { KUBECONFIG: engineKubeconfig(this.cluster.access, folder) };
    } catch (error) {
      if (this.context.environment.settings.kubernetes?.eks?.create && error instanceof InfrastructureError) return {};
      throw error;
    }
  }

  async place(): Promise<{ context: string }> {
    return { context: ENGINE_CONTEXT };
  }

  async checkup(): Promise<Checkup[]> {
    const { environment } = this.context;
    const checks = await checkCluster(this.cluster, environment);
    return environment.snapshot.paths.length > 0 ? checks : [...checks, NO_PATHS];
  }

  waitUntilReady(signal?: AbortSignal): Promise<void> {
    return waitUntilReady(this.cluster, this.run, this.context.environment, signal);
  }

  listRuns(): Promise<LabelledRun[]> {
    return listRuns(this.cluster);
  }

  async sandboxes(): Promise<Sandbox[]> {
    this.overview.forget();
    return sandboxesOf(await listPods(this.cluster, this.run));
  }

  async exec(target: Target, command: string[], options: ExecOptions): Promise<ExecResult> {
    return { status: await execIn(this.cluster, this.running(target), command, options) };
  }

  async outOfMemory({ services }: Sandbox): Promise<string[]> {
    const pods = await Promise.all(services.map((service) => this.podOf(service)));
    const states = pods.flatMap((pod) => pod?.status?.containerStatuses ?? []);
    return states
      .filter(({ state, lastState }) => [state, lastState].some((one) => one?.terminated?.reason === "OOMKilled"))
      .map(({ name }) => name);
  }

  async isDirectory(target: Target, path: string): Promise<boolean> {
    return filesOf(this.cluster, this.running(target)).isDirectory(path);
  }

  async upload(target: Target, directory: string, tar: Readable): Promise<void> {
    return filesOf(this.cluster, this.running(target)).upload(directory, tar);
  }

  async download(target: Target, path: string): Promise<Readable> {
    return filesOf(this.cluster, this.running(target)).download(path);
  }

  async survey(target: Target): Promise<Surroundings> {
    const { pods } = await this.overview.get();
    const isKnown = pods.some(({ metadata, status }) => metadata.name === target.service.id && status?.podIP);
    if (!isKnown) this.overview.forget();
    return surroundingsOf(target, await this.overview.get());
  }

  /** Nothing can stand beside a gVisor sandbox and see its kernel, so the probe runs on the image's own Perl. */
  async runProbe(target: Target, perl: string, signal: AbortSignal, aims: ProbeAim[] = []): Promise<string> {
    const probe = (): Promise<string> => filesOf(this.cluster, this.running(target)).runProbe(perl, signal);
    const isLogged = this.context.environment.profile.network === "N1" && aims.length > 0;
    return isLogged ? this.probeTimes.during(target.service.id, aims, probe) : probe();
  }

  egressLog(sandbox: Sandbox, cursor?: string): Promise<EgressLog> {
    return hubbleLog({ cluster: this.cluster, run: this.run, probeTimes: this.probeTimes }, sandbox, cursor);
  }

  async snapshot(sandbox: Sandbox, sink: SnapshotSink, { last }: { last: boolean }): Promise<void> {
    // A snapshot of files that still change is better than none.
    if (last) await this.freeze(sandbox).catch((error: unknown) => progress.say(`warning: ${causeOf(error)}`));
    for (const service of sandbox.services)
      await snapshotPod(this.cluster, this.addressOf(service), this.context.environment.snapshot.paths, sink);
  }

  private async freeze({ services }: Sandbox): Promise<void> {
    const running = services.filter(({ isRunning }) => isRunning);
    const results = await Promise.allSettled(running.map((service) => this.freezeUnlessEnded(service)));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  private async freezeUnlessEnded(service: LiveService): Promise<void> {
    try {
      await freeze(this.cluster, this.addressOf(service));
    } catch (error) {
      const pod = await this.podOf(service);
      if (pod && sandboxesOf([pod])[0]?.services[0]?.isRunning) throw error;
    }
  }

  /** Without its own policies, the sandbox has only the default deny. */
  async stop(sandbox: Sandbox): Promise<void> {
    const pod = sandbox.services[0] && (await this.podOf(sandbox.services[0]));
    const [root, selector] = usesPlainPolicies(this.context.environment)
      ? [`${NETWORKING}/namespaces/${this.run}/networkpolicies`, "spec.podSelector.matchLabels"]
      : [`${CILIUM}/namespaces/${this.run}/ciliumnetworkpolicies`, "spec.endpointSelector.matchLabels"];
    for (const policy of pod ? await this.cluster.list(root) : []) {
      if (pod && field(at(policy, selector), INSTANCE_LABEL) === instanceOf(pod))
        await this.cluster.remove(`${root}/${policy.metadata.name}`);
    }
    await this.freeze(sandbox);
  }

  /** The runner loses its access first, so that nothing new appears. */
  async removeUnmanaged(): Promise<void> {
    if ((await this.cluster.list(`${CORE}/namespaces`, ofRun(this.run))).length === 0) return;
    await this.cluster.remove(`${RBAC}/namespaces/${this.run}/rolebindings/runner`);
    await this.cluster.remove(`${APPS}/namespaces/${this.run}/statefulsets`);
  }

  sweep(): Promise<string[]> {
    return sweep(this.cluster, this.run);
  }

  async harness(): Promise<Harness> {
    return (await import("./harness/index.js")).openHarness(this.context, this.cluster);
  }
}

export function openDriver(context: RunContext): Driver {
  return new KubernetesDriver(context);
}
