/** The parts of the chart's output that bear on the boundary, each with the values that it came from. */
import type { Path } from "../../../core/document.js";
import { type Props, UNKNOWN } from "../../graph.js";
import { at } from "../../rules/kubernetes/objects.js";
import { CILIUM_POLICY, CLAIM, INSTANCE_LABEL, NAMESPACE_LABEL, RELEASE_NAME } from "../../rules/kubernetes/types.js";
import { field, isRecord, isUnset } from "../../values.js";

const RELEASE = RELEASE_NAME;
/** Stands for the namespace, which Inspect chooses. A values file that holds this text is not read. */
export const NAMESPACE = "release-namespace-0";

export interface Rendered {
  type: string;
  name: string;
  props: Props;
  /** For a dotted path of `props`, the value that it came from. The longest that fits counts. */
  origins: Record<string, Path>;
}

const MOST_PORTS = 40;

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

/** A volume that is written as `NAME:PATH` is mounted after the others. */
function withShorthandMounts({ volumeMounts, volumes }: Props): unknown {
  const shorthands = listOf(volumes).filter((volume) => typeof volume === "string");
  if (shorthands.length === 0 || !Array.isArray(volumeMounts ?? [])) return volumeMounts;
  return [...listOf(volumeMounts), ...shorthands.map((volume) => ({ mountPath: volume.split(":")[1] }))];
}

const pick = (value: unknown, keys: string): Props =>
  Object.fromEntries(keys.split(" ").map((key) => [key, field(value, key)]));

/** A mapping of the values over the chart's own. Null deletes the chart's. */
function overlaid(defaults: Props, given: unknown): unknown {
  if (given === null) return undefined;
  return isRecord(given ?? {}) ? { ...defaults, ...mapOf(given) } : UNKNOWN;
}

export function workload(values: Props, name: string, service: Props): Rendered {
  const main = {
    ...pick(service, "image command args workingDir readinessProbe livenessProbe securityContext"),
    volumeMounts: withShorthandMounts(service),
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
    image: values.corednsImage,
    securityContext: overlaid(hardened, values.corednsSecurityContext),
  };
  const spec = {
    ...pick(service, "tolerations nodeSelector"),
    runtimeClassName: service.runtimeClassName === "CLUSTER_DEFAULT" ? undefined : service.runtimeClassName || "gvisor",
    // A null deletes the chart's `false`, and the pod then gets Kubernetes' default, which is a token.
    automountServiceAccountToken:
      values.automountServiceAccountToken === undefined ? false : values.automountServiceAccountToken,
    serviceAccountName: values.serviceAccountName,
    initContainers: listOf(service.initContainers).map((one) =>
      pick(one, "image command args workingDir resources securityContext"),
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

const DEFAULT_CLAIM = {
  storageClassName: "nfs-csi",
  accessModes: ["ReadWriteMany"],
  resources: { requests: { storage: "1Ki" } },
};

export function claims(values: Props): Rendered[] {
  return Object.entries(mapOf(values.volumes)).map(([name, volume]) => ({
    type: CLAIM,
    name,
    props: {
      metadata: { name: `${RELEASE}-${name}` },
      spec: isUnset(field(volume, "spec")) ? DEFAULT_CLAIM : field(volume, "spec"),
    },
    origins: { "": ["volumes", name] },
  }));
}

function portOf(entry: unknown, defaultProtocol: string): Props {
  const protocol = String(field(entry, "protocol") || defaultProtocol).toUpperCase();
  return { port: String(field(entry, "port")), protocol };
}

function domainClauses(values: Props): [Props, Path][] {
  const domains = listOf(values.allowDomains).map(String);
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
      { toFQDNs: scope.map((matchPattern) => ({ matchPattern })), toPorts: [{ ports: [portOf(entry, "ANY")] }] },
      ["allowDomainsPorts", index],
    ];
  });
  return domains.length > 0 ? [...named, ...extra] : [];
}

/** The chart puts all names in one list and all extra ports in another, which must be valid as wholes. */
export function listFaults(values: Props): [Path, string][] {
  const domains = listOf(values.allowDomains);
  if (domains.length === 0 || domains.includes("*")) return [];
  const firstPlaces = new Map(domains.map((domain, index) => [domain, index] as const).reverse());
  const faults = domains.flatMap((domain, index): [Path, string][] =>
    firstPlaces.get(domain) === index
      ? []
      : [
          [
            ["allowDomains", index],
            "is listed twice, so the API server may refuse the policy while Helm creates the pods",
          ],
        ],
  );
  const forEveryName = listOf(values.allowDomainsPorts).filter((entry) => !field(entry, "domain"));
  if (forEveryName.length > MOST_PORTS)
    faults.push([["allowDomainsPorts"], `has more than ${MOST_PORTS} ports, so Cilium would not take the policy`]);
  return faults;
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
  const ingress = servicesOf(values).flatMap(([name, { ports }]): [Props, Path][] => {
    const toPorts = [{ ports: listOf(ports).map((port) => portOf(port, "TCP")) }];
    return isUnset(ports) ? [] : [[{ fromEndpoints: [OWN_PODS], toPorts }, ["services", name, "ports"]]];
  });
  return {
    type: CILIUM_POLICY,
    name: "sandbox-egress",
    props: {
      metadata: { name: `${RELEASE}-sandbox-egress`, labels: values.labels, annotations: values.annotations },
      spec: {
        endpointSelector: OWN_PODS,
        ingress: [{ fromEndpoints: [OWN_PODS] }, ...ingress.map(([clause]) => clause)],
        egress: clauses.map(([clause]) => clause),
      },
    },
    origins: {
      ...Object.fromEntries(clauses.map(([, origin], index) => [`spec.egress.${index}`, origin])),
      ...Object.fromEntries(ingress.map(([, origin], index) => [`spec.ingress.${index + 1}`, origin])),
      "metadata.labels": ["labels"],
      "metadata.annotations": ["annotations"],
    },
  };
}
