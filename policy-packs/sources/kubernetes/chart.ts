/** The parts of the chart's output that bear on the boundary, each with the values that it came from. */
import type { Path } from "../../../core/document.js";
import { type Props, UNKNOWN } from "../../graph.js";
import { at } from "../../rules/kubernetes/objects.js";
import { CILIUM_POLICY, CLAIM, INSTANCE_LABEL, NAMESPACE_LABEL } from "../../rules/kubernetes/types.js";
import { field, isRecord, isUnset } from "../../values.js";

/** Inspect chooses both, so no values file can name them: neither is a valid name. */
export const RELEASE = "(release)";
export const NAMESPACE = "release-namespace-0";

export interface Rendered {
  type: string;
  name: string;
  props: Props;
  /** For a dotted path of `props`, the value that it came from. The longest that fits counts. */
  origins: Record<string, Path>;
}

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const mapOf = (value: unknown): Props => (isRecord(value) ? value : {});
const OWN_PODS = { matchLabels: { [NAMESPACE_LABEL]: NAMESPACE, [INSTANCE_LABEL]: RELEASE } };

/** Helm lays the values over the chart's own, where null deletes. */
export function servicesOf(values: Props): [string, Props][] {
  const services = Object.entries({ default: {}, ...mapOf(values.services) });
  return services.map(([name, service]) => [name, mapOf(service)]);
}

function volumeOf(volume: unknown): unknown {
  if (typeof volume !== "string") return volume;
  const name = `${RELEASE}-${volume.split(":")[0]}`;
  return { name, persistentVolumeClaim: { claimName: name } };
}

const pick = (value: unknown, keys: string): Props =>
  Object.fromEntries(keys.split(" ").map((key) => [key, field(value, key)]));

export function workload(values: Props, name: string, service: Props): Rendered {
  const main = {
    ...pick(service, "image command args readinessProbe livenessProbe volumeMounts securityContext"),
    env: listOf(service.env).map((variable) => pick(variable, "name value")),
    resources: isUnset(service.resources) ? { limits: { cpu: "500m", memory: "2Gi" } } : service.resources,
  };
  const hardened = {
    runAsUser: 65532,
    runAsNonRoot: true,
    readOnlyRootFilesystem: true,
    allowPrivilegeEscalation: false,
  };
  const resolver = {
    command: values.corednsCommand,
    resources: { limits: { cpu: "100m", memory: "128Mi" } },
    securityContext: isRecord(values.corednsSecurityContext ?? {})
      ? { ...hardened, ...mapOf(values.corednsSecurityContext) }
      : UNKNOWN,
  };
  const spec = {
    ...pick(service, "tolerations nodeSelector"),
    runtimeClassName: service.runtimeClassName === "CLUSTER_DEFAULT" ? undefined : service.runtimeClassName || "gvisor",
    // A null deletes the chart's `false`, and the pod then gets Kubernetes' default, which is a token.
    automountServiceAccountToken:
      values.automountServiceAccountToken === undefined ? false : values.automountServiceAccountToken,
    serviceAccountName: values.serviceAccountName,
    initContainers: listOf(service.initContainers).map((one) =>
      pick(one, "image command args resources securityContext"),
    ),
    containers: [main, resolver, ...listOf(values.extraContainers)],
    volumes: listOf(service.volumes).map(volumeOf),
  };
  const networks = listOf(service.networks).map((network) => [`aisi.gov.uk/network-${String(network)}`, "true"]);
  const labels = {
    ...mapOf(values.labels),
    ...Object.fromEntries(networks),
    [INSTANCE_LABEL]: RELEASE,
    "inspect/service": name,
  };
  const [pod, own] = ["spec.template.spec", ["services", name]];
  const extras = listOf(values.extraContainers).map((_, index) => [
    `${pod}.containers.${index + 2}`,
    ["extraContainers", index],
  ]);
  return {
    type: "kubernetes:apps/v1:StatefulSet",
    name,
    props: {
      metadata: { name: `${RELEASE}-${name}`, annotations: values.annotations },
      spec: { template: { metadata: { labels, annotations: values.annotations }, spec } },
    },
    origins: {
      "": at(values, "networkPolicy.enabled") === undefined ? own : ["networkPolicy", "enabled"],
      metadata: [],
      "spec.template.metadata": [],
      [pod]: own,
      [`${pod}.containers.0`]: own,
      [`${pod}.containers.1.securityContext`]: ["corednsSecurityContext"],
      [`${pod}.containers.1.command`]: ["corednsCommand"],
      [`${pod}.automountServiceAccountToken`]: ["automountServiceAccountToken"],
      [`${pod}.serviceAccountName`]: ["serviceAccountName"],
      ...Object.fromEntries(extras),
    },
  };
}

export function claims(values: Props): Rendered[] {
  return Object.entries(mapOf(values.volumes)).map(([name, volume]) => ({
    type: CLAIM,
    name,
    props: { metadata: { name: `${RELEASE}-${name}` }, spec: field(volume, "spec") },
    origins: { "": ["volumes", name] },
  }));
}

function domainClauses(values: Props): [Props, Path][] {
  const domains = listOf(values.allowDomains).map(String);
  const port = (entry: unknown): Props => ({
    ports: [{ port: String(field(entry, "port")), protocol: String(field(entry, "protocol") || "ANY").toUpperCase() }],
  });
  const named = domains.map((domain, index): [Props, Path] => {
    const host = `(?i)^${domain.replaceAll(".", "[.]").replaceAll("*", "[^.]+")}(:[0-9]+)?$`;
    const toPorts = [
      { ports: [{ port: "443", protocol: "TCP" }], serverNames: [domain] },
      { ports: [{ port: "80", protocol: "TCP" }], rules: { http: [{ host }] } },
    ];
    return [
      { toFQDNs: [{ matchPattern: domain }], ...(domains.includes("*") ? {} : { toPorts }) },
      ["allowDomains", index],
    ];
  });
  const extra = listOf(values.allowDomainsPorts).map((entry, index): [Props, Path] => {
    const scope = field(entry, "domain") ? [field(entry, "domain")] : domains;
    return [
      { toFQDNs: scope.map((matchPattern) => ({ matchPattern })), toPorts: [port(entry)] },
      ["allowDomainsPorts", index],
    ];
  });
  return domains.length > 0 ? [...named, ...extra] : [];
}

/** One policy stands for the chart's several: their ingress allows all stay within the release. */
export function policy(values: Props): Rendered {
  const entities = listOf(values.allowEntities);
  const lookUp = (matchPattern: unknown): Props => ({
    toEndpoints: [{ matchLabels: { [NAMESPACE_LABEL]: "kube-system", "k8s-app": "kube-dns" } }],
    toPorts: [{ ports: [{ port: "53", protocol: "ANY" }], rules: { dns: [{ matchPattern }] } }],
  });
  const each = (key: string, clause: (item: unknown) => Props): [Props, Path][] =>
    listOf(values[key]).map((item, index) => [clause(item), [key, index]]);
  const clauses: [Props, Path][] = [
    [{ toEndpoints: [OWN_PODS] }, []],
    [lookUp(`*.${NAMESPACE}.svc.cluster.local`), []],
    ...each("allowDomains", (domain) => lookUp(String(domain))),
    ...(entities.includes("all") || entities.includes("world")
      ? [[lookUp("*"), ["allowEntities"]] as [Props, Path]]
      : []),
    ...domainClauses(values),
    ...each("allowEntities", (entity) => ({ toEntities: [entity] })),
    ...each("allowCIDR", (range) => ({ toCIDR: [range] })),
  ];
  return {
    type: CILIUM_POLICY,
    name: "sandbox-egress",
    props: {
      metadata: { name: `${RELEASE}-sandbox-egress` },
      spec: {
        endpointSelector: OWN_PODS,
        ingress: [{ fromEndpoints: [OWN_PODS] }],
        egress: clauses.map(([clause]) => clause),
      },
    },
    origins: Object.fromEntries(clauses.map(([, origin], index) => [`spec.egress.${index}`, origin])),
  };
}
