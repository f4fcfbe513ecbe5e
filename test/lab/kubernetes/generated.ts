/** Seeded inputs for consumers.test.ts: valid guards with one part changed, and values for Inspect's chart. */
import fc from "fast-check";
import { claim, object, own, plain } from "../../unit/kubernetes/false-passes.js";
import { policy } from "../../unit/kubernetes/widenings.js";

const metadata = { name: "guard", labels: { "example.org/team": "a" }, annotations: { note: "b" } };
const selector = { ...own, matchExpressions: [{ key: "tier", operator: "In", values: ["a"] }] };
const block = { cidr: "10.0.0.0/8", except: ["10.1.0.0/16"] };

export const BUILT_IN_GUARDS = [
  plain(
    {
      podSelector: selector,
      ingress: [{ from: [{ podSelector: own, namespaceSelector: selector }], ports: [{ port: "http" }] }],
      egress: [{ to: [{ ipBlock: block }], ports: [{ port: 80, endPort: 443, protocol: "TCP" }] }],
    },
    metadata,
  ),
  object("v1", "Namespace", { name: "guard", labels: { "pod-security.kubernetes.io/enforce": "baseline" } }),
  object("v1", "ResourceQuota", metadata, { spec: { hard: { pods: "4", "limits.cpu": 2, "limits.memory": "4Gi" } } }),
  claim({ storageClassName: "fast", volumeMode: "Filesystem" }),
  object("rbac.authorization.k8s.io/v1", "Role", metadata, {
    rules: [{ apiGroups: [""], resources: ["pods"], resourceNames: ["a"], verbs: ["get"] }],
  }),
  object("node.k8s.io/v1", "RuntimeClass", metadata, {
    handler: "runsc",
    overhead: { podFixed: { memory: "64Mi" } },
    scheduling: { nodeSelector: { a: "b" }, tolerations: [{ key: "a", operator: "Exists", effect: "NoSchedule" }] },
  }),
  object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", metadata, {
    spec: {
      policyName: "absent",
      validationActions: ["Deny", "Audit"],
      matchResources: { matchPolicy: "Equivalent", namespaceSelector: selector },
    },
  }),
];

const tcp = (port: string) => [{ port, protocol: "TCP" }];
const { spec } = policy({
  description: "a",
  labels: [{ key: "a", value: "b" }],
  enableDefaultDeny: { egress: true },
  ingress: [{ fromEndpoints: [selector], icmps: [{ fields: [{ type: 8, family: "IPv4" }] }] }],
  egress: [
    {
      toFQDNs: [{ matchName: "a.test" }, { matchPattern: "*.a.test" }],
      toPorts: [
        { ports: tcp("443"), serverNames: ["a.test", "*.a.test"] },
        { ports: tcp("80"), rules: { http: [{ host: "a[.]test", path: "/.*", headers: ["a: b"] }] } },
        { ports: [{ port: "53", protocol: "ANY" }], rules: { dns: [{ matchPattern: "*" }] } },
      ],
    },
  ],
  egressDeny: [
    { toCIDRSet: [block] },
    { toEntities: ["host"] },
    { toCIDR: ["192.0.2.0/24"], toPorts: [{ ports: [{ port: "1", endPort: 2 }] }] },
  ],
});

export const CILIUM_GUARDS = [
  object("cilium.io/v2", "CiliumNetworkPolicy", metadata, { spec }),
  object("cilium.io/v2", "CiliumClusterwideNetworkPolicy", metadata, { specs: [spec] }),
];

const SCALARS = [
  ...[null, true, 0, -1, 1.5, 53, 256, 65_536, "", "a".repeat(64), "a".repeat(256), "a b", " a"],
  ...`a A a.b a/b -a a_b * ** *a.test **.a.test a..test a.test. 0 80 080 1Gi 1GB 500m 1e3 tcp UDP SCTP ICMP Exists NotIn Equal
    NoExecute Warn Deny Ingress world none Echo IPv6 latest restricted Block ReadWriteOncePod 10.0.0.1 10.0.0.1/8 10.0.0.0/8
    10.0.0.0/33 0.0.0.0/0 ::/0 2001:db8::/32 ::ffff:10.0.0.0/104 010.0.0.0/8`.split(/\s+/),
];
const REPLACEMENTS = [...SCALARS, [], {}, [null], [{}], ["a"]];
const KEYS = "a A a/b a/b/c k8s:a -a extra status nonResourceURLs value tolerationSeconds endPort ipBlock".split(" ");

function pathsIn(value: unknown, path: string[] = []): string[][] {
  const entries = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return entries.flatMap(([key, item]) => [[...path, key], ...pathsIn(item, [...path, key])]);
}

/** One part replaced, removed, repeated, or put under another key. */
export function mutationsOf(guards: object[]) {
  const places = guards.flatMap((guard) =>
    pathsIn(guard)
      .filter(([first]) => first !== "kind" && first !== "apiVersion")
      .map((path) => ({ guard, path })),
  );
  const change = fc.record({
    place: fc.constantFrom(...places),
    how: fc.constantFrom("replace", "replace", "replace", "replace", "remove", "repeat", "rename"),
    replacement: fc.constantFrom(...REPLACEMENTS),
    otherKey: fc.constantFrom(...KEYS),
  });
  return fc.noBias(change).map(({ place, how, replacement, otherKey }) => {
    const copy = JSON.parse(JSON.stringify(place.guard));
    const key = place.path.at(-1) ?? "";
    const owner = place.path.slice(0, -1).reduce((parent, step) => parent[step], copy);
    if (how === "replace") owner[key] = replacement;
    else if (Array.isArray(owner)) owner.splice(Number(key), 1, ...(how === "remove" ? [] : [owner[key], owner[key]]));
    else {
      if (how !== "remove") owner[otherKey] = owner[key];
      if (how !== "repeat") delete owner[key];
    }
    return copy;
  });
}

const listOf = (...choices: unknown[]) => fc.array(fc.constantFrom(...choices), { maxLength: 2 });
/** Each key is there about one time in five. */
function sparse(keys: Record<string, fc.Arbitrary<unknown>>) {
  const optional = Object.entries(keys).map(([key, value]) => [
    key,
    fc.oneof({ arbitrary: fc.constant(undefined), weight: 4 }, value),
  ]);
  return fc.record(Object.fromEntries(optional));
}

const context = fc.constantFrom(null, {}, { runAsUser: 0 }, { capabilities: { add: ["CHOWN"] } }, { privileged: true });
const service = sparse({
  runtimeClassName: fc.constantFrom("gvisor", "", null, "CLUSTER_DEFAULT"),
  workingDir: fc.constantFrom("/a", "/a #b", "/a\n        tty: true"),
  securityContext: context,
  resources: fc.constantFrom(null, {}, { limits: { cpu: 1, memory: "1Gi" } }),
  networks: fc.subarray(["front", "back"]),
  networkIsolated: fc.boolean(),
  dnsRecord: fc.boolean(),
  ports: listOf(
    { port: 80, protocol: "TCP" },
    { port: 53, protocol: "udp" },
    { port: 70_000, protocol: "TCP" },
    { port: 1, protocol: "ICMP" },
  ),
  env: listOf({ name: "A", value: 1 }, { name: "B", value: "a\nb" }),
  volumes: listOf("data:/data", { name: "a", emptyDir: {} }),
}).map((keys) => ({ image: "a", ...keys }));

export const chartValues = fc.noBias(
  sparse({
    allowDomains: listOf("packages.test", "Packages.test", "*.files.test", "a.files.test.", "*", "*files.test", "a b"),
    allowDomainsPorts: listOf({ port: 22 }, { port: 443, protocol: "udp" }, { port: 1, protocol: "icmp" }, { port: 0 }),
    allowEntities: listOf("world", "none", "World", "world-ipv4"),
    allowCIDR: listOf("192.0.2.0/24", "192.0.2.1", "2001:db8::/32"),
    networkPolicy: fc.constantFrom(null, {}, { enabled: true }, { enabled: null }),
    networks: fc.constantFrom({}, { front: {}, back: {} }),
    labels: fc.constantFrom(null, { a: "b" }, { a: 1 }, { a: null }, { a: "b c" }),
    annotations: fc.constantFrom(null, { a: "b" }, { a: true }),
    global: fc.constantFrom({ nameOverride: "a" }, { nameOverride: "1" }, { fullnameOverride: "a" }),
    volumes: fc.constantFrom({ data: null }, { data: { spec: {} } }),
    automountServiceAccountToken: fc.constantFrom(false, null),
    corednsSecurityContext: context,
    services: fc.record({ default: service, db: service, no: service }, { requiredKeys: ["default"] }),
  }),
);
