import type { ToolingLevel } from "../../../core/profile.js";
import { GVISOR_NODE, RUNTIME_CLASS } from "../names.js";
import { each, INSTANCE, isOwnRelease, list, matching, only, type PolicySpec, policySpec } from "./cel.js";

const POD_FIELDS = `activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
  enableServiceLinks hostAliases hostUsers hostname imagePullSecrets initContainers nodeSelector overhead preemptionPolicy
  priority readinessGates restartPolicy runtimeClassName schedulerName schedulingGates securityContext serviceAccount
  serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds tolerations
  topologySpreadConstraints volumes`;
const CONTAINER_FIELDS = `args command env image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
  resizePolicy resources restartPolicy securityContext startupProbe stdin stdinOnce terminationMessagePath
  terminationMessagePolicy tty volumeMounts workingDir`;
const SECURITY_FIELDS = `allowPrivilegeEscalation appArmorProfile capabilities fsGroup fsGroupChangePolicy privileged
  procMount readOnlyRootFilesystem runAsGroup runAsNonRoot runAsUser seccompProfile supplementalGroups sysctls`;
const CAPABILITIES = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID
  SYS_CHROOT`;
const SYSCTLS = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start
  net.ipv4.ping_group_range net.ipv4.tcp_syncookies`;
const TAINTS = `${GVISOR_NODE} sandbox.gke.io/runtime node.kubernetes.io/not-ready node.kubernetes.io/unreachable`;
const ANNOTATIONS = [
  "[A-Za-z0-9_-]+$",
  "sandfleet[.]",
  "(meta[.]helm[.]sh|pulumi[.]com|kubectl[.]kubernetes[.]io|aisi[.]gov[.]uk|checksum|inspect)/",
  "(karpenter[.]sh/do-not-disrupt|cluster-autoscaler[.]kubernetes[.]io/safe-to-evict)$",
  "kubernetes[.]io/(description|limit-ranger)$",
].join("|");
const ACTIVE_LABELS = "^io[.](cilium|kubernetes)[.]|inject|istio[.]io/|^azure[.]workload[.]identity/|amazonaws[.]com/";

const SPEC = "variables.spec";
const containers = (test: string): string => `variables.containers.all(c, ${test})`;
const inherited = (field: string, fallback: string): string =>
  `c.?securityContext.?${field}.orValue(${SPEC}.?securityContext.?${field}.orValue(${fallback}))`;

/** GKE Sandbox adds these to a Pod before validation: the seccomp profile of each container, and hints for each emptyDir. */
const ANNOTATION = "variables.pod.metadata.annotations[k]";
const IS_FROM_GKE = `variables.containers.exists(c, k == 'dev.gvisor.internal.seccomp.' + c.name && ${ANNOTATION} == 'RuntimeDefault')
  || ${SPEC}.?volumes.orValue([]).exists(v, has(v.emptyDir)
    && ${list("type=bind type=tmpfs share=container share=pod options=rw,rprivate")}.exists(hint,
      k + '=' + ${ANNOTATION} == 'dev.gvisor.spec.mount.' + v.name + '.' + hint))`;

/** Controllers are matched too, so that a refusal reaches whoever applied them and not only the event log. */
export function podAdmission(tooling: ToolingLevel): PolicySpec {
  return policySpec(
    [
      matching("", "pods", ["CREATE"]),
      matching("", "replicationcontrollers"),
      matching("apps", "daemonsets deployments replicasets statefulsets"),
      matching("batch", "cronjobs jobs"),
    ],
    {
      tooling: JSON.stringify(tooling),
      pod: `request.kind.kind == 'Pod' ? dyn(object)
        : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template`,
      spec: "variables.pod.spec",
      instance: `variables.pod.?metadata.?labels[?${INSTANCE}].orValue('')`,
      containers: `${SPEC}.containers + ${SPEC}.?initContainers.orValue([])`,
      contexts: `(variables.containers + [${SPEC}]).map(c, c.?securityContext.orValue({}))`,
    },
    {
      [`a pod must run on the RuntimeClass ${RUNTIME_CLASS}`]: `${SPEC}.?runtimeClassName.orValue('') == '${RUNTIME_CLASS}'`,
      "a pod must have the instance label of its own release": isOwnRelease("variables.instance"),
      "a pod may not use the node's namespaces, choose a node or a priority, or set a field that is not known to be safe": `${only(SPEC, POD_FIELDS)}
        && ${SPEC}.?schedulerName.orValue('default-scheduler') == 'default-scheduler'
        && !dyn(object).spec.?volumeClaimTemplates.hasValue()`,
      "a pod must run as the default account, with automountServiceAccountToken: false": `!${SPEC}.?automountServiceAccountToken.orValue(true)
        && ${SPEC}.?serviceAccountName.orValue('default') == 'default'`,
      // By now the RuntimeClass has added its own tolerations to a Pod, whatever they are.
      "a pod may tolerate only the sandbox pool's taint": each(
        SPEC,
        "tolerations",
        "t",
        `t.?key.orValue('') in ${list(TAINTS)} || (request.kind.kind == 'Pod'
          && !t.?key.orValue('').matches('^$|cilium|^node-role[.]kubernetes[.]io/|^CriticalAddonsOnly$'))`,
      ),
      "a pod may have no label or annotation that a runtime or webhook acts on": `variables.pod.?metadata.?annotations.orValue({}).all(k, k.matches('^(${ANNOTATIONS})')
          || (request.kind.kind == 'Pod' && (${IS_FROM_GKE})))
        && variables.pod.?metadata.?labels.orValue({}).all(k, !k.matches('${ACTIVE_LABELS}'))`,
      "a pod may mount only an emptyDir, a ConfigMap, its own metadata or a claim of its own release": each(
        SPEC,
        "volumes",
        "v",
        `${only("v", "name configMap downwardAPI emptyDir persistentVolumeClaim")}
          && (!has(v.persistentVolumeClaim) || ('-' + v.persistentVolumeClaim.claimName).contains('-' + variables.instance + '-'))`,
      ),
      "a container may have no device, envFrom, Secret or field that is not known to be safe": containers(
        `${only("c", CONTAINER_FIELDS)}
          && ${each("c", "env", "e", only("e.?valueFrom.orValue({})", "configMapKeyRef fieldRef resourceFieldRef"))}
          && c.?resources.orValue({}).all(r, r != 'claims' && ${only("c.resources[r]", "cpu ephemeral-storage memory")})
          && ${each("c", "volumeMounts", "m", "m.?mountPropagation.orValue('None') == 'None'")}`,
      ),
      "a container may open no port on the node, and have the kubelet call no other host": containers(
        `${each("c", "ports", "p", "!has(p.hostPort)")}
          && [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(h,
            !h.orValue({}).?httpGet.?host.hasValue() && !h.orValue({}).?tcpSocket.?host.hasValue())`,
      ),
      "a container may not be privileged, add a capability beyond the baseline, or lift the runtime's confinement": `variables.contexts.all(s,
        ${only("s", SECURITY_FIELDS)} && !s.?privileged.orValue(false) && s.?procMount.orValue('Default') == 'Default'
        && s.?seccompProfile.?type.orValue('RuntimeDefault') == 'RuntimeDefault'
        && s.?appArmorProfile.?type.orValue('RuntimeDefault') == 'RuntimeDefault'
        && ${each("s", "capabilities.?add", "a", `a in ${list(CAPABILITIES)}`)}
        && ${each("s", "sysctls", "y", `y.name in ${list(SYSCTLS)}`)})`,
      "at T1 a container must run as a non-root user on a read-only root, with no way to gain privileges": `variables.tooling != 'T1' || ${containers(
        `${inherited("runAsUser", `${inherited("runAsNonRoot", "false")} ? 1 : 0`)} != 0
          && c.?securityContext.?readOnlyRootFilesystem.orValue(false)
          && !c.?securityContext.?allowPrivilegeEscalation.orValue(true)`,
      )}`,
    },
  );
}
