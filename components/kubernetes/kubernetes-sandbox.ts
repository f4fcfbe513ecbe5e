import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { INNER_LABEL, PLAIN_DNS_LIMIT, serviceFaults } from "../../core/backends/kubernetes/index.js";
import { InputError } from "../../core/errors.js";
import { networksOf, type SandboxNetwork, type Service } from "../../core/service.js";
import { INSTANCE_LABEL, podProfile, RUNTIME_CLASS, SERVICE_LABEL } from "./names.js";
import { networkLabel, type Reach, sandboxPolicySpec } from "./network-policy.js";
import { plainSandboxSpec } from "./plain-policy.js";
import { podParts } from "./pod-spec.js";
import { RESERVED_DISK_BYTES, type RunNamespace } from "./run-namespace.js";

export interface KubernetesSandboxArgs {
  /** Gives the sandbox its profile and its allowed names. */
  namespace: RunNamespace;
  /** @example { default: { image: "python:3.12-slim", command: ["sleep", "infinity"] } } */
  services: Record<string, Service>;
  /** The networks that services name, other than `default`. */
  networks?: Record<string, SandboxNetwork>;
  /** Narrows the RuntimeClass's choice of nodes. */
  nodeSelector?: Record<string, string>;
  /** Secrets of the namespace with which the images are pulled. */
  imagePullSecrets?: string[];
  /** Keep the pods from being scheduled until the caller removes these gates. */
  schedulingGates?: string[];
  /** false returns as soon as the pods exist, for a caller that watches them itself. @default true */
  waitUntilReady?: boolean;
}

const SEALED: Reach = { network: "N2", allow: [], mirrors: [] };
const RESTART: Readonly<Record<string, string>> = {
  always: "Always",
  "unless-stopped": "Always",
  "on-failure": "OnFailure",
};

const NOT_TO_BE_EVICTED = {
  "karpenter.sh/do-not-disrupt": "true",
  "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
};

/** One sandbox: a gVisor pod for each service, and a policy for each network. Its name must be a DNS label. */
export class KubernetesSandbox extends pulumi.ComponentResource {
  /** Each service's pod. */
  readonly podNames: pulumi.Output<Record<string, string>>;

  constructor(
    private readonly name: string,
    private readonly args: KubernetesSandboxArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("sandfleet:index:KubernetesSandbox", name, {}, opts);
    const { services } = args;
    const faults = [...serviceFaults(services)].map(({ path, message, fix }) => ({
      message: `${path.join(".")} ${message}`,
      fix,
    }));
    const hasSeveral = Object.keys(services).length > 1;
    if (hasSeveral && args.namespace.hasPlainPolicies && !this.everyServiceIsOpen())
      faults.push({
        message: `${name} has plain policies, ${PLAIN_DNS_LIMIT}`,
        fix: "Keep one service, or use Cilium.",
      });
    if (faults.length > 0) throw new InputError(faults);

    const domain = hasSeveral ? this.publishNames() : undefined;
    const policies = [...new Set(Object.values(services).flatMap(networksOf))].map((network) =>
      this.connect(network, domain),
    );
    const pods = Object.entries(services).map(([service, spec]) => [
      service,
      this.run(service, spec, policies, domain).metadata.name,
    ]);
    this.podNames = pulumi.output(Object.fromEntries(pods) as Record<string, pulumi.Output<string>>);
    this.registerOutputs({ podNames: this.podNames });
  }

  private isInner(service: Service): boolean {
    return networksOf(service).every((network) => this.args.networks?.[network]?.internal);
  }

  /** A service with no network at all looks nothing up, so it does not count. */
  private everyServiceIsOpen(): boolean {
    const connected = Object.values(this.args.services).filter((service) => networksOf(service).length > 0);
    return this.args.namespace.reach.network === "N0" && !connected.some((service) => this.isInner(service));
  }

  private metadata(
    name: string,
    labels: Record<string, string> = {},
    annotations: Record<string, string> = {},
  ): k8s.types.input.meta.v1.ObjectMeta {
    const { namespace, marks } = this.args.namespace;
    return {
      name,
      namespace,
      labels: { ...labels, ...marks.labels, [INSTANCE_LABEL]: this.name },
      annotations: {
        ...marks.annotations,
        ...annotations,
        ...(this.args.waitUntilReady === false && { "pulumi.com/skipAwait": "true" }),
      },
    };
  }

  /** A headless Service gives each pod the name `<service>.<sandbox>`, in a domain that only this sandbox may ask about. */
  private publishNames(): string {
    const spec = { clusterIP: "None", publishNotReadyAddresses: true, selector: { [INSTANCE_LABEL]: this.name } };
    const { guards, namespace } = this.args.namespace;
    new k8s.core.v1.Service(
      `${this.name}/names`,
      { metadata: this.metadata(this.name), spec },
      { parent: this, dependsOn: guards },
    );
    return `${this.name}.${namespace}.svc.cluster.local`;
  }

  private connect(network: string, domain: string | undefined): pulumi.Resource {
    const { namespace, networks = {} } = this.args;
    const name = `${this.name}/network-${network}`;
    const metadata = this.metadata(`${this.name}.${network}`);
    const reach = networks[network]?.internal ? SEALED : namespace.reach;
    const options = { parent: this, dependsOn: namespace.guards };
    if (namespace.hasPlainPolicies) {
      const members = { [INSTANCE_LABEL]: this.name, [networkLabel(network)]: "true" };
      return new k8s.networking.v1.NetworkPolicy(
        name,
        { metadata, spec: plainSandboxSpec(members, reach.network) },
        options,
      );
    }
    const spec = sandboxPolicySpec({ instance: this.name, name: network, domain }, reach);
    const policy = { apiVersion: "cilium.io/v2", kind: "CiliumNetworkPolicy", metadata, spec };
    return new k8s.apiextensions.CustomResource(name, policy, options);
  }

  /** A bare Pod: a controller would replace a lost one with an empty one, and would hide a refusal in its events. */
  private run(
    name: string,
    service: Service,
    policies: pulumi.Resource[],
    domain: string | undefined,
  ): k8s.core.v1.Pod {
    const { namespace, nodeSelector, imagePullSecrets, schedulingGates } = this.args;
    const { container, volumes } = podParts(service, podProfile(namespace.profile));
    const env = container.env?.map(({ name: variable, value = "" }) => ({
      name: variable,
      value: service.secretVariables?.includes(variable) ? pulumi.secret(value) : value,
    }));
    const networks = Object.fromEntries(networksOf(service).map((network) => [networkLabel(network), "true"]));
    const isInner = this.isInner(service);
    const resources = {
      limits: { ...container.resources?.limits, "ephemeral-storage": `${namespace.diskBytes}` },
      requests: {
        ...container.resources?.requests,
        "ephemeral-storage": `${Math.min(RESERVED_DISK_BYTES, namespace.diskBytes)}`,
      },
    };
    const labels = { ...service.labels, ...networks, ...(isInner && { [INNER_LABEL]: "true" }), [SERVICE_LABEL]: name };
    return new k8s.core.v1.Pod(
      `${this.name}/${name}`,
      {
        metadata: this.metadata(`${this.name}.${name}`, labels, namespace.isEvictable ? {} : NOT_TO_BE_EVICTED),
        spec: {
          runtimeClassName: RUNTIME_CLASS,
          automountServiceAccountToken: false,
          enableServiceLinks: false,
          restartPolicy: RESTART[service.restart ?? ""] ?? "Never",
          terminationGracePeriodSeconds: 0,
          nodeSelector,
          imagePullSecrets: imagePullSecrets?.map((secret) => ({ name: secret })),
          schedulingGates: schedulingGates?.map((gate) => ({ name: gate })),
          hostname: name,
          subdomain: domain && this.name,
          // With the default of five dots, each outside name is first tried, and refused, under every search domain.
          dnsConfig: { options: [{ name: "ndots", value: "1" }], searches: domain ? [domain] : undefined },
          hostAliases: Object.entries(service.extraHosts ?? {}).map(([host, ip]) => ({ ip, hostnames: [host] })),
          containers: [{ ...container, name, env, resources, tty: service.tty, stdin: service.stdinOpen }],
          volumes,
        },
      },
      { parent: this, dependsOn: [...namespace.guards, ...policies], deleteBeforeReplace: true },
    );
  }
}
