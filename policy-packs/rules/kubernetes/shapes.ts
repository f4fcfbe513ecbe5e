/** The fields of each kind that a rule judges or that cannot widen a sandbox. */
import { fields, onlyDefault, type Shape } from "../shape.js";
import * as types from "./types.js";

const METADATA = fields(
  `name generateName namespace labels annotations creationTimestamp generation managedFields
  resourceVersion uid`,
  { finalizers: onlyDefault("kubernetes.io/pvc-protection") },
);
const SELECTOR = fields("matchLabels", { matchExpressions: fields("key operator values") });
const HANDLER = {
  exec: fields("command"),
  httpGet: fields("host httpHeaders path port scheme"),
  tcpSocket: fields("host port"),
};
const PROBE = fields(
  `grpc failureThreshold initialDelaySeconds periodSeconds successThreshold terminationGracePeriodSeconds
  timeoutSeconds`,
  HANDLER,
);
const SECURITY = "appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile";

const CONTAINER = fields(
  `args command image imagePullPolicy name resizePolicy restartPolicy stdin stdinOnce targetContainerName
  terminationMessagePath terminationMessagePolicy tty volumeDevices workingDir`,
  {
    env: fields("name value", { valueFrom: fields("configMapKeyRef fieldRef resourceFieldRef secretKeyRef") }),
    envFrom: fields("configMapRef prefix secretRef"),
    lifecycle: fields("stopSignal", { postStart: fields("sleep", HANDLER), preStop: fields("sleep", HANDLER) }),
    livenessProbe: PROBE,
    readinessProbe: PROBE,
    startupProbe: PROBE,
    ports: fields("containerPort hostIP hostPort name protocol"),
    resources: fields("claims limits requests"),
    securityContext: fields(`${SECURITY} allowPrivilegeEscalation privileged procMount readOnlyRootFilesystem`, {
      capabilities: fields("add drop"),
    }),
    volumeMounts: fields("mountPath mountPropagation name readOnly recursiveReadOnly subPath subPathExpr"),
  },
);

const POD_SPEC = fields(
  `activeDeadlineSeconds affinity automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostIPC
  hostNetwork hostPID hostUsers hostname imagePullSecrets nodeName nodeSelector overhead preemptionPolicy priority
  priorityClassName readinessGates restartPolicy runtimeClassName schedulerName schedulingGates serviceAccount
  serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations
  topologySpreadConstraints volumes`,
  {
    containers: CONTAINER,
    initContainers: CONTAINER,
    ephemeralContainers: CONTAINER,
    securityContext: fields(`${SECURITY} fsGroup fsGroupChangePolicy supplementalGroups sysctls`),
  },
);

const object = (plain: string, nested?: Record<string, Shape>): Shape =>
  fields(`apiVersion kind status ${plain}`, { metadata: METADATA, ...nested });
const withSpec = (plain: string, nested?: Record<string, Shape>): Shape => object("", { spec: fields(plain, nested) });

const template = fields("", { metadata: METADATA, spec: POD_SPEC });
const CONTROLLER = "minReadySeconds replicas revisionHistoryLimit selector";
const JOB_SPEC = fields(
  `activeDeadlineSeconds backoffLimit completionMode completions parallelism podFailurePolicy podReplacementPolicy
  suspend ttlSecondsAfterFinished`,
  { template },
);
const CLAIM_SPEC = fields(
  "accessModes dataSource dataSourceRef resources selector storageClassName volumeMode volumeName",
);

const CLAIM_TEMPLATE = fields("", { metadata: fields("name"), spec: CLAIM_SPEC });

const PORTS = fields("port endPort protocol");
const PLAIN_PEER = fields("", { ipBlock: fields("cidr except"), namespaceSelector: SELECTOR, podSelector: SELECTOR });
const PLAIN_CLAUSES = {
  ingress: fields("", { from: PLAIN_PEER, ports: PORTS }),
  egress: fields("", { to: PLAIN_PEER, ports: PORTS }),
};
const NAME = fields("matchName matchPattern");
const ciliumClause = (side: string, more: Record<string, Shape> = {}): Shape =>
  fields(`${side}CIDR ${side}Entities`, {
    [`${side}Endpoints`]: SELECTOR,
    [`${side}CIDRSet`]: fields("cidr except"),
    icmps: fields("", { fields: fields("family type") }),
    toPorts: fields("serverNames", {
      ports: PORTS,
      rules: fields("", { dns: NAME, http: fields("headers host method path") }),
    }),
    ...more,
  });
const CILIUM_SPEC = fields("description labels", {
  endpointSelector: SELECTOR,
  enableDefaultDeny: fields("egress ingress"),
  ingress: ciliumClause("from"),
  ingressDeny: ciliumClause("from", { toPorts: fields("", { ports: PORTS }) }),
  egress: ciliumClause("to", { toFQDNs: NAME }),
  egressDeny: ciliumClause("to", { toPorts: fields("", { ports: PORTS }) }),
});
const CILIUM_POLICY = object("", { spec: CILIUM_SPEC, specs: CILIUM_SPEC });

const ROLE = object("", { rules: fields("apiGroups nonResourceURLs resourceNames resources verbs") });
const BINDING = object("", { roleRef: fields("apiGroup kind name"), subjects: fields("apiGroup kind name namespace") });

/** The provider fills in a release's other switches as false or empty. */
const RELEASE_DEFAULTS = fields(
  `dependencyUpdate devel disableCRDHooks disableOpenapiValidation disableWebhooks forceUpdate keyring lint manifest postrender
  recreatePods renderSubchartNotes replace resetValues reuseValues skipCrds takeOwnership valueYamlFiles verify`,
  {},
  onlyDefault(false, "", {}),
);

const SANDBOX_PARTS = { podTemplate: template, volumeClaimTemplates: CLAIM_TEMPLATE };

const forEach = (versions: string[], shape: Shape): Record<string, Shape> =>
  Object.fromEntries(versions.map((type) => [type, shape]));

export const SHAPES: Readonly<Record<string, Shape>> = {
  [types.POD]: object("", { spec: POD_SPEC }),
  "kubernetes:core/v1:ReplicationController": withSpec(CONTROLLER, { template }),
  "kubernetes:apps/v1:ReplicaSet": withSpec(CONTROLLER, { template }),
  "kubernetes:apps/v1:DaemonSet": withSpec(`${CONTROLLER} updateStrategy`, { template }),
  "kubernetes:apps/v1:Deployment": withSpec(`${CONTROLLER} paused progressDeadlineSeconds strategy`, { template }),
  "kubernetes:apps/v1:StatefulSet": withSpec(
    `${CONTROLLER} ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy serviceName updateStrategy`,
    { template },
  ),
  "kubernetes:batch/v1:Job": object("", { spec: JOB_SPEC }),
  "kubernetes:batch/v1:CronJob": withSpec(
    "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds successfulJobsHistoryLimit suspend timeZone",
    { jobTemplate: fields("", { metadata: METADATA, spec: JOB_SPEC }) },
  ),
  [types.NAMESPACE]: withSpec("finalizers"),
  [types.SERVICE]:
    withSpec(`clusterIP clusterIPs externalIPs externalName internalTrafficPolicy ipFamilies ipFamilyPolicy
    ports publishNotReadyAddresses selector sessionAffinity type`),
  [types.SERVICE_ACCOUNT]: object("automountServiceAccountToken imagePullSecrets"),
  [types.CONFIG_MAP]: object("binaryData data immutable"),
  [types.SECRET]: object("data immutable stringData type"),
  [types.CLAIM]: object("", { spec: CLAIM_SPEC }),
  [types.DISRUPTION_BUDGET]: withSpec("maxUnavailable minAvailable selector unhealthyPodEvictionPolicy"),
  [types.QUOTA]: withSpec("hard"),
  [types.LIMIT_RANGE]: withSpec("limits"),
  [types.ROLE]: ROLE,
  [types.CLUSTER_ROLE]: ROLE,
  [types.ROLE_BINDING]: BINDING,
  [types.CLUSTER_ROLE_BINDING]: BINDING,
  [types.RUNTIME_CLASS]: object("handler overhead", { scheduling: fields("nodeSelector tolerations") }),
  [types.NETWORK_POLICY]: withSpec("policyTypes", {
    podSelector: SELECTOR,
    ...PLAIN_CLAUSES,
  }),
  ...forEach(types.SANDBOXES, withSpec("operatingMode replicas service shutdownPolicy shutdownTime", SANDBOX_PARTS)),
  ...forEach(
    types.SANDBOX_TEMPLATES,
    withSpec("envVarsInjectionPolicy networkPolicyManagement service", {
      ...SANDBOX_PARTS,
      networkPolicy: fields("", PLAIN_CLAUSES),
      volumeClaimTemplatesPolicy: onlyDefault("Disallowed"),
    }),
  ),
  ...forEach(types.WARM_POOLS, withSpec("replicas updateStrategy", { sandboxTemplateRef: fields("name") })),
  ...forEach(
    types.SANDBOX_CLAIMS,
    withSpec("lifecycle", { sandboxTemplateRef: fields("name"), warmPoolRef: fields("name") }),
  ),
  [types.CILIUM_POLICY]: CILIUM_POLICY,
  [types.CLUSTER_POLICY]: CILIUM_POLICY,
  [types.ADMISSION_POLICY]: withSpec(
    "auditAnnotations failurePolicy matchConditions matchConstraints paramKind validations variables",
  ),
  [types.ADMISSION_BINDING]: withSpec("matchResources paramRef policyName validationActions"),
  [types.HELM_RELEASE]: fields(
    `allowNullValues atomic chart checksum cleanupOnFail compat createNamespace description maxHistory name namespace resourceNames
    skipAwait timeout values version waitForJobs`,
    {
      repositoryOpts: fields("repo", fields("caFile certFile keyFile password username", {}, onlyDefault(""))),
      ...RELEASE_DEFAULTS,
    },
  ),
  [types.EKS_CLUSTER]: fields(
    `bootstrapSelfManagedAddons deletionProtection enabledClusterLogTypes encryptionConfig name region roleArn tags tagsAll
    upgradePolicy version`,
    {
      accessConfig: fields("authenticationMode bootstrapClusterCreatorAdminPermissions"),
      kubernetesNetworkConfig: fields("ipFamily serviceIpv4Cidr", {
        elasticLoadBalancing: fields("", { enabled: onlyDefault(false) }),
      }),
      vpcConfig: fields(
        "clusterSecurityGroupId endpointPrivateAccess endpointPublicAccess publicAccessCidrs securityGroupIds subnetIds vpcId",
      ),
    },
  ),
  [types.NODE_GROUP]: fields(
    `amiType capacityType clusterName instanceTypes labels nodeGroupName nodeGroupNamePrefix nodeRepairConfig nodeRoleArn
    region releaseVersion remoteAccess scalingConfig subnetIds tags tagsAll taints updateConfig version`,
    { launchTemplate: fields("id name version") },
  ),
  [types.EKS_ADDON]: fields("addonName addonVersion clusterName region tags tagsAll"),
};
