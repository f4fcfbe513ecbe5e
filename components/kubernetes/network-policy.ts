/** Cilium's policies as plain values. */
import { AddressSet, NON_PUBLIC } from "../../core/addresses.js";
import { type Mirror, wildcardOf } from "../../core/domains.js";
import type { NetworkLevel } from "../../core/profile.js";
import { INSTANCE_LABEL, NAMESPACE_LABEL } from "./names.js";

export interface Reach {
  network: NetworkLevel;
  allow: string[];
  mirrors: Mirror[];
}

export const networkLabel = (network: string): string => `sandfleet.network-${network}`;

/** An empty rule allows nothing and turns default deny on. Ranges do not match nodes, so those are denied by entity. */
export function defaultDenySpec(namespace: string, { mirrors }: Reach): object {
  const forbidden = NON_PUBLIC.minus(AddressSet.of(...mirrors.map(({ range }) => range)));
  return {
    description:
      "Denies whatever no policy allows, and the nodes, the API server and private ranges whatever is allowed.",
    endpointSelector: { matchLabels: { [NAMESPACE_LABEL]: namespace } },
    ingress: [{}],
    egress: [{}],
    egressDeny: [{ toEntities: ["host", "remote-node", "kube-apiserver"] }, { toCIDR: forbidden.toCidrs() }],
  };
}

const tcp = (port: number): object[] => [{ port: String(port), protocol: "TCP" }];
const WILDCARD_EXPRESSIONS: Readonly<Record<string, string>> = { "*.": "[^.]+[.]", "**.": "([^.]+[.])+" };

function hostExpression(pattern: string): string {
  const wildcard = wildcardOf(pattern);
  const name = pattern.slice(wildcard.length).replaceAll(".", "[.]");
  return `(?i)^${WILDCARD_EXPRESSIONS[wildcard] ?? ""}${name}(:[0-9]+)?$`;
}

/** `toFQDNs` allows the addresses that a name resolved to, which other sites may share. */
function toNames(names: string[], ports: number[]): object {
  const checked = (port: number): object => {
    if (port === 443) return { ports: tcp(port), serverNames: names };
    return {
      ports: tcp(port),
      ...(port === 80 && { rules: { http: names.map((name) => ({ host: hostExpression(name) })) } }),
    };
  };
  return { toFQDNs: names.map((matchPattern) => ({ matchPattern })), toPorts: ports.map(checked) };
}

function toResolver(patterns: string[]): object {
  return {
    toEndpoints: ["kube-dns", "node-local-dns"].map((app) => ({
      matchLabels: { [NAMESPACE_LABEL]: "kube-system", "k8s-app": app },
    })),
    toPorts: [
      { ports: [{ port: "53", protocol: "ANY" }], rules: { dns: patterns.map((matchPattern) => ({ matchPattern })) } },
    ],
  };
}

export interface SandboxNetworkArgs {
  instance: string;
  name: string;
  /** The sandbox's DNS domain, if it has services to look up. */
  domain?: string;
}

/** What the members of one of a sandbox's networks may reach. */
export function sandboxPolicySpec(
  { instance, name, domain }: SandboxNetworkArgs,
  { network, allow, mirrors }: Reach,
): object {
  const members = { matchLabels: { [INSTANCE_LABEL]: instance, [networkLabel(name)]: "true" } };
  const named = [
    ...(allow.length > 0 ? [toNames([...new Set(allow)], [443, 80])] : []),
    ...mirrors.map((one) => toNames([one.name], [one.port])),
  ];
  const outside = { N0: [{ toEntities: ["world"] }], N1: named, N2: [] }[network];
  const outsideNames = { N0: ["*"], N1: [...allow, ...mirrors.map((mirror) => mirror.name)], N2: [] }[network];
  const lookUps = [...(domain ? [`*.${domain}`] : []), ...outsideNames];
  return {
    endpointSelector: members,
    ingress: [{ fromEndpoints: [members] }],
    egress: [{ toEndpoints: [members] }, ...(lookUps.length > 0 ? [toResolver(lookUps)] : []), ...outside],
  };
}
