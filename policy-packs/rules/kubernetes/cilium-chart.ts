import type { Resource } from "../../graph.js";
import { UNKNOWN } from "../../graph.js";
import { always, exceeds, type Rule, unproven, whenIsolated } from "../../rule.js";
import { fields, unknownInputs } from "../shape.js";
import { at } from "./objects.js";
import { HELM_RELEASE } from "./types.js";

function isPinnedCilium({ props }: Resource): boolean {
  const isFromCilium = /^https:\/\/helm\.cilium\.io\/?$/.test(String(at(props, "repositoryOpts.repo")));
  return isFromCilium && props.chart === "cilium" && /^v?\d+\.\d+\.\d+$/.test(String(props.version));
}

export const knownChart: Rule = {
  id: "kubernetes-chart-known-inputs",
  axis: "host",
  requirement: "The only Helm release is Cilium's chart, from its own repository and at an exact version.",
  fix: "Pin the repository and version. For another chart, run `helm template` and check its output.",
  isLocal: true,
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const release of graph.ofType(HELM_RELEASE).filter((one) => !isPinnedCilium(one)))
      yield unproven(release, "chart", "what this release would create cannot be seen");
  },
};

/** Each value with the chart's default, the values that keep policies in force, and what any other does. */
const SETTINGS: readonly [path: string, fallback: unknown, safe: unknown[], harm: string][] = [
  ["policyEnforcementMode", "default", ["default", "always"], "turns network policies off"],
  ["policyAuditMode", false, [false], "only logs what policies would refuse"],
  ["l7Proxy", true, [true], "turns the checks of DNS, server names and Host off"],
  ["socketLB.hostNamespaceOnly", false, [true], "balances at the socket, which does not work under gVisor"],
  ["ipv6.enabled", false, [false], "gives pods IPv6, which the node pool and probes do not cover"],
  ["cni.chainingMode", "none", ["none"], "chains Cilium on another plugin, where name checks are limited"],
  ["cni.exclusive", true, [true], "lets another plugin connect pods, with no policy"],
  ["k8sNetworkPolicy.enabled", true, [true], "ignores plain network policies"],
  ["operator.removeNodeTaints", true, [true], "leaves the node taints to something else"],
  ["agent", true, [true], "runs no agent"],
];

/** An image may come from any registry, since the chart pins its digest. */
const MIRRORED = fields("repository");

const KNOWN_VALUES = fields(
  `agent egressMasqueradeInterfaces k8sServiceHost k8sServicePort kubeProxyReplacement l7Proxy policyAuditMode
  policyEnforcementMode resources rollOutCiliumPods routingMode tunnelProtocol`,
  {
    cni: fields("chainingMode exclusive"),
    dnsProxy: fields("dnsRejectResponseCode"),
    encryption: fields("enabled type"),
    eni: fields("enabled"),
    envoy: fields("", { image: MIRRORED }),
    image: MIRRORED,
    hubble: fields("enabled eventBufferCapacity", { relay: fields("enabled") }),
    ipam: fields("mode", { operator: fields("clusterPoolIPv4MaskSize clusterPoolIPv4PodCIDRList") }),
    ipv6: fields("enabled"),
    k8sNetworkPolicy: fields("enabled"),
    operator: fields("removeNodeTaints replicas resources", { image: MIRRORED }),
    prometheus: fields("enabled"),
    socketLB: fields("enabled hostNamespaceOnly"),
  },
);

const PLAIN_WORD = /^[\w.:/+@-]*$/;
/** The API server's name is not known until the cluster exists, and the chart quotes it. */
const JUDGED_ELSEWHERE = ["k8sServiceHost", ...SETTINGS.map(([path]) => path)].map((path) => `values.${path}`);

/** Helm deletes a default that is set to null, and the chart pastes most values into its ConfigMap as they are. */
function* unsureValues(value: unknown, path: string): Generator<[path: string, message: string]> {
  if (value === null) yield [path, "null deletes the chart's default"];
  else if (value === UNKNOWN && !JUDGED_ELSEWHERE.includes(path)) yield [path, "the value cannot be seen"];
  else if (typeof value === "string" && !PLAIN_WORD.test(value))
    yield [path, "is not a plain word, and may add a setting to the agent's configuration"];
  else if (typeof value === "object") {
    for (const [key, item] of Object.entries(value)) {
      if (PLAIN_WORD.test(key)) yield* unsureValues(item, `${path}.${key}`);
      else yield [path, "has a key that is not a plain word"];
    }
  }
}

export const ciliumSettings: Rule = {
  id: "kubernetes-cilium-settings",
  axis: "network",
  requirement: "Cilium is 1.18 or later, enforces policies, checks names, and works under gVisor.",
  fix: "Remove the value, or set it as sandfleet's Cilium component does.",
  isLocal: true,
  appliesTo: whenIsolated,

  *check(graph) {
    for (const release of graph.ofType(HELM_RELEASE).filter(isPinnedCilium)) {
      const { values, version } = release.props;
      const [major = 0, minor = 0] = String(version).replace("v", "").split(".").map(Number);
      if (major * 1000 + minor < 1018)
        yield exceeds(release, "version", "cannot match a wildcard server name", "Use 1.18 or later.");
      for (const [path, fallback, safe, harm] of SETTINGS) {
        const value = at(values, path) ?? fallback;
        if (value === UNKNOWN) yield unproven(release, `values.${path}`);
        else if (!safe.includes(value)) yield exceeds(release, `values.${path}`, harm);
      }
      for (const [path, message] of unsureValues(values ?? {}, "values")) yield unproven(release, path, message);
      for (const { path } of unknownInputs(release, KNOWN_VALUES, values ?? null, "values"))
        yield unproven(release, path, "no rule understands this value of the chart");
    }
  },
};
