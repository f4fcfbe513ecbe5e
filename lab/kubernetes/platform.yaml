# What a platform stack would have left in the cluster. The DaemonSet only sleeps, so the probes must find the network open.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: { name: gvisor }
handler: runsc
scheduling:
  nodeSelector: { sandfleet.gvisor: "true" }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: cilium-config, namespace: kube-system }
data:
  enable-policy: default
  enable-l7-proxy: "true"
  bpf-lb-sock-hostns-only: "true"
  tofqdns-dns-reject-response-code: nameError
  enable-hubble: "false"
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: cilium, namespace: kube-system, labels: { k8s-app: cilium } }
spec:
  selector: { matchLabels: { k8s-app: cilium } }
  template:
    metadata: { labels: { k8s-app: cilium } }
    spec:
      automountServiceAccountToken: false
      containers: [{ name: cilium-agent, image: "cilium-stand-in:v1.18.0" }]
