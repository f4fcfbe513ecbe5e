import { describe, expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { parseProfile } from "../../../core/profile.js";
import type { Graph } from "../../../policy-packs/graph.js";
import { effectiveLevels, judge } from "../../../policy-packs/judge.js";
import {
  claim,
  DROPPED_BY_AGENT,
  FALSE_PASSES,
  FALSE_VALUES,
  inNamespace,
  object,
  own,
  PLAIN_REFUSED,
  plain,
  REFUSED_BY_SCHEMA,
  sandbox,
  template,
} from "./false-passes.js";
import { manifests, rejecting, values } from "./fixture.js";
import { policy, workload } from "./widenings.js";

function findings(graph: Graph, rule: string, profile = "T0.H2.N2") {
  const all = judge(graph, ceilingOf({ profile: parseProfile(profile) }));
  return all.filter((finding) => finding.rule === `kubernetes-${rule}`);
}

test.each(Object.entries({ ...REFUSED_BY_SCHEMA, ...DROPPED_BY_AGENT }))(
  "a Cilium policy with %s guards nothing",
  (_, change) => {
    const graph = manifests(workload(), policy(change));
    expect(rejecting(graph)).toEqual(expect.arrayContaining(["pod-selected", "valid-policy"]));
    expect(findings(graph, "valid-policy")).toHaveLength(1);
  },
);

test.each(Object.entries(PLAIN_REFUSED))("a plain policy with %s guards nothing", (_, refused) => {
  expect(rejecting(manifests(workload(), refused))).toEqual(expect.arrayContaining(["pod-selected", "valid-policy"]));
});

test("ordinary expressions, ports and ICMP types are valid", () => {
  const paths = ["/v1/.*", "^/(a|b)/[^/]+\\.tar\\.gz$", "/x/\\d{1,3}", "(?i)/(?:a)?[\\w.-]*"];
  const toPorts = [
    { ports: [{ port: "80", protocol: "TCP" }], rules: { http: paths.map((path) => ({ path, method: "GET|HEAD" })) } },
    { ports: [{ port: "dns-tcp" }, { port: "1000", endPort: 2000 }] },
  ];
  const icmps = [{ fields: [{ type: 8 }, { type: "EchoRequest", family: "IPv6" }] }];
  const egress = [
    { toEndpoints: [own], toPorts },
    { toEndpoints: [own], icmps },
  ];
  expect(rejecting(manifests(workload(), policy({ egress })))).toEqual([]);
});

test.each(FALSE_PASSES)("%s is rejected", (_, rule, objects) => {
  expect(rejecting(manifests(...objects))).toContain(rule);
});

test.each(FALSE_VALUES)("values with %s are rejected", (_, rule, profile, written) => {
  expect(rejecting(values(written), profile)).toContain(rule);
});

test("null takes the sidecar's hardening away", () => {
  const paths = (written: object) => findings(values(written), "t1-hardening", "T1.H2.N2").map(({ path }) => path);
  expect(paths({})).not.toContain("corednsSecurityContext.runAsUser");
  expect(paths({ corednsSecurityContext: null })).toContain("corednsSecurityContext.runAsUser");
});

test("a file that configures Cilium has no proven network level", () => {
  const settings = object("v1", "ConfigMap", { name: "cilium-config", namespace: "kube-system" });
  expect(effectiveLevels([manifests(workload(), policy(), settings)]).network).toBe("unproven");
});

test("agent-sandbox's kinds pass when they are closed", () => {
  const pool = { spec: { replicas: 2, sandboxTemplateRef: { name: "agent" } } };
  const pooled = manifests(
    template(),
    object("extensions.agents.x-k8s.io/v1alpha1", "SandboxWarmPool", { name: "a" }, pool),
  );
  for (const graph of [pooled, manifests(plain(), sandbox())]) {
    expect(rejecting(graph, "T0.H2.N2")).toEqual([]);
    expect(effectiveLevels([graph])).toEqual({ host: "H2", network: "N2" });
  }
});

describe("advice names the assumption", () => {
  const hook = plain({}, { annotations: { "argocd.argoproj.io/hook": "PreSync" } });
  const rendered = policy({
    endpointSelector: { matchLabels: { ...own.matchLabels, "io.kubernetes.pod.namespace": "evals" } },
  });

  test.each([
    ["names no namespace", [plain(), workload()]],
    ["applied to the namespace evals", [rendered, workload()]],
    ["the storage class manual", inNamespace("evals", claim({ storageClassName: "manual" }))],
    ["argocd.argoproj.io/hook", inNamespace("evals", hook, workload())],
    ["before its default deny", inNamespace("evals", workload(), plain())],
  ])("%s", (words, objects) => {
    const graph = manifests(...objects);
    expect(rejecting(graph)).toEqual([]);
    expect(findings(graph, "assumptions")).toMatchObject([
      { verdict: "advice", message: expect.stringContaining(words) },
    ]);
  });

  test("and is silent when there is none", () => {
    expect(findings(manifests(...inNamespace("evals", plain(), workload())), "assumptions")).toEqual([]);
  });
});
