import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { DEFAULT_DISK } from "../../core/backends/kubernetes/index.js";
import { type Mirror, parseDomainPattern } from "../../core/domains.js";
import { InputError } from "../../core/errors.js";
import { isRunId } from "../../core/ownership.js";
import { formatProfile } from "../../core/profile.js";
import { MIB, parseBytes } from "../../core/quantities.js";
import { networkAdmission } from "./admission/network.js";
import { objectAdmission } from "./admission/objects.js";
import { podAdmission } from "./admission/pods.js";
import { type Marks, marksOf, podProfile, RUNNER } from "./names.js";
import { defaultDenySpec, type Reach } from "./network-policy.js";
import { PLAIN_DEFAULT_DENY, PLAIN_OPEN_PODS } from "./plain-policy.js";

export interface NamespaceQuota {
  pods: number;
  cpus: number;
  /** @example "64g" */
  memory: string;
}

export interface RunNamespaceArgs {
  /** T0 or T1, H2, and any N. @example "T0.H2.N2" */
  profile: string;
  /** The namespace's name, which its cluster-wide policies carry too. @default the component's name */
  namespace?: string;
  /** N1: the names and `*.name` patterns that may be reached. @default none */
  allow?: string[];
  /** N1: internal package mirrors. */
  mirrors?: Mirror[];
  /** @default 64 pods, 64 CPUs and 128 GiB */
  quota?: NamespaceQuota;
  /** The most that a container may write to its node's disk. @default "20g" */
  disk?: string;
  /** true lets autoscalers and drains evict the pods. @default false */
  evictable?: boolean;
  /** true uses Kubernetes' own NetworkPolicy in place of Cilium's, for N0 and for N2 with one service. @default false */
  plainPolicies?: boolean;
  /** Put on every object, as annotations. */
  labels?: Record<string, string>;
}

const MANAGE = ["get", "create", "patch", "delete"];
/** What Inspect's provider needs. Helm keeps its records in Secrets, so the namespace must hold no others. */
const RUNNER_RULES = [
  { apiGroups: [""], resources: ["secrets"], verbs: ["get", "list", "create", "update", "delete"] },
  { apiGroups: [""], resources: ["configmaps", "services", "persistentvolumeclaims"], verbs: MANAGE },
  { apiGroups: ["apps"], resources: ["statefulsets"], verbs: MANAGE },
  { apiGroups: ["cilium.io"], resources: ["ciliumnetworkpolicies"], verbs: MANAGE },
  { apiGroups: [""], resources: ["pods"], verbs: ["get", "list"] },
  { apiGroups: [""], resources: ["pods/exec"], verbs: ["get", "create"] },
  { apiGroups: [""], resources: ["events"], verbs: ["list"] },
];

/** A pod that a harness makes has a container and a sidecar. */
const CONTAINERS_PER_POD = 2;
/** A sandbox seldom fills its disk limit, so it reserves only this much of the node's. */
export const RESERVED_DISK_BYTES: number = 64 * MIB;
/** A budget can count bare pods only against a whole number, and none is spare if that exceeds any quota. */
const MORE_THAN_ALL_PODS = 1_000_000;

/** A namespace in which no pod or policy can exceed the profile, and an account that may fill it. */
export class RunNamespace extends pulumi.ComponentResource {
  readonly namespace: string;
  readonly profile: string;
  /** @internal */
  readonly reach: Reach;
  /** @internal */
  readonly marks: Marks;
  /** @internal What a pod must come after. */
  readonly guards: pulumi.Resource[];
  /** @internal */
  readonly diskBytes: number;
  /** @internal */
  readonly isEvictable: boolean;
  /** @internal */
  readonly hasPlainPolicies: boolean;

  /**
   * @param fill Declares sandboxes that the quota is to come after. Pods that are created at once under a quota now and
   * then lose a race to update it, and Pulumi's provider does not try again.
   */
  constructor(
    name: string,
    args: RunNamespaceArgs,
    opts?: pulumi.ComponentResourceOptions,
    fill?: (namespace: RunNamespace) => pulumi.Resource,
  ) {
    super("sandfleet:index:RunNamespace", name, {}, opts);
    const { namespace = name, allow = [], mirrors = [], quota = { pods: 64, cpus: 64, memory: "128g" } } = args;
    const profile = podProfile(args.profile);
    if (!isRunId(namespace) || (profile.network !== "N1" && allow.length + mirrors.length > 0)) {
      throw new InputError({
        message: `the namespace ${namespace} has a bad name, or allows names at a level other than N1`,
        fix: "Use lower-case letters, digits and hyphens, and give `allow` and `mirrors` only at N1.",
      });
    }
    const { disk = DEFAULT_DISK, evictable = false, plainPolicies = false } = args;
    const diskBytes = parseBytes(disk);
    if (!diskBytes)
      throw new InputError({
        message: `the namespace ${namespace} has a bad disk size`,
        fix: "Write one such as 20g.",
      });
    if (plainPolicies && profile.network === "N1")
      throw new InputError({ message: "plain network policies cannot check names", fix: "Use N0 or N2, or Cilium." });
    this.diskBytes = diskBytes;
    this.isEvictable = evictable;
    this.hasPlainPolicies = plainPolicies;
    this.namespace = namespace;
    this.profile = formatProfile(profile);
    this.reach = { network: profile.network, allow: allow.map(parseDomainPattern), mirrors };
    this.marks = marksOf(args.labels);

    // The namespace depends on these, so they exist before its first pod and until its last is gone.
    const outerGuards = [
      ...(plainPolicies ? [] : [this.denyByDefault(name)]),
      this.admit(name, "pods", podAdmission(profile.tooling)),
      this.admit(name, "network", networkAdmission(profile.network, this.reach.allow, mirrors)),
      this.admit(name, "objects", objectAdmission({ plainPolicies })),
    ];
    // Inspect runs commands as other users, which needs root and so rules out the restricted level.
    const levels = { "pod-security.kubernetes.io/enforce": "baseline", "pod-security.kubernetes.io/warn": "baseline" };
    const space = new k8s.core.v1.Namespace(
      `${name}/namespace`,
      { metadata: { ...this.marks, name: namespace, labels: { ...this.marks.labels, ...levels } } },
      { parent: this, dependsOn: outerGuards },
    );
    this.guards = this.guardInside(name, space);
    const sandboxes = fill ? [fill(this)] : [];
    this.guards = [...this.guards, this.limitTotals(name, quota, [space, ...sandboxes])];
    this.letRunnerIn(name);
    this.registerOutputs({ namespace });
  }

  private denyByDefault(name: string): pulumi.Resource {
    return new k8s.apiextensions.CustomResource(
      `${name}/default-deny`,
      {
        apiVersion: "cilium.io/v2",
        kind: "CiliumClusterwideNetworkPolicy",
        metadata: { ...this.marks, name: `${this.namespace}-default-deny` },
        spec: defaultDenySpec(this.namespace, this.reach),
      },
      { parent: this },
    );
  }

  private admit(name: string, subject: string, spec: ReturnType<typeof podAdmission>): pulumi.Resource {
    const { ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } = k8s.admissionregistration.v1;
    const metadata = { ...this.marks, name: `${this.namespace}-${subject}` };
    const policy = new ValidatingAdmissionPolicy(`${name}/admit-${subject}`, { metadata, spec }, { parent: this });
    const matchResources = { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": this.namespace } } };
    return new ValidatingAdmissionPolicyBinding(
      `${name}/admit-${subject}`,
      { metadata, spec: { policyName: metadata.name, validationActions: ["Deny"], matchResources } },
      { parent: this, dependsOn: [policy] },
    );
  }

  private metadata(name: string): k8s.types.input.meta.v1.ObjectMeta {
    return { ...this.marks, name, namespace: this.namespace };
  }

  private guardInside(name: string, space: pulumi.Resource): pulumi.Resource[] {
    const options = { parent: this, dependsOn: [space] };
    const defaults = {
      type: "Container",
      default: { cpu: "1", memory: "2Gi", "ephemeral-storage": `${this.diskBytes}` },
      defaultRequest: { cpu: "100m", "ephemeral-storage": `${Math.min(RESERVED_DISK_BYTES, this.diskBytes)}` },
    };
    const limits = { metadata: this.metadata("limits"), spec: { limits: [defaults] } };
    const guards: pulumi.Resource[] = [new k8s.core.v1.LimitRange(`${name}/limits`, limits, options)];
    if (this.hasPlainPolicies) {
      const policy = { metadata: this.metadata("default-deny"), spec: PLAIN_DEFAULT_DENY };
      guards.push(new k8s.networking.v1.NetworkPolicy(`${name}/default-deny`, policy, options));
    }
    if (this.hasPlainPolicies && this.reach.network === "N0") {
      const policy = { metadata: this.metadata("open-pods"), spec: PLAIN_OPEN_PODS };
      guards.push(new k8s.networking.v1.NetworkPolicy(`${name}/open-pods`, policy, options));
    }
    if (!this.isEvictable) {
      const budget = {
        metadata: this.metadata("no-eviction"),
        spec: { selector: {}, minAvailable: MORE_THAN_ALL_PODS },
      };
      guards.push(new k8s.policy.v1.PodDisruptionBudget(`${name}/no-eviction`, budget, options));
    }
    return guards;
  }

  private limitTotals(
    name: string,
    { pods, cpus, memory }: NamespaceQuota,
    dependsOn: pulumi.Resource[],
  ): pulumi.Resource {
    const hard = {
      pods: `${pods}`,
      "limits.cpu": `${cpus}`,
      "limits.memory": `${parseBytes(memory)}`,
      "limits.ephemeral-storage": `${pods * CONTAINERS_PER_POD * this.diskBytes}`,
      "requests.storage": `${pods * this.diskBytes}`,
    };
    const quota = { metadata: this.metadata("limits"), spec: { hard } };
    return new k8s.core.v1.ResourceQuota(`${name}/quota`, quota, { parent: this, dependsOn });
  }

  private letRunnerIn(name: string): void {
    const metadata = this.metadata(RUNNER);
    const options = { parent: this, dependsOn: this.guards };
    const account = new k8s.core.v1.ServiceAccount(
      `${name}/${RUNNER}`,
      { metadata, automountServiceAccountToken: false },
      options,
    );
    const rules = RUNNER_RULES.filter(({ apiGroups }) => !this.hasPlainPolicies || !apiGroups.includes("cilium.io"));
    const role = new k8s.rbac.v1.Role(`${name}/${RUNNER}`, { metadata, rules }, options);
    new k8s.rbac.v1.RoleBinding(
      `${name}/${RUNNER}`,
      {
        metadata,
        roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: RUNNER },
        subjects: [{ kind: "ServiceAccount", name: RUNNER, namespace: this.namespace }],
      },
      { parent: this, dependsOn: [account, role] },
    );
  }
}
