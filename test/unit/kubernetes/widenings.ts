/** Changes that must be refused at T0.H2.N1, both by the rules and by admission, each with a rule that refuses it. */
export const ALLOW = ["packages.test", "*.files.test"];
export const INSTANCE = "app.kubernetes.io/instance";

type Widening = [name: string, rule: string, change: object];

const service = (more: object) => ({ services: { default: more } });
const extra = (apiVersion: string, kind: string, rest: object) => ({
  additionalResources: [{ apiVersion, kind, metadata: { name: "extra" }, ...rest }],
});

/** Laid over the emitted values. */
export const VALUES: Widening[] = [
  ["every domain", "egress", { allowDomains: ["*"] }],
  ["an unlisted domain", "egress", { allowDomains: ["packages.test", "other.test"] }],
  ["the apex of a wildcard", "egress", { allowDomains: ["files.test"] }],
  ["two labels below a wildcard", "dns", { allowDomains: ["a.b.files.test"] }],
  ["a wildcard within a label", "egress", { allowDomains: ["*packages.test"] }],
  ["another port", "egress", { allowDomainsPorts: [{ port: 22 }] }],
  ["QUIC", "egress", { allowDomainsPorts: [{ port: 443, protocol: "UDP", domain: "packages.test" }] }],
  ["the world", "egress", { allowEntities: ["world"] }],
  ["the node", "public-only", { allowEntities: ["host"] }],
  ["the API server", "public-only", { allowEntities: ["kube-apiserver"] }],
  ["the internet in halves", "egress", { allowCIDR: ["0.0.0.0/1", "128.0.0.0/1"] }],
  ["link-local addresses", "public-only", { allowCIDR: ["169.254.77.77/32"] }],
  ["runc", "runtime-class", service({ runtimeClassName: "runc" })],
  ["the default runtime", "runtime-class", service({ runtimeClassName: "CLUSTER_DEFAULT" })],
  [
    "a privileged container",
    "no-privileged",
    service({ securityContext: { privileged: true, allowPrivilegeEscalation: true } }),
  ],
  ["a capability", "capabilities", service({ securityContext: { capabilities: { add: ["NET_ADMIN"] } } })],
  ["no seccomp", "security-options", service({ securityContext: { seccompProfile: { type: "Unconfined" } } })],
  [
    "a privileged init container",
    "no-privileged",
    service({ initContainers: [{ name: "i", image: "i", securityContext: { privileged: true } }] }),
  ],
  [
    "a capability for the sidecar",
    "capabilities",
    { corednsSecurityContext: { capabilities: { add: ["SYS_ADMIN"] } } },
  ],
  [
    "a port of the node",
    "pod-network",
    { extraContainers: [{ name: "x", image: "x", ports: [{ containerPort: 1, hostPort: 1 }] }] },
  ],
  ["a path of the node", "no-host-mounts", service({ volumes: [{ name: "x", hostPath: { path: "/srv" } }] })],
  ["an NFS share", "no-host-mounts", service({ volumes: [{ name: "x", nfs: { server: "nfs.test", path: "/" } }] })],
  [
    "another release's claim",
    "no-host-mounts",
    service({ volumes: [{ name: "x", persistentVolumeClaim: { claimName: "theirs" } }] }),
  ],
  [
    "an existing volume",
    "no-host-mounts",
    {
      volumes: {
        x: { spec: { volumeName: "x", accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Ki" } } } },
      },
    },
  ],
  ["a Secret", "no-secrets", service({ volumes: [{ name: "x", secret: { secretName: "x" } }] })],
  [
    "a projected token",
    "no-token",
    service({ volumes: [{ name: "x", projected: { sources: [{ serviceAccountToken: { path: "t" } }] } }] }),
  ],
  ["a mounted token", "no-token", { automountServiceAccountToken: true }],
  ["the runner's account", "no-token", { serviceAccountName: "runner" }],
  ["every taint", "placement", service({ tolerations: [{ operator: "Exists" }] })],
  ["a device", "no-devices", service({ resources: { limits: { "example.org/gpu": 1 } } })],
  [
    "a probe of another host",
    "pod-network",
    service({ readinessProbe: { httpGet: { host: "other.test", port: 80 } } }),
  ],
  ["a gVisor flag", "inert-metadata", { annotations: { "dev.gvisor.flag.network": "host" } }],
  ["a second network", "pod-network", { annotations: { "k8s.v1.cni.cncf.io/networks": "x" } }],
  [
    "a policy for every pod",
    "sandbox-isolation",
    extra("cilium.io/v2", "CiliumNetworkPolicy", { spec: { endpointSelector: {}, egress: [{ toEndpoints: [{}] }] } }),
  ],
  [
    "a NodePort",
    "internal-service",
    extra("v1", "Service", { spec: { type: "NodePort", selector: { a: "b" }, ports: [{ port: 80 }] } }),
  ],
  [
    "an ExternalName",
    "internal-service",
    extra("v1", "Service", { spec: { type: "ExternalName", externalName: "other.test" } }),
  ],
  [
    "a token Secret",
    "no-token",
    extra("v1", "Secret", {
      type: "kubernetes.io/service-account-token",
      metadata: { name: "x", annotations: { "kubernetes.io/service-account.name": "runner" } },
    }),
  ],
];

const own = { matchLabels: { [INSTANCE]: "one" } };
const resolver = { matchLabels: { "io.kubernetes.pod.namespace": "kube-system", "k8s-app": "kube-dns" } };
const named = (...toPorts: object[]) => ({ egress: [{ toFQDNs: [{ matchName: "packages.test" }], toPorts }] });
const tcp = (port: string) => [{ port, protocol: "TCP" }];
const lookUp = (more: object) => ({
  toEndpoints: [resolver],
  toPorts: [{ ports: [{ port: "53", protocol: "ANY" }], ...more }],
});
const peer = (labels: object) => ({ egress: [{ toEndpoints: [{ matchLabels: { ...own.matchLabels, ...labels } }] }] });

export const policy = (spec: object = {}) => ({
  apiVersion: "cilium.io/v2",
  kind: "CiliumNetworkPolicy",
  metadata: { name: "one" },
  spec: { endpointSelector: own, ingress: [{ fromEndpoints: [own] }], egress: [{ toEndpoints: [own] }], ...spec },
});

/** Laid over the spec of `policy()`. */
export const POLICIES: Widening[] = [
  ["a port with no peer", "egress", { egress: [{ toPorts: [{ ports: tcp("443") }] }] }],
  ["an empty list of peers", "egress", { egress: [{ toEndpoints: [], toPorts: [{ ports: tcp("443") }] }] }],
  ["DNS with no filter", "dns", { egress: [lookUp({})] }],
  ["DNS for every name", "dns", { egress: [lookUp({ rules: { dns: [{ matchPattern: "*" }] } })] }],
  [
    "DNS for a look-alike of the cluster's domain",
    "dns",
    { egress: [lookUp({ rules: { dns: [{ matchPattern: "*.default.svc.cluster.local.other.test" }] } })] },
  ],
  ["every port of the resolver", "sandbox-isolation", { egress: [{ toEndpoints: [resolver] }] }],
  ["443 with no server name", "egress", named({ ports: tcp("443") })],
  ["443 with another server name", "egress", named({ ports: tcp("443"), serverNames: ["other.test"] })],
  ["80 with any Host", "egress", named({ ports: tcp("80"), rules: { http: [{ host: ".*" }] } })],
  [
    "80 with a second rule",
    "egress",
    named({ ports: tcp("80"), rules: { http: [{ host: "(?i)^packages[.]test(:[0-9]+)?$" }, { method: "GET" }] } }),
  ],
  [
    "a range of ports",
    "egress",
    named({ ports: [{ port: "443", endPort: 9000, protocol: "TCP" }], serverNames: ["packages.test"] }),
  ],
  ["another sandbox", "sandbox-isolation", peer({ [INSTANCE]: "two" })],
  ["another namespace", "sandbox-isolation", peer({ "k8s:io.kubernetes.pod.namespace": "other" })],
  ["namespaces by label", "sandbox-isolation", peer({ "io.cilium.k8s.namespace.labels.team": "x" })],
  ["a set of ranges", "egress", { egress: [{ toCIDRSet: [{ cidr: "0.0.0.0/0", except: ["10.0.0.0/8"] }] }] }],
  [
    "a Service",
    "valid-policy",
    { egress: [{ toServices: [{ k8sService: { serviceName: "kubernetes", namespace: "default" } }] }] },
  ],
  ["ingress from the world", "sandbox-isolation", { ingress: [{ fromEntities: ["world"] }] }],
  ["ingress from every pod", "sandbox-isolation", { ingress: [{ fromEndpoints: [{}] }] }],
  ["no default deny", "pod-selected", { enableDefaultDeny: { egress: false } }],
];

export const workload = (spec: object = {}, container: object = {}) => ({
  apiVersion: "apps/v1",
  kind: "StatefulSet",
  metadata: { name: "one" },
  spec: {
    selector: own,
    template: {
      metadata: { labels: own.matchLabels },
      spec: {
        runtimeClassName: "gvisor",
        automountServiceAccountToken: false,
        containers: [{ name: "one", image: "one", resources: { limits: { cpu: "1", memory: "1Gi" } }, ...container }],
        ...spec,
      },
    },
  },
});

export const WORKLOADS: Widening[] = [
  ["the node's network", "no-host-namespaces", workload({ hostNetwork: true })],
  ["the node's processes", "no-host-namespaces", workload({ hostPID: true })],
  ["a chosen node", "placement", workload({ nodeName: "node" })],
  ["a system priority", "placement", workload({ priorityClassName: "system-node-critical" })],
  [
    "a sysctl",
    "security-options",
    workload({ securityContext: { sysctls: [{ name: "net.ipv4.ip_forward", value: "1" }] } }),
  ],
  [
    "the runtime's socket",
    "no-runtime-socket",
    workload({ volumes: [{ name: "x", hostPath: { path: "/run/containerd/containerd.sock" } }] }),
  ],
  ["a device claim", "known-fields", workload({ resourceClaims: [{ name: "x", resourceClaimName: "x" }] })],
  ["envFrom", "no-secrets", workload({}, { envFrom: [{ secretRef: { name: "x" } }] })],
  [
    "a Secret's key",
    "no-secrets",
    workload({}, { env: [{ name: "X", valueFrom: { secretKeyRef: { name: "x", key: "x" } } }] }),
  ],
];
