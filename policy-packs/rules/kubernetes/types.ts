const core = (kind: string): string => `kubernetes:core/v1:${kind}`;
const rbac = (kind: string): string => `kubernetes:rbac.authorization.k8s.io/v1:${kind}`;

export const POD = core("Pod");
export const NAMESPACE = core("Namespace");
export const SERVICE = core("Service");
export const SERVICE_ACCOUNT = core("ServiceAccount");
export const CONFIG_MAP = core("ConfigMap");
export const SECRET = core("Secret");
export const CLAIM = core("PersistentVolumeClaim");
export const QUOTA = core("ResourceQuota");
export const LIMIT_RANGE = core("LimitRange");
export const ROLE = rbac("Role");
export const ROLE_BINDING = rbac("RoleBinding");
export const CLUSTER_ROLE = rbac("ClusterRole");
export const CLUSTER_ROLE_BINDING = rbac("ClusterRoleBinding");
export const RUNTIME_CLASS = "kubernetes:node.k8s.io/v1:RuntimeClass";
export const NETWORK_POLICY = "kubernetes:networking.k8s.io/v1:NetworkPolicy";
export const CILIUM_POLICY = "kubernetes:cilium.io/v2:CiliumNetworkPolicy";
export const CLUSTER_POLICY = "kubernetes:cilium.io/v2:CiliumClusterwideNetworkPolicy";
export const ADMISSION_POLICY = "kubernetes:admissionregistration.k8s.io/v1:ValidatingAdmissionPolicy";
export const ADMISSION_BINDING = "kubernetes:admissionregistration.k8s.io/v1:ValidatingAdmissionPolicyBinding";
export const DISRUPTION_BUDGET = "kubernetes:policy/v1:PodDisruptionBudget";
export const HELM_RELEASE = "kubernetes:helm.sh/v3:Release";
export const PROVIDER = "pulumi:providers:kubernetes";

const agentSandbox = (group: string, kind: string): string[] =>
  ["v1alpha1", "v1beta1"].map((version) => `kubernetes:${group}/${version}:${kind}`);

export const SANDBOXES = agentSandbox("agents.x-k8s.io", "Sandbox");
export const SANDBOX_TEMPLATES = agentSandbox("extensions.agents.x-k8s.io", "SandboxTemplate");
export const SANDBOX_CLAIMS = agentSandbox("extensions.agents.x-k8s.io", "SandboxClaim");
export const WARM_POOLS = agentSandbox("extensions.agents.x-k8s.io", "SandboxWarmPool");

export const EKS_CLUSTER = "aws:eks/cluster:Cluster";
export const NODE_GROUP = "aws:eks/nodeGroup:NodeGroup";
export const EKS_ADDON = "aws:eks/addon:Addon";

/** Stands for a part of a file that cannot be read, and so may hold anything. Its one input is `cause`. */
export const UNREAD = "sandfleet:kubernetes:Unread";
/** Stands for a Helm value that Inspect's chart does not take. Its one input is `cause`. */
export const STRAY_VALUE = "sandfleet:kubernetes:StrayValue";

/** Stands for something that a reader had to assume of a file. Its one input is `cause`. */
export const ASSUMPTION = "sandfleet:kubernetes:Assumption";

/** Where each kind that runs pods keeps their metadata and spec. */
export const POD_TEMPLATES: Readonly<Record<string, readonly string[]>> = {
  [POD]: [],
  [core("ReplicationController")]: ["spec", "template"],
  "kubernetes:apps/v1:Deployment": ["spec", "template"],
  "kubernetes:apps/v1:StatefulSet": ["spec", "template"],
  "kubernetes:apps/v1:DaemonSet": ["spec", "template"],
  "kubernetes:apps/v1:ReplicaSet": ["spec", "template"],
  "kubernetes:batch/v1:Job": ["spec", "template"],
  "kubernetes:batch/v1:CronJob": ["spec", "jobTemplate", "spec", "template"],
  ...Object.fromEntries([...SANDBOXES, ...SANDBOX_TEMPLATES].map((type) => [type, ["spec", "podTemplate"]])),
};

export const CLUSTER_SCOPED: readonly string[] = [
  NAMESPACE,
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  RUNTIME_CLASS,
  CLUSTER_POLICY,
  ADMISSION_POLICY,
  ADMISSION_BINDING,
];

/** The label by which Inspect and sandfleet tell one sandbox's pods from another's. */
export const INSTANCE_LABEL = "app.kubernetes.io/instance";
/** The label under which Cilium keeps a pod's namespace, and the prefix of that namespace's own labels. */
export const NAMESPACE_LABEL = "io.kubernetes.pod.namespace";
export const NAMESPACE_LABELS = "io.cilium.k8s.namespace.labels.";

/** Stands for the name of a sample's release, which Inspect chooses. A values file that holds this text is not read. */
export const RELEASE_NAME = "release-name-0";
/** Stands for the label by which agent-sandbox's controller ties a template's pods to its policy. No file can write it. */
export const TEMPLATE_LABEL = "(template)";

/** The type token that Pulumi gives an object. */
export function typeOf(apiVersion: string, kind: string): string {
  return `kubernetes:${apiVersion.includes("/") ? apiVersion : `core/${apiVersion}`}:${kind}`;
}
