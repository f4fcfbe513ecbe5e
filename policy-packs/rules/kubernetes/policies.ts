/** Plain and Cilium network policies in one form. */
import { AddressSet } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, isRecord, isUnset, items, record, text } from "../../values.js";
import { at, isAbsent, nameOf, namespaceOf, texts } from "./objects.js";
import { equals, pinned, readSelector, type Selector } from "./selectors.js";
import {
  CILIUM_POLICY,
  CLUSTER_POLICY,
  NAMESPACE_LABEL,
  NAMESPACE_LABELS,
  NETWORK_POLICY,
  SANDBOX_TEMPLATES,
  TEMPLATE_LABEL,
} from "./types.js";
import { type Flaw, flawsOf } from "./validation/index.js";
import { meetsAdmission } from "./validation/neighbours.js";

export type Direction = "ingress" | "egress";

export type Peer = { path: string } & (
  | { kind: "anything" | "unknown" }
  | { kind: "entity" | "name"; name: string }
  | { kind: "addresses"; addresses: AddressSet }
  | { kind: "pods"; selector: Selector }
);

/** One entry of an `ingress`, `egress` or deny list. */
export interface Clause {
  path: string;
  direction: Direction;
  isDeny: boolean;
  peers: Peer[];
  /** In Cilium's form, each with its path. None means every port. */
  toPorts: [path: string, entry: unknown][];
  /** It covers every port and protocol. */
  isTotal: boolean;
}

export interface Policy {
  resource: Resource;
  /** A namespaced policy's own namespace is among the requirements. */
  selector: Selector | Unknown;
  /** The directions in which it denies whatever no policy allows. */
  isolates: Direction[];
  clauses: Clause[];
  /** Why it may not be enforced. Cilium's agent drops a whole object for one invalid rule. */
  flaws: Flaw[];
}

const DIRECTIONS = ["ingress", "egress"] as const;
const ENTITIES = /^(all|world(-ipv[46])?|cluster|host|init|ingress|unmanaged|remote-node|health|none|kube-apiserver)$/;

function addressPeer(path: string, cidr: unknown, except?: unknown): Peer {
  const holes = texts(except);
  const range = typeof cidr === "string" && AddressSet.parse([cidr]);
  const excepted = holes !== UNKNOWN && AddressSet.parse(holes);
  if (!range || !excepted || !range.contains(excepted)) return { path, kind: "unknown" };
  return { path, kind: "addresses", addresses: range.minus(excepted) };
}

function podPeer(path: string, selector: Selector | Unknown): Peer {
  return selector === UNKNOWN ? { path, kind: "unknown" } : { path, kind: "pods", selector };
}

function within(namespace: string | Unknown, selector: Selector | Unknown): Selector | Unknown {
  return namespace === UNKNOWN || selector === UNKNOWN ? UNKNOWN : [equals(NAMESPACE_LABEL, namespace), ...selector];
}

/** Cilium reads its own labels in a plain policy as it does in its own, and other plugins as labels of the pod. */
function podSelector(value: unknown): Selector | Unknown {
  const selector = readSelector(value);
  const isAmbiguous = selector !== UNKNOWN && selector.some(({ key }) => /^io\.(cilium|kubernetes)\./.test(key));
  return isAmbiguous ? UNKNOWN : selector;
}

function plainPeer(path: string, peer: unknown, namespace: string | Unknown): Peer {
  const [block, spaces, pods] = ["ipBlock", "namespaceSelector", "podSelector"].map((key) => field(peer, key));
  if (!isAbsent(block)) return addressPeer(path, field(block, "cidr"), field(block, "except"));
  if (isAbsent(spaces))
    return isAbsent(pods) ? { path, kind: "anything" } : podPeer(path, within(namespace, podSelector(pods)));
  const outer = readSelector(spaces, (key) =>
    key === "kubernetes.io/metadata.name" ? NAMESPACE_LABEL : NAMESPACE_LABELS + key,
  );
  const inner = podSelector(pods);
  return podPeer(path, outer === UNKNOWN || inner === UNKNOWN ? UNKNOWN : [...outer, ...inner]);
}

function plainClauses(spec: unknown, specPath: string, namespace: string | Unknown): Clause[] {
  return DIRECTIONS.flatMap((direction) =>
    items(field(spec, direction), `${specPath}.${direction}`).map(([path, clause]): Clause => {
      const side = direction === "egress" ? "to" : "from";
      const peers = items(field(clause, side), `${path}.${side}`).map(([place, peer]) =>
        plainPeer(place, peer, namespace),
      );
      const ports = field(clause, "ports");
      return {
        path,
        direction,
        isDeny: false,
        peers: peers.length > 0 ? peers : [{ path, kind: "anything" }],
        toPorts: isUnset(ports) ? [] : [[`${path}.ports`, { ports }]],
        isTotal: isUnset(ports),
      };
    }),
  );
}

function plainPolicy(graph: Graph, resource: Resource): Policy {
  const { spec } = resource.props;
  const namespace = namespaceOf(graph, resource);
  const written = texts(field(spec, "policyTypes"));
  const implied = isUnset(field(spec, "egress")) ? ["Ingress"] : ["Ingress", "Egress"];
  const types = written === UNKNOWN ? [] : written.length > 0 ? written : implied;
  return {
    resource,
    selector: within(namespace, podSelector(field(spec, "podSelector"))),
    isolates: DIRECTIONS.filter((direction) => types.includes(direction === "egress" ? "Egress" : "Ingress")),
    clauses: plainClauses(spec, "spec", namespace),
    flaws: [],
  };
}

/** What agent-sandbox's controller allows the pods of a template that has no `networkPolicy`. */
const TEMPLATE_DEFAULT = {
  ingress: [
    {
      from: [
        {
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "agent-sandbox-system" } },
          podSelector: { matchLabels: { app: "sandbox-router" } },
        },
      ],
    },
  ],
  egress: [
    {
      to: [
        { ipBlock: { cidr: "0.0.0.0/0", except: ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16"] } },
        { ipBlock: { cidr: "::/0", except: ["fc00::/7", "fe80::/10"] } },
      ],
    },
  ],
};

/** The plain policy that the controller makes for a SandboxTemplate, unless it is told to make none. */
function templatePolicies(graph: Graph, resource: Resource): Policy[] {
  const management = text(at(resource.props, "spec.networkPolicyManagement")) ?? "Managed";
  if (management === "Unmanaged") return [];
  const namespace = namespaceOf(graph, resource);
  const spec = at(resource.props, "spec.networkPolicy") ?? TEMPLATE_DEFAULT;
  return [
    {
      resource,
      selector: within(namespace, [equals(TEMPLATE_LABEL, String(nameOf(resource)))]),
      isolates: [...DIRECTIONS],
      clauses: plainClauses(spec, "spec.networkPolicy", namespace),
      flaws: management === "Managed" ? [] : [["spec.networkPolicyManagement", "is neither Managed nor Unmanaged"]],
    },
  ];
}

/** Keys that differ only in their source may become one in the agent, which then keeps either value. */
function ciliumSelector(value: unknown): Selector | Unknown {
  const withoutSource = (key: string): string => key.replace(/^(k8s|any):/, "");
  const keys = Object.keys(record(field(value, "matchLabels"))).map(withoutSource);
  if (new Set(keys).size < keys.length) return UNKNOWN;
  return readSelector(value, (written) => {
    const key = withoutSource(written);
    return key === `${NAMESPACE_LABELS}kubernetes.io/metadata.name` ? NAMESPACE_LABEL : key;
  });
}

function ciliumPeer(kind: string, path: string, peer: unknown, namespace: string | Unknown | undefined): Peer {
  if (kind === "CIDR") return addressPeer(path, peer);
  if (kind === "CIDRSet") return addressPeer(path, field(peer, "cidr"), field(peer, "except"));
  if (kind === "Entities" && typeof peer === "string" && ENTITIES.test(peer))
    return { path, kind: "entity", name: peer };
  if (kind === "FQDNs") {
    const [name, ...others] = namesIn(peer);
    return typeof name === "string" && others.length === 0 ? { path, kind: "name", name } : { path, kind: "unknown" };
  }
  if (kind !== "Endpoints") return { path, kind: "unknown" };
  const selector = ciliumSelector(peer);
  // A namespaced policy's peers are in its own namespace only while the selector says nothing of namespaces.
  const isOpen =
    selector !== UNKNOWN &&
    selector.some(({ key }) => key === NAMESPACE_LABEL || key.startsWith(NAMESPACE_LABELS) || key.includes(":"));
  return podPeer(path, namespace === undefined || isOpen ? selector : within(namespace, selector));
}

/** The names and patterns of a `toFQDNs` or DNS entry, as Cilium compares them. */
export function namesIn(entry: unknown): (string | Unknown)[] {
  return ["matchName", "matchPattern"]
    .map((key): string | undefined | Unknown => text(field(entry, key)))
    .filter((name) => name !== undefined)
    .map((name): string | Unknown => (name === UNKNOWN ? name : name.toLowerCase().replace(/\.$/, "")));
}

function ciliumClause(path: string, list: string, clause: unknown, namespace: string | Unknown | undefined): Clause {
  const [direction, side] = list.startsWith("egress") ? (["egress", "to"] as const) : (["ingress", "from"] as const);
  const written = record(clause);
  const peers = Object.entries(written)
    .filter(([key]) => key !== "toPorts" && key !== "icmps")
    .flatMap(([key, value]) =>
      items(value, `${path}.${key}`).map(([place, peer]) =>
        ciliumPeer(key.startsWith(side) ? key.slice(side.length) : key, place, peer, namespace),
      ),
    );
  const isTotal = isUnset(field(clause, "toPorts")) && isUnset(field(clause, "icmps"));
  const isDeny = list.endsWith("Deny");
  if (written === UNKNOWN) peers.push({ path, kind: "unknown" });
  // Ports with no peer apply to every peer, while an entry with neither allows nothing.
  else if (peers.length === 0 && !isTotal) peers.push({ path, kind: "anything" });
  return { path, direction, isDeny, peers, toPorts: items(field(clause, "toPorts"), `${path}.toPorts`), isTotal };
}

function ciliumPolicy(graph: Graph, resource: Resource, path: string, rule: unknown): Policy {
  const namespace = resource.type === CLUSTER_POLICY ? undefined : namespaceOf(graph, resource);
  const clauses = ["ingress", "egress", "ingressDeny", "egressDeny"].flatMap((list) =>
    items(field(rule, list), `${path}.${list}`).map(([place, written]) =>
      ciliumClause(place, list, written, namespace),
    ),
  );
  const endpoints = field(rule, "endpointSelector");
  const selector = isRecord(endpoints) ? ciliumSelector(endpoints) : UNKNOWN;
  const isolates = DIRECTIONS.filter(
    (direction) =>
      clauses.some((clause) => clause.direction === direction) &&
      (at(rule, `enableDefaultDeny.${direction}`) ?? true) === true,
  );
  if (namespace === undefined) return { resource, selector, isolates, clauses, flaws: [] };
  // The agent then selects nothing, or puts the policy's own namespace in its place, depending on the key's source.
  const namesAnother = (pinned(selector, NAMESPACE_LABEL) ?? namespace) !== namespace;
  const flaws: Flaw[] = namesAnother ? [[`${path}.endpointSelector`, "names a namespace other than the policy's"]] : [];
  return { resource, selector: within(namespace, selector), isolates, clauses, flaws };
}

function policiesIn(graph: Graph, resource: Resource): Policy[] {
  if (resource.type === NETWORK_POLICY) return [plainPolicy(graph, resource)];
  if (SANDBOX_TEMPLATES.includes(resource.type)) return templatePolicies(graph, resource);
  const { spec, specs } = resource.props;
  const rules: [string, unknown][] = isAbsent(spec) ? [] : [["spec", spec]];
  return [...rules, ...items(specs, "specs")].map(([path, rule]) => ciliumPolicy(graph, resource, path, rule));
}

function unreadParts({ selector, clauses, flaws }: Policy): Flaw[] {
  const peers = clauses.flatMap((clause) => clause.peers).filter(({ kind }) => kind === "unknown");
  const unread = peers.map(({ path }): Flaw => [path, "is a peer that cannot be read"]);
  if (selector === UNKNOWN) unread.push(["spec", "has no selector that can be read"]);
  return [...flaws, ...unread];
}

function analyse(graph: Graph): Policy[] {
  return graph.ofType(NETWORK_POLICY, CILIUM_POLICY, CLUSTER_POLICY, ...SANDBOX_TEMPLATES).flatMap((resource) => {
    const policies = policiesIn(graph, resource);
    const invalid = flawsOf(graph, resource);
    const flaws = invalid.length > 0 ? invalid : policies.flatMap(unreadParts);
    if (flaws.length === 0 && !meetsAdmission(graph, resource)) return policies;
    return policies.map((policy, index) => ({
      ...policy,
      isolates: [],
      clauses: policy.clauses.filter(({ isDeny }) => !isDeny),
      flaws: index === 0 ? flaws : [],
    }));
  });
}

/** A policy that may be refused or dropped keeps its allows, and is credited with no denial. */
export function policiesOf(graph: Graph): Policy[] {
  return graph.view(analyse);
}
