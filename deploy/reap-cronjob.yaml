# Reaps the expired runs of the cluster that it is applied to. Build deploy/Dockerfile, and put its name in `image` below.
# Both of these are optional, and go in the namespace sandfleet:
#   the Secret sandfleet-reap, with a team's PULUMI_BACKEND_URL and PULUMI_CONFIG_PASSPHRASE and other back ends' credentials;
#   the ConfigMap sandfleet-environments, with environment files whose back ends are to be searched too.
apiVersion: v1
kind: Namespace
metadata:
  name: sandfleet
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandfleet-reap
  namespace: sandfleet
---
# A role cannot name the namespaces of runs to come, so this policy holds every change and command to those of runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sandfleet-reap
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE, CONNECT], resources: ["*", pods/exec] }
  matchConditions:
    - name: reaper
      expression: request.userInfo.username == 'system:serviceaccount:sandfleet:sandfleet-reap'
  validations:
    - expression: >-
        (namespaceObject == null ? dyn(oldObject) : dyn(namespaceObject)).metadata.?labels[?'sandfleet.run'].hasValue()
      message: the reaper may touch only what belongs to a run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sandfleet-reap
spec:
  policyName: sandfleet-reap
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandfleet-reap
rules:
  # To find runs, and to destroy what they are made of.
  - apiGroups: [""]
    resources: [namespaces, limitranges, resourcequotas, serviceaccounts, services]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete, deletecollection]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, deletecollection]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch, delete]
  - apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies]
    verbs: [get, list, watch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, delete]
  # To take their snapshots.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandfleet-reap
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandfleet-reap }
subjects:
  - { kind: ServiceAccount, name: sandfleet-reap, namespace: sandfleet }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandfleet-this-cluster
  namespace: sandfleet
data:
  # With no kubeconfig, the pod's own account is used. The paths are saved of a run that is known only by its labels.
  this-cluster.yaml: |
    version: 1
    name: this-cluster
    profile: T0.H2.N2
    count: 0
    snapshot: { paths: [/root, /home, /tmp] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sandfleet-reap
  namespace: sandfleet
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: sandfleet-reap
  namespace: sandfleet
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          # A fixed name lets one job see that a Pulumi lock left by an earlier one is dead.
          hostname: sandfleet-reap
          restartPolicy: Never
          serviceAccountName: sandfleet-reap
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: reap
              image: registry.example.org/sandfleet:latest
              command: [sh, -c, exec sandfleet reap /environments/*.yaml]
              env:
                - { name: HOME, value: /data }
              envFrom:
                - secretRef: { name: sandfleet-reap, optional: true }
              resources:
                requests: { cpu: 250m, memory: 512Mi }
                limits: { cpu: "1", memory: 2Gi }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: environments, mountPath: /environments, readOnly: true }
          volumes:
            # The snapshots of reaped runs stay here.
            - name: data
              persistentVolumeClaim: { claimName: sandfleet-reap }
            - name: environments
              projected:
                sources:
                  - configMap: { name: sandfleet-this-cluster }
                  - configMap: { name: sandfleet-environments, optional: true }
