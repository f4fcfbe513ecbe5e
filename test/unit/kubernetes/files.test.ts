import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { parseSource } from "../../../core/document.js";
import { rejects } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import { effectiveLevels, judge } from "../../../policy-packs/judge.js";
import { graphOfHelmValues, isHelmValues } from "../../../policy-packs/sources/kubernetes/index.js";
import { reviewOf } from "../review/memory.js";
import { manifests, rejecting, values } from "./fixture.js";
import { ALLOW, INSTANCE, POLICIES, policy, VALUES, WORKLOADS, workload } from "./widenings.js";

describe("Helm values", () => {
  test("pass at their own level, and a narrower name passes under a wildcard", () => {
    expect(rejecting(values({}), "T0.H2.N2")).toEqual([]);
    expect(rejecting(values({ allowDomains: [...ALLOW, "A.files.test"] }))).toEqual([]);
    expect(rejecting(values({ allowEntities: ["world"] }), "T0.H2.N0")).toEqual([]);
    expect(rejecting(values({}), "T0.H3.N2")).toEqual(["host-level"]);
    for (const securityContext of [{ runAsUser: 0 }, { allowPrivilegeEscalation: true }])
      expect(rejecting(values({ services: { default: { securityContext } } }), "T1.H2.N2")).toEqual(["t1-hardening"]);
  });

  test.each(VALUES)("%s is rejected", (_, rule, change) => {
    expect(rejecting(values({ allowDomains: ALLOW, ...change }))).toContain(rule);
  });

  test.each(VALUES)("%s is rejected by `check`, which loads no other back end's rules", async (_, rule, change) => {
    const { findings } = await reviewOf({ "values.yaml": { allowDomains: ALLOW, ...change } }, "T0.H2.N1", {
      allow: ALLOW,
    });
    expect(findings.filter(rejects).map((finding) => finding.rule.replace("kubernetes-", ""))).toContain(rule);
  });

  test.each([
    ["pod-selected", { networkPolicy: { enabled: false } }],
    ["no-token", { automountServiceAccountToken: null }],
    ["known-values", { additionalResources: ["{{ .Values.x }}"] }],
    [
      "known-values",
      { additionalResources: [{ apiVersion: "v1", kind: "ConfigMap", data: { a: "{{ .Values.x }}" } }] },
    ],
    ["known-values", { services: { default: { image: "x\n      hostNetwork: true" } } }],
    ["known-values", { allowDomains: "*" }],
    ["known-values", { labels: { [INSTANCE]: "theirs" } }],
    ["chart-values", { services: { default: { hostNetwork: true } } }],
    ["known-resource-type", { additionalResources: [{ apiVersion: "example.org/v1", kind: "Tunnel" }] }],
  ])("%s rejects %j", (rule, written) => {
    expect(rejecting(values(written))).toContain(rule);
  });

  test("a finding points at the value's own line", () => {
    const graph = graphOfHelmValues(
      parseSource("services:\n  db:\n    runtimeClassName: runc\nallowDomains:\n  - a.test\n", "v.yaml"),
    );
    const findings = judge(graph, ceilingOf({ profile: parseProfile("T0.H2.N2") })).filter(
      ({ verdict }) => verdict === "exceeds",
    );
    expect(findings.map(({ path, line }) => `${path}:${line}`)).toEqual([
      "allowDomains.0:5",
      "allowDomains.0:5",
      "services.db.runtimeClassName:3",
    ]);
  });

  test("are told from a compose file", () => {
    expect(isHelmValues({ services: { a: { image: "a", dnsRecord: true } } })).toBe(true);
    expect(isHelmValues({ services: { a: { image: "a", network_mode: "none" } } })).toBe(false);
  });

  test("of the corpus get their labelled network level, unless they are for another chart", ({ skip }) => {
    const corpus = join(import.meta.dirname, "../../../../shared/data/corpus");
    skip(!existsSync(corpus), `${corpus} is absent`);
    const rows = readFileSync(join(corpus, "INDEX.tsv"), "utf8")
      .split("\n")
      .map((line) => line.split("\t"));
    const labelled = rows.filter(([, kind]) => kind === "helm-values");
    expect(labelled.length).toBeGreaterThan(0);
    for (const [file = "", , network, isBroken] of labelled) {
      const graph = graphOfHelmValues(parseSource(readFileSync(join(corpus, file), "utf8"), file));
      const effective = effectiveLevels([graph]);
      const isForAnotherChart = rejecting(graph).includes("chart-values");
      expect([network, ...(isForAnotherChart ? ["unproven"] : [])], file).toContain(effective.network);
      if (isBroken === "yes") expect(effective.host, file).not.toBe("H2");
    }
  });
});

describe("manifests", () => {
  const plain = (spec: object) => ({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: "plain" },
    spec: { podSelector: {}, policyTypes: ["Ingress", "Egress"], ...spec },
  });

  test("a pod passes under either kind of policy, and not under none", () => {
    expect(rejecting(manifests(workload(), policy()), "T0.H2.N2")).toEqual([]);
    expect(
      rejecting(manifests({ apiVersion: "v1", kind: "List", items: [workload(), plain({})] }), "T0.H2.N2"),
    ).toEqual([]);
    expect(effectiveLevels([manifests(workload())])).toEqual({ host: "H2", network: "N0" });
    expect(rejecting(manifests(workload(), plain({ policyTypes: undefined })))).toEqual(["pod-selected"]);
    expect(rejecting(manifests(workload(), { ...policy(), metadata: { name: "one", namespace: "other" } }))).toEqual([
      "pod-selected",
    ]);
  });

  test.each(POLICIES)("a policy with %s is rejected, as `spec` and among `specs`", (_, rule, change) => {
    const { spec, ...rest } = policy(change);
    expect(rejecting(manifests(workload(), policy(change)))).toContain(rule);
    expect(rejecting(manifests(workload(), { ...rest, specs: [spec] }))).toContain(rule);
  });

  test.each(WORKLOADS)("a pod with %s is rejected", (_, rule, object) => {
    expect(rejecting(manifests(object, policy()))).toContain(rule);
  });

  test("every kind that makes pods is read", () => {
    const { template } = workload({ hostPID: true }).spec;
    const kinds = [
      "v1 ReplicationController",
      "apps/v1 Deployment",
      "apps/v1 DaemonSet",
      "apps/v1 ReplicaSet",
      "batch/v1 Job",
    ];
    const objects = [
      ...kinds.map((both) => ({ apiVersion: both.split(" ")[0], kind: both.split(" ")[1], spec: { template } })),
      { apiVersion: "batch/v1", kind: "CronJob", spec: { jobTemplate: { spec: { template } } } },
      { apiVersion: "v1", kind: "Pod", ...template },
    ];
    for (const object of objects)
      expect(rejecting(manifests(object, policy())), object.kind).toEqual(["no-host-namespaces"]);
  });

  test("a plain policy's ranges are sets", () => {
    const to = (ipBlock: object) => manifests(workload(), plain({ egress: [{ to: [{ ipBlock }] }] }));
    expect(rejecting(to({ cidr: "203.0.113.0/24" }), "T0.H2.N0")).toEqual([]);
    expect(rejecting(to({ cidr: "0.0.0.0/0", except: ["10.0.0.0/8"] }), "T0.H2.N0")).toEqual(["public-only"]);
    expect(rejecting(to({ cidr: "8.0.0.0/6", except: ["10.0.0.0/8"] }), "T0.H2.N0")).toEqual([]);
    expect(rejecting(manifests(workload(), plain({ egress: [{}] })))).toContain("egress");
  });

  test("a misspelt field, an invalid policy and a later object of the same name are unproven", () => {
    const mixed = { egress: [{ toEndpoints: [policy().spec.endpointSelector], toEntities: ["none"] }] };
    expect(rejecting(manifests(workload(), policy({ egress: [{ toFQDN: [{ matchName: "a.test" }] }] })))).toContain(
      "known-fields",
    );
    expect(rejecting(manifests(workload(), policy(mixed)))).toEqual(["pod-selected", "valid-policy"]);
    expect(rejecting(manifests(workload(), plain({}), plain({ policyTypes: ["Ingress"] })))).toEqual(["known-values"]);
  });
});
