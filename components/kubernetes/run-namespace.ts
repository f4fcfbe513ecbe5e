import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { type Mirror, parseDomainPattern } from "../../core/domains.js";
import { InputError } from "../../core/errors.js";
import { isRunId } from "../../core/ownership.js";
import { formatProfile } from "../../core/profile.js";
import { parseBytes } from "../../core/quantities.js";
import { networkAdmission } from "./admission/network.js";
import { objectAdmission } from "./admission/objects.js";
import { podAdmission } from "./admission/pods.js";
import { type Marks, marksOf, podProfile, RUNNER } from "./names.js";
import { defaultDenySpec, type Reach } from "./network-policy.js";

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

  constructor(name: string, args: RunNamespaceArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:RunNamespace", name, {}, opts);
    const { namespace = name, allow = [], mirrors = [], quota = { pods: 64, cpus: 64, memory: "128g" } } = args;
    const profile = podProfile(args.profile);
    if (!isRunId(namespace) || (profile.network !== "N1" && allow.length + mirrors.length > 0)) {
      throw new InputError({
        message: `the namespace ${namespace} has a bad name, or allows names at a level other than N1`,
        fix: "Use lower-case letters, digits and hyphens, and give `allow` and `mirrors` only at N1.",
      });
    }
    this.namespace = namespace;
    this.profile = formatProfile(profile);
    this.reach = { network: profile.network, allow: allow.map(parseDomainPattern), mirrors };
    this.marks = marksOf(args.labels);

    // The namespace depends on these, so they exist before its first pod and until its last is gone.
    const outerGuards = [
      this.denyByDefault(name),
      this.admit(name, "pods", podAdmission(profile.tooling)),
      this.admit(name, "network", networkAdmission(profile.network, this.reach.allow, mirrors)),
      this.admit(name, "objects", objectAdmission()),
    ];
    // Inspect runs commands as other users, which needs root and so rules out the restricted level.
    const levels = { "pod-security.kubernetes.io/enforce": "baseline", "pod-security.kubernetes.io/warn": "baseline" };
    const space = new k8s.core.v1.Namespace(
      `${name}/namespace`,
      { metadata: { ...this.marks, name: namespace, labels: { ...this.marks.labels, ...levels } } },
      { parent: this, dependsOn: outerGuards },
    );
    this.guards = this.limit(name, quota, space);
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

  private limit(name: string, { pods, cpus, memory }: NamespaceQuota, space: pulumi.Resource): pulumi.Resource[] {
    const metadata = { ...this.marks, name: "limits", namespace: this.namespace };
    const options = { parent: this, dependsOn: [space] };
    const hard = { pods: `${pods}`, "limits.cpu": `${cpus}`, "limits.memory": `${parseBytes(memory)}` };
    const defaults = { type: "Container", default: { cpu: "1", memory: "2Gi" }, defaultRequest: { cpu: "100m" } };
    return [
      new k8s.core.v1.ResourceQuota(`${name}/quota`, { metadata, spec: { hard } }, options),
      new k8s.core.v1.LimitRange(`${name}/limits`, { metadata, spec: { limits: [defaults] } }, options),
    ];
  }

  private letRunnerIn(name: string): void {
    const metadata = { ...this.marks, name: RUNNER, namespace: this.namespace };
    const options = { parent: this, dependsOn: this.guards };
    const account = new k8s.core.v1.ServiceAccount(
      `${name}/${RUNNER}`,
      { metadata, automountServiceAccountToken: false },
      options,
    );
    const role = new k8s.rbac.v1.Role(`${name}/${RUNNER}`, { metadata, rules: RUNNER_RULES }, options);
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
