/** Plain and Cilium network policies in one form. */
import { AddressSet } from "../../../core/addresses.js";
import { type Graph, type Resource, UNKNOWN, type Unknown } from "../../graph.js";
import { field, isRecord, isUnset, items, record, text } from "../../values.js";
import { unknownInputs } from "../shape.js";
import { at, isAbsent, namespaceOf, texts } from "./objects.js";
import { equals, readSelector, type Selector } from "./selectors.js";
import { SHAPES } from "./shapes.js";
import { CILIUM_POLICY, CLUSTER_POLICY, NAMESPACE_LABEL, NAMESPACE_LABELS, NETWORK_POLICY } from "./types.js";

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
  /** The agent drops a whole policy for one invalid rule, although the API server has taken it. */
  flaws: [path: string, message: string][];
}

const DIRECTIONS = ["ingress", "egress"] as const;
const ENTITIES = /^(all|world(-ipv[46])?|cluster|host|init|ingress|unmanaged|remote-node|health|none|kube-apiserver)$/;

function addressPeer(path: string, cidr: unknown, except?: unknown): Peer {
  const holes = texts(except);
  const [range, left] = [
    typeof cidr === "string" && AddressSet.parse([cidr]),
    holes !== UNKNOWN && AddressSet.parse(holes),
  ];
  if (!range || !left || !range.contains(left)) return { path, kind: "unknown" };
  return { path, kind: "addresses", addresses: range.minus(left) };
}

function podPeer(path: string, selector: Selector | Unknown): Peer {
  return selector === UNKNOWN ? { path, kind: "unknown" } : { path, kind: "pods", selector };
}

function within(namespace: string | Unknown, selector: Selector | Unknown): Selector | Unknown {
  return namespace === UNKNOWN || selector === UNKNOWN ? UNKNOWN : [equals(NAMESPACE_LABEL, namespace), ...selector];
}

function plainPeer(path: string, peer: unknown, namespace: string | Unknown): Peer {
  const [block, spaces, pods] = ["ipBlock", "namespaceSelector", "podSelector"].map((key) => field(peer, key));
  if (!isAbsent(block)) return addressPeer(path, field(block, "cidr"), field(block, "except"));
  if (isAbsent(spaces))
    return isAbsent(pods) ? { path, kind: "anything" } : podPeer(path, within(namespace, readSelector(pods)));
  const outer = readSelector(spaces, (key) =>
    key === "kubernetes.io/metadata.name" ? NAMESPACE_LABEL : NAMESPACE_LABELS + key,
  );
  const inner = readSelector(pods);
  return podPeer(path, outer === UNKNOWN || inner === UNKNOWN ? UNKNOWN : [...outer, ...inner]);
}

function plainPolicy(graph: Graph, resource: Resource): Policy {
  const [{ spec }, namespace] = [resource.props, namespaceOf(graph, resource)] as const;
  const written = texts(field(spec, "policyTypes"));
  const implied = isUnset(field(spec, "egress")) ? ["Ingress"] : ["Ingress", "Egress"];
  const types = written === UNKNOWN ? [] : written.length > 0 ? written : implied;
  const clauses = DIRECTIONS.flatMap((direction) =>
    items(field(spec, direction), `spec.${direction}`).map(([path, clause]): Clause => {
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
  return {
    resource,
    selector: within(namespace, readSelector(field(spec, "podSelector"))),
    isolates: DIRECTIONS.filter((direction) => types.includes(direction === "egress" ? "Egress" : "Ingress")),
    clauses,
    flaws: [],
  };
}

function ciliumSelector(value: unknown): Selector | Unknown {
  return readSelector(value, (written) => {
    const key = written.replace(/^(k8s|any):/, "");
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

function* flawsOf(clause: Clause, written: unknown): Generator<[string, string]> {
  const keys = Object.keys(record(written)).filter((key) => !isUnset(field(written, key)));
  if (keys.filter((key) => key !== "toPorts" && key !== "icmps").length > 1) yield [clause.path, "mixes kinds of peer"];
  if (keys.includes("toPorts") && keys.includes("icmps")) yield [clause.path, "mixes ports with ICMP"];
  if (clause.peers.some(({ kind }) => kind === "unknown")) yield [clause.path, "has a peer that cannot be read"];
  for (const [path, entry] of clause.toPorts) {
    const ports = items(field(entry, "ports"), "").map(([, port]) => port);
    const isPort = (port: unknown): boolean =>
      typeof port === "string" && /^[a-z\d-]+$/.test(port) && !(Number(port) > 65535);
    if (!ports.every((port) => isPort(field(port, "port")))) yield [path, "has a port that is not valid"];
    const [http, dns] = [!isUnset(at(entry, "rules.http")), !isUnset(at(entry, "rules.dns"))];
    if (http && (dns || ports.some((port) => field(port, "protocol") !== "TCP")))
      yield [path, "has HTTP rules beside TCP"];
    if ((http || dns) && ports.length === 0) yield [path, "has rules with no port"];
    if (dns && clause.direction === "ingress") yield [path, "has DNS rules on the way in"];
  }
}

function ciliumPolicies(graph: Graph, resource: Resource): Policy[] {
  const namespace = resource.type === CLUSTER_POLICY ? undefined : namespaceOf(graph, resource);
  const { spec, specs } = resource.props;
  const rules: [string, unknown][] = [
    ...(isAbsent(spec) ? [] : [["spec", spec] as [string, unknown]]),
    ...items(specs, "specs"),
  ];
  const policies = rules.map(([path, rule]): Policy => {
    const flaws: Policy["flaws"] = [];
    const clauses = ["ingress", "egress", "ingressDeny", "egressDeny"].flatMap((list) =>
      items(field(rule, list), `${path}.${list}`).map(([place, written]) => {
        const clause = ciliumClause(place, list, written, namespace);
        flaws.push(...flawsOf(clause, written));
        return clause;
      }),
    );
    const endpoints = field(rule, "endpointSelector");
    const selector = isRecord(endpoints) ? ciliumSelector(endpoints) : UNKNOWN;
    if (selector === UNKNOWN) flaws.push([`${path}.endpointSelector`, "has no selector that can be read"]);
    if (clauses.length === 0) flaws.push([path, "has no rules"]);
    const isolates = DIRECTIONS.filter(
      (direction) =>
        clauses.some((clause) => clause.direction === direction) &&
        (at(rule, `enableDefaultDeny.${direction}`) ?? true) === true,
    );
    return {
      resource,
      selector: namespace === undefined ? selector : within(namespace, selector),
      isolates,
      clauses,
      flaws,
    };
  });
  const isDoubtful =
    policies.some(({ flaws }) => flaws.length > 0) ||
    !unknownInputs(resource, SHAPES[resource.type] ?? true).next().done;
  if (!isDoubtful) return policies;
  return policies.map((policy) => ({
    ...policy,
    isolates: [],
    clauses: policy.clauses.filter(({ isDeny }) => !isDeny),
  }));
}

function analyse(graph: Graph): Policy[] {
  return [
    ...graph.ofType(NETWORK_POLICY).map((resource) => plainPolicy(graph, resource)),
    ...graph.ofType(CILIUM_POLICY, CLUSTER_POLICY).flatMap((resource) => ciliumPolicies(graph, resource)),
  ];
}

/** A policy that may be dropped keeps its allows, and is credited with no denial. */
export function policiesOf(graph: Graph): Policy[] {
  return graph.view(analyse);
}
