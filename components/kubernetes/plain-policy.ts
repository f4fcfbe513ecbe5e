/** Kubernetes' own NetworkPolicy, as plain values. It can neither deny nor check a name, so it holds only N0 and N2. */
import type { types } from "@pulumi/kubernetes";
import { ALL_IPV4, NON_PUBLIC } from "../../core/addresses.js";
import type { NetworkLevel } from "../../core/profile.js";
import { OPEN_POD_LABELS } from "./names.js";

type PolicySpec = types.input.networking.v1.NetworkPolicySpec;

const BOTH_WAYS = ["Ingress", "Egress"];

export const PLAIN_DEFAULT_DENY: PolicySpec = { podSelector: {}, policyTypes: BOTH_WAYS };

const TO_PUBLIC_ADDRESSES = {
  to: [{ ipBlock: { cidr: "0.0.0.0/0", except: NON_PUBLIC.intersect(ALL_IPV4).toCidrs() } }],
};

const TO_RESOLVER = {
  to: ["kube-dns", "node-local-dns"].map((app) => ({
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "kube-system" } },
    podSelector: { matchLabels: { "k8s-app": app } },
  })),
  ports: ["UDP", "TCP"].map((protocol) => ({ port: 53, protocol })),
};

export const PLAIN_OPEN_PODS: PolicySpec = {
  podSelector: { matchLabels: OPEN_POD_LABELS },
  policyTypes: ["Egress"],
  egress: [TO_RESOLVER, TO_PUBLIC_ADDRESSES],
};

/** The pods with these labels reach one another, and at N0 the resolver and the internet. */
export function plainSandboxSpec(matchLabels: Record<string, string>, network: NetworkLevel): PolicySpec {
  const members = [{ podSelector: { matchLabels } }];
  return {
    podSelector: { matchLabels },
    policyTypes: BOTH_WAYS,
    ingress: [{ from: members }],
    egress: [{ to: members }, ...(network === "N0" ? [TO_RESOLVER, TO_PUBLIC_ADDRESSES] : [])],
  };
}
