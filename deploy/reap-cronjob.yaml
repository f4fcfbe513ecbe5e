# Reaps a team's runs from a cluster. Before applying it, provide:
#   an image with Node.js, the Pulumi CLI and sandfleet installed;
#   the Secret sandfleet-reap, with PULUMI_BACKEND_URL, PULUMI_CONFIG_PASSPHRASE and the back ends' credentials;
#   the ConfigMap sandfleet-environments, with the environment files whose back ends are to be searched.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sandfleet-reap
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
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            fsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: reap
              image: registry.example.org/sandfleet:0.1.0
              command: [sh, -c, exec sandfleet reap /environments/*.yaml]
              env:
                - { name: HOME, value: /data }
              envFrom:
                - secretRef: { name: sandfleet-reap }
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
              configMap: { name: sandfleet-environments }
