/** Inspect's own Kubernetes provider installs each sample's release, as the run's runner, from values judged here. */
import { createHash } from "node:crypto";
import { readFileSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { AuthenticationV1TokenRequest } from "@kubernetes/client-node";
import { kubeconfigOf, sizeOf } from "../../../../core/backends/kubernetes/index.js";
import { parseSource } from "../../../../core/document.js";
import { RejectedError } from "../../../../core/errors.js";
import { type Finding, requireAccepted } from "../../../../core/findings.js";
import { LABELS } from "../../../../core/ownership.js";
import { MIB } from "../../../../core/quantities.js";
import { redact } from "../../../../core/secrets.js";
import type { Service } from "../../../../core/service.js";
import { INSTANCE_LABEL } from "../../../../policy-packs/rules/kubernetes/types.js";
import { valuesForCluster } from "../../../../stacks/admission/kubernetes/plain.js";
import {
  environmentSource,
  judgeValues,
  type Source,
  sampleSource,
} from "../../../../stacks/admission/kubernetes/source.js";
import type { Checkup, RunContext, Sandbox } from "../../../contract/driver.js";
import type { Admission, Harness, SampleRequest } from "../../../contract/harness.js";
import { privateFolder, writeWhole } from "../../../system/home.js";
import { checkQuota } from "../checkup.js";
import { type Cluster, CORE } from "../cluster.js";
import { listPods, sandboxesOf } from "../inventory.js";

/** The API server issues no token for less. */
const LEAST_TOKEN_SECONDS = 600;
const SIDECAR = { cpus: 0.1, bytes: 128 * MIB };
/** What a process is told cannot move the boundary, so samples that differ only in it share a template. */
const PROCESS_KEYS = ["args", "command", "env", "workingDir"];

class KubernetesHarness implements Harness {
  readonly provider = "k8s";
  readonly identityAttribute = "release.release_name";
  private readonly run: string;

  constructor(
    private readonly context: RunContext,
    private readonly cluster: Cluster,
  ) {
    this.run = context.ownership.run;
  }

  private write(name: string, text: string): string {
    const file = join(privateFolder(this.context.workFolder), name);
    writeWhole(file, text);
    return file;
  }

  private judge(source: Source): Finding[] {
    const findings = judgeValues(source, this.context.environment);
    requireAccepted(findings);
    return findings;
  }

  /** The token ends with the run's time limit, or with its account if that goes first. */
  private async runnerConfig(): Promise<object> {
    const { ownership, environment } = this.context;
    const left = ownership.expires ? (Date.parse(ownership.expires) - Date.now()) / 1000 : environment.ttlSeconds;
    const spec = { expirationSeconds: Math.max(LEAST_TOKEN_SECONDS, Math.ceil(left)) };
    const path = `${CORE}/namespaces/${this.run}/serviceaccounts/runner/token`;
    const { status } = await this.cluster.send<AuthenticationV1TokenRequest>("POST", path, { spec });
    const { server, caData, caFile, skipTLSVerify, tlsServerName, proxyUrl } =
      this.cluster.config.getCurrentCluster() ?? {};
    const cluster = {
      server,
      "certificate-authority-data": caData ?? (caFile && readFileSync(caFile, "base64")),
      "insecure-skip-tls-verify": skipTLSVerify || undefined,
      "tls-server-name": tlsServerName,
      "proxy-url": proxyUrl,
    };
    return {
      apiVersion: "v1",
      kind: "Config",
      "current-context": this.run,
      clusters: [{ name: this.run, cluster }],
      users: [{ name: "runner", user: { token: status?.token } }],
      contexts: [{ name: this.run, context: { cluster: this.run, user: "runner", namespace: this.run } }],
    };
  }

  async variables(): Promise<Record<string, string>> {
    const { environment } = this.context;
    const source = environmentSource(environment);
    this.judge(source);
    const { corednsImage } = environment.settings.kubernetes ?? {};
    return {
      KUBECONFIG: this.write("runner.kubeconfig", JSON.stringify(await this.runnerConfig())),
      // sandfleet's own commands must keep the credentials that they had.
      SANDFLEET_KUBECONFIG: kubeconfigOf(environment, process.env) ?? join(homedir(), ".kube", "config"),
      SANDFLEET_HELM_VALUES: this.write("values.yaml", valuesForCluster(source, environment)),
      INSPECT_K8S_DEFAULT_NAMESPACE: this.run,
      INSPECT_HELM_CREATE_NAMESPACE: "false",
      // The provider lays this file over every sample's values, so it must not be one that nobody judged.
      INSPECT_SANDBOX_VALUES: this.write("run-values.yaml", JSON.stringify({ labels: { [LABELS.run]: this.run } })),
      ...(corednsImage && { INSPECT_SANDBOX_COREDNS_IMAGE: corednsImage }),
    };
  }

  async capacity(samples: number, services: Record<string, Service> = {}): Promise<Checkup[]> {
    const all = Object.values(services);
    const [pods, { cpus, bytes }] = [Math.max(all.length, 1), sizeOf(all)];
    const more = {
      pods: samples * pods,
      cpus: samples * (cpus + pods * SIDECAR.cpus),
      bytes: samples * (bytes + pods * SIDECAR.bytes),
    };
    return [{ name: "Quota", ...checkQuota(this.context.environment, more) }];
  }

  /** The provider gets a copy of the text that was judged, so a later change to the task's file has no effect. */
  async admit(request: SampleRequest): Promise<Admission> {
    const source = sampleSource(this.context.environment, request);
    const findings = this.judge(source);
    const values = this.write(`${request.name}.values.yaml`, valuesForCluster(source, this.context.environment));
    const shape = JSON.stringify(parseSource(source.text, source.file).value, (key, value: unknown) =>
      PROCESS_KEYS.includes(key) && Array.isArray(value) ? undefined : value,
    );
    return {
      config: source.settings ? { ...source.settings, values } : values,
      template: createHash("sha256").update(shape).digest("hex").slice(0, 12),
      services: source.services,
      findings,
      changes: source.changes,
      allow: source.allow,
      rendered: redact(source.text),
    };
  }

  /** By annotation, since a new label would give the pod a new identity in Cilium. */
  async adopt({ name }: SampleRequest, identities: Record<string, string>): Promise<Sandbox> {
    const [release = "", ...others] = new Set(Object.values(identities));
    const isOne = others.length === 0 && /^[a-z0-9-]+$/.test(release);
    const pods = isOne ? await listPods(this.cluster, this.run, { labelSelector: `${INSTANCE_LABEL}=${release}` }) : [];
    const [sandbox] = sandboxesOf(pods);
    if (!sandbox) {
      throw new RejectedError({
        message: "the sample's pods are not in the run's namespace",
        fix: "Leave KUBECONFIG and INSPECT_K8S_DEFAULT_NAMESPACE as sandfleet set them.",
      });
    }
    const patch = { metadata: { annotations: { [LABELS.sandbox]: name } } };
    await Promise.all(
      pods.map(({ metadata }) =>
        this.cluster.send("PATCH", `${CORE}/namespaces/${this.run}/pods/${metadata.name}`, patch),
      ),
    );
    return { ...sandbox, name };
  }

  async release({ name }: SampleRequest): Promise<void> {
    rmSync(join(this.context.workFolder, `${name}.values.yaml`), { force: true });
  }
}

export function openHarness(context: RunContext, cluster: Cluster): Harness {
  return new KubernetesHarness(context, cluster);
}
