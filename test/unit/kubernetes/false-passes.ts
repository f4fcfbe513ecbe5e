/** Files that look as if they were within T0.H2.N1 and are not, each with the rule that must say so. */
import { INSTANCE, policy, workload } from "./widenings.js";

type Case = [name: string, rule: string, objects: object[]];

export const own = { matchLabels: { [INSTANCE]: "one" } };
export const object = (apiVersion: string, kind: string, metadata: object, rest: object = {}) => ({
  apiVersion,
  kind,
  metadata,
  ...rest,
});
export const plain = (spec: object = {}, metadata: object = {}) =>
  object(
    "networking.k8s.io/v1",
    "NetworkPolicy",
    { name: "plain", ...metadata },
    { spec: { podSelector: {}, policyTypes: ["Ingress", "Egress"], ...spec } },
  );
export const inNamespace = (namespace: string, ...objects: { metadata: object }[]) =>
  objects.map((one) => ({ ...one, metadata: { ...one.metadata, namespace } }));

const tcp = (port: unknown, more: object = {}) => [{ port, protocol: "TCP", ...more }];
const toOwn = (...toPorts: object[]) => ({ egress: [{ toEndpoints: [own], toPorts }] });
const http = (rule: object) => toOwn({ ports: tcp("80"), rules: { http: [rule] } });
const dns = (ports: object[], rule: object = { matchName: "a.test" }) => toOwn({ ports, rules: { dns: [rule] } });
const denied = (clause: object) => ({ egressDeny: [clause] });
const manyPorts = Array.from({ length: 41 }, (_, index) => tcp(`${index + 1}`)).flat();

/** Laid over the spec of `policy()`. The CRD's schema refuses these. */
export const REFUSED_BY_SCHEMA: Record<string, object> = {
  "a protocol in lower case": toOwn({ ports: [{ port: "5432", protocol: "tcp" }] }),
  "a port without quotes": toOwn({ ports: tcp(80) }),
  "41 ports": toOwn({ ports: manyPorts }),
  "an end port past the last": toOwn({ ports: tcp("1", { endPort: 70_000 }) }),
  "no server names": toOwn({ ports: tcp("443"), serverNames: [] }),
  "a server name twice": toOwn({ ports: tcp("443"), serverNames: ["a.test", "a.test"] }),
  "empty rules": toOwn({ ports: tcp("80"), rules: {} }),
  "a wildcard in matchName": dns(tcp("53"), { matchName: "*.a.test" }),
  "a name and a pattern": dns(tcp("53"), { matchName: "a.test", matchPattern: "a.test" }),
  "an address with no prefix": denied({ toCIDR: ["192.0.2.1"] }),
  "an entity that only the agent knows": denied({ toEntities: ["world-ipv4"] }),
  "an ICMP type past the last": denied({ icmps: [{ fields: [{ type: "Ping" }] }] }),
  "a label's value with a space": { egress: [{ toEndpoints: [{ matchLabels: { ...own.matchLabels, a: "b c" } }] }] },
  "a null rule": { egress: [null] },
  "a number as its description": { description: 1 },
  "a label with no key": { labels: [{ value: "x" }] },
  "a word for default deny": { enableDefaultDeny: { ingress: "true" } },
};

/** The schema takes these, and the agent then drops the whole policy. */
export const DROPPED_BY_AGENT: Record<string, object> = {
  "server names with HTTP rules": toOwn({ ports: tcp("80"), serverNames: ["a.test"], rules: { http: [{}] } }),
  "a glob as a path": http({ path: "*" }),
  "a glob as a method": http({ method: "*" }),
  "a lookahead": http({ path: "/(?!admin).*" }),
  "a backreference": http({ path: "/(a)\\1" }),
  "too great a count": http({ path: "a{1001}" }),
  "HTTP rules on any protocol": toOwn({ ports: [{ port: "80" }], rules: { http: [{}] } }),
  "HTTP rules on port 0": toOwn({ ports: tcp("0"), rules: { http: [{}] } }),
  "DNS rules on a range": dns(tcp("53", { endPort: 54 })),
  "DNS rules with no port": dns([]),
  "a port that is not octal": toOwn({ ports: tcp("08") }),
  "a long name for a port": toOwn({ ports: tcp("a-very-long-port-name") }),
  "two kinds of peer": denied({ toEntities: ["host"], toCIDR: ["192.0.2.0/24"] }),
  "ports with ICMP": denied({ toPorts: [{ ports: tcp("1") }], icmps: [{ fields: [{ type: 8 }] }] }),
  "an ICMP name of the other family": denied({ icmps: [{ fields: [{ type: "PacketTooBig" }] }] }),
  "an exception outside its range": denied({ toCIDRSet: [{ cidr: "192.0.2.0/24", except: ["10.0.0.0/8"] }] }),
  "a key that is no label": denied({ toEndpoints: [{ matchLabels: { "a b": "c" } }] }),
  "a key too long for its source": denied({ toEndpoints: [{ matchLabels: { ["a".repeat(60)]: "c" } }] }),
};

const toPeer = (peer: object, ports?: object[]) => ({ egress: [{ to: [peer], ports }] });
const toPorts = (...ports: object[]) => toPeer({ podSelector: own }, ports);

export const PLAIN_REFUSED: Record<string, object> = {
  "a protocol in lower case": plain(toPorts({ port: 80, protocol: "tcp" })),
  "a number in quotes": plain(toPorts({ port: "80" })),
  "port 0": plain(toPorts({ port: 0 })),
  "a range that runs backwards": plain(toPorts({ port: 80, endPort: 79 })),
  "an address with no prefix": plain(toPeer({ ipBlock: { cidr: "192.0.2.1" } })),
  "an exception as wide as its range": plain(toPeer({ ipBlock: { cidr: "10.0.0.0/8", except: ["10.0.0.0/8"] } })),
  "a block with a selector": plain(toPeer({ ipBlock: { cidr: "192.0.2.0/24" }, podSelector: own })),
  "a type twice": plain({ policyTypes: ["Ingress", "Egress", "Egress"] }),
  "a name in upper case": plain({}, { name: "Deny" }),
  "no name": plain({}, { name: undefined }),
  "a number as a label": plain({}, { labels: { a: 1 } }),
  "a boolean as an annotation": plain({}, { annotations: { a: true } }),
  "a status": { ...plain(), status: {} },
};

const pod = (metadata: object, spec: object = {}) =>
  object(
    "v1",
    "Pod",
    { name: "one", labels: own.matchLabels, ...metadata },
    { spec: workload(spec).spec.template.spec },
  );
const guarded = (...objects: object[]) => [policy(), ...objects];
const clusterWide = (metadata: object, namespace: string) =>
  object("cilium.io/v2", "CiliumClusterwideNetworkPolicy", metadata, {
    spec: {
      endpointSelector: { matchLabels: { "io.kubernetes.pod.namespace": namespace } },
      ingress: [{}],
      egress: [{}],
    },
  });
const clusterRole = (metadata: object) =>
  object("rbac.authorization.k8s.io/v1", "ClusterRole", metadata, {
    rules: [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }],
  });
const configMap = (metadata: object, rest: object = {}) => object("v1", "ConfigMap", metadata, rest);
export const claim = (spec: object = {}, metadata: object = {}) =>
  object(
    "v1",
    "PersistentVolumeClaim",
    { name: "data", ...metadata },
    { spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } }, ...spec } },
  );
const selectedBy = (label: string) => [
  pod({ labels: { ...own.matchLabels, [label]: "a" } }),
  policy({ endpointSelector: { matchLabels: { [label]: "a" } }, ingress: [{}], egress: [{}] }),
];

export const template = (spec: object = {}, podSpec: object = {}) =>
  object(
    "extensions.agents.x-k8s.io/v1beta1",
    "SandboxTemplate",
    { name: "agent" },
    {
      spec: {
        podTemplate: workload({ automountServiceAccountToken: undefined, ...podSpec }).spec.template,
        networkPolicy: {},
        ...spec,
      },
    },
  );
export const sandbox = (podSpec: object = {}) =>
  object(
    "agents.x-k8s.io/v1alpha1",
    "Sandbox",
    { name: "a" },
    { spec: { podTemplate: workload(podSpec).spec.template } },
  );

const KEY = `AKIA${"A".repeat(16)}`;
const limits = [{ type: "Container", max: { "example.org/gpu": 1 } }];

export const FALSE_PASSES: Case[] = [
  ["Cilium's own settings", "cluster-objects", [configMap({ name: "cilium-config", namespace: "network" })]],
  ["the resolver's settings", "cluster-objects", [configMap({ name: "coredns", namespace: "kube-system" })]],
  ["the default namespace, declared", "cluster-objects", [object("v1", "Namespace", { name: "default" })]],
  ["a pod in the default namespace", "pod-security", inNamespace("default", policy(), workload())],
  ["a built-in role, redefined", "cluster-objects", [clusterRole({ name: "view" })]],
  [
    "a role that joins view",
    "rbac",
    [clusterRole({ name: "x", labels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" } })],
  ],
  [
    "runc, declared to be gVisor",
    "runtime-class",
    guarded(
      object("node.k8s.io/v1", "RuntimeClass", { name: "runc" }, { handler: "runsc" }),
      workload({ runtimeClassName: "runc" }),
    ),
  ],
  [
    "a cluster-wide twin with a stray namespace",
    "known-values",
    [clusterWide({ name: "deny" }, "evals"), clusterWide({ name: "deny", namespace: "team" }, "team")],
  ],
  ...["annotation-task", "controller-uid", "a.b.beta.kubernetes.io/c", "topology.kubernetes.io/zone", "job-name"].map(
    (label): Case => [`a selector on ${label}`, "pod-selected", selectedBy(label)],
  ),
  [
    "one key under two sources",
    "valid-policy",
    [
      workload(),
      policy({ egress: [{ toEndpoints: [{ matchLabels: { [INSTANCE]: "one", [`any:${INSTANCE}`]: "two" } }] }] }),
    ],
  ],
  [
    "a subject in another namespace",
    "valid-policy",
    inNamespace("evals", policy({ endpointSelector: { matchLabels: { "k8s:io.kubernetes.pod.namespace": "other" } } })),
  ],
  [
    "Cilium's label in a plain policy",
    "valid-policy",
    [plain(toPeer({ namespaceSelector: {}, podSelector: { matchLabels: { "io.kubernetes.pod.namespace": "a" } } }))],
  ],
  [
    "a policy that Cilium has called invalid",
    "valid-policy",
    [{ ...policy(), status: { conditions: [{ type: "Valid", status: "False", message: "no" }] } }],
  ],
  [
    "a quota that is no quantity",
    "valid-guard",
    [object("v1", "ResourceQuota", { name: "q" }, { spec: { hard: { "limits.memory": "4GB" } } })],
  ],
  [
    "a policy that stands before its namespace",
    "valid-policy",
    [...inNamespace("a", plain()), object("v1", "Namespace", { name: "a" }), ...inNamespace("a", workload())],
  ],
  [
    "a policy under a quota of policies",
    "valid-policy",
    [
      object(
        "v1",
        "ResourceQuota",
        { name: "q" },
        { spec: { hard: { "count/networkpolicies.networking.k8s.io": 0 } } },
      ),
      plain(),
    ],
  ],
  [
    "a policy that admission may refuse",
    "pod-selected",
    [
      object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        { name: "a" },
        { spec: { matchConstraints: { resourceRules: [{ resources: ["networkpolicies"] }] } } },
      ),
      plain(),
      workload(),
    ],
  ],
  ["a quota of the group core", "valid-guard", [object("core/v1", "ResourceQuota", { name: "q" })]],
  [
    "a level that Pod Security lacks",
    "valid-guard",
    [object("v1", "Namespace", { name: "a", labels: { "pod-security.kubernetes.io/warn": "strict" } })],
  ],
  ["a claim with an empty selector", "no-host-mounts", [claim({ selector: {} })]],
  [
    "a claim with a class in an annotation",
    "inert-metadata",
    [claim({}, { annotations: { "volume.beta.kubernetes.io/storage-class": "" } })],
  ],
  ["a device for every container", "no-devices", [object("v1", "LimitRange", { name: "l" }, { spec: { limits } })]],
  ["a key in an annotation", "no-secrets", guarded(pod({ annotations: { note: KEY } }))],
  ["a key in a label", "no-secrets", guarded(pod({ labels: { ...own.matchLabels, note: KEY } }))],
  ["a key in /etc/resolv.conf", "no-secrets", guarded(pod({}, { dnsConfig: { options: [{ name: KEY }] } }))],
  ["a key as a working folder", "no-secrets", guarded(workload({}, { workingDir: `/${KEY}` }))],
  ["a key in base64", "no-secrets", guarded(workload({}, { args: [`echo ${btoa(`id=${KEY}`)} | base64 -d`] }))],
  ["a key as a file's name", "no-secrets", [configMap({ name: "a" }, { data: { [KEY]: "" } })]],
  ["a key in binary data", "no-secrets", [configMap({ name: "a" }, { binaryData: { a: btoa(`\0\xff ${KEY}`) } })]],
  [
    "a ConfigMap from elsewhere",
    "known-config",
    guarded(workload({ volumes: [{ name: "a", configMap: { name: "a" } }] })),
  ],
  [
    "a variable from elsewhere",
    "known-config",
    guarded(workload({}, { env: [{ name: "A", valueFrom: { configMapKeyRef: { name: "a", key: "a" } } }] })),
  ],
  ["a Sandbox with no policy", "pod-selected", [sandbox()]],
  ["a Sandbox with a token", "no-token", guarded(sandbox({ automountServiceAccountToken: undefined }))],
  ["a template with the controller's default policy", "egress", [template({ networkPolicy: undefined })]],
  ["a template with no policy", "pod-selected", [template({ networkPolicyManagement: "Unmanaged" })]],
  [
    "a template with port 53 open to anywhere",
    "egress",
    [template({ networkPolicy: { egress: [{ ports: [{ port: 53, protocol: "UDP" }] }] } })],
  ],
  ["a template whose sandboxes reach one another", "sandbox-isolation", guarded(template())],
  [
    "a template whose sandboxes share a claim",
    "no-host-mounts",
    [claim(), template({}, { volumes: [{ name: "a", persistentVolumeClaim: { claimName: "data" } }] })],
  ],
  ["a template that takes any variable", "no-secrets", [template({ envVarsInjectionPolicy: "Allowed" })]],
  ["a template on runc", "runtime-class", [template({}, { runtimeClassName: undefined })]],
  [
    "a pool of a template from elsewhere",
    "known-values",
    [
      object(
        "extensions.agents.x-k8s.io/v1beta1",
        "SandboxWarmPool",
        { name: "a" },
        { spec: { sandboxTemplateRef: { name: "a" } } },
      ),
    ],
  ],
];

/** Helm values, at the profile given. */
export const FALSE_VALUES: [name: string, rule: string, profile: string, values: object][] = [
  ["an address with no prefix", "valid-policy", "T0.H2.N0", { allowCIDR: ["192.0.2.1"] }],
  ["a URL as a name", "valid-policy", "T0.H2.N0", { allowDomains: ["https://a.test"] }],
  ["a name twice", "known-values", "T0.H2.N1", { allowDomains: ["packages.test", "packages.test"] }],
  ["a number as a label, which only the pods get in quotes", "valid-policy", "T0.H2.N2", { labels: { a: 1 } }],
  [
    "a twin of the release's policy",
    "known-values",
    "T0.H2.N2",
    {
      global: { fullnameOverride: "a" },
      additionalResources: [{ ...policy(), metadata: { name: "a-sandbox-egress" } }],
    },
  ],
  [
    "a pod that every release would share",
    "sandbox-isolation",
    "T0.H2.N2",
    { additionalResources: [workload(), policy()] },
  ],
  ["a key as a mount's path", "no-secrets", "T0.H2.N2", { services: { default: { volumes: [`a:/${KEY}`] } } }],
  ["a key that the chart lacks", "chart-values", "T0.H2.N2", { hostNetwork: true }],
  ["a root container", "t1-hardening", "T1.H2.N2", { services: { default: { securityContext: { runAsUser: 0 } } } }],
  ["a pod", "host-level", "T0.H3.N2", {}],
];
