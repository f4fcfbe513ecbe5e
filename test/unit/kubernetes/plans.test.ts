import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { KubernetesRun } from "../../../components/kubernetes/kubernetes-run.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { effectiveLevels } from "../../../policy-packs/judge.js";
import { assumptions } from "../../../policy-packs/rules/kubernetes/assumptions.js";
import { ruleSet } from "../../../policy-packs/rules/kubernetes/index.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { withLastSeen } from "../../../policy-packs/sources/outputs.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
import { explainFailure } from "../../../runtime/drivers/kubernetes/readiness.js";
import { recordProgram } from "../../../stacks/offline-engine.js";
import { planEnvironment } from "../../../stacks/plan.js";
import { FALSE_PASSES, FALSE_VALUES } from "./false-passes.js";
import { EKS, environment, rejecting } from "./fixture.js";
import { ALLOW, INSTANCE, POLICIES, VALUES, WORKLOADS } from "./widenings.js";

const UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
const GONE = Symbol("gone");

test.each(["N0", "N1", "N2"])(
  "the %s example and its platform pass at their own level and no stricter",
  async (network) => {
    const file = join(import.meta.dirname, `../../../stacks/examples/kubernetes-${network.toLowerCase()}.yaml`);
    const example = loadEnvironment(file, disk).environment;
    const graph = graphOfStates(await planEnvironment(example, { platform: true }));
    expect(rejecting(graph, `T0.H2.${network}`, { allow: example.allow })).toEqual([]);
    expect(effectiveLevels([graph])).toEqual({ host: "H2", network });
    expect(rejecting(graph, `T1.H2.${network}`, { allow: example.allow })).toEqual(["t1-hardening", "pod-admission"]);
  },
);

test("T1, mirrors and inner networks pass", async () => {
  const mirrors = [{ name: "mirror.test", range: "10.99.0.0/24", port: 8080 }];
  const services = { default: { image: "x", networks: ["default", "back"] }, db: { image: "x", networks: ["back"] } };
  const written = { profile: "T1.H2.N1", mirrors, services, networks: { back: { internal: true } } };
  const graph = graphOfStates(await planEnvironment(environment(written)));
  expect(rejecting(graph, "T1.H2.N1", { mirrors })).toEqual([]);
  expect(rejecting(graph, "T1.H2.N1")).toEqual(["egress", "dns", "default-deny", "network-admission"]);
});

test("KubernetesRun passes at its own level and no stricter", async () => {
  const args = { profile: "T0.H2.N1", allow: ["a.test"], count: 2, services: { default: { image: "x" } } };
  const states = await recordProgram(() => new KubernetesRun("tasks", args));
  const pods = states.filter(({ type }) => type.endsWith(":Pod")).map(({ inputs }) => inputs?.metadata);
  expect(pods).toMatchObject([0, 1].map((index) => ({ name: `tasks-${index}.default`, namespace: "tasks" })));
  expect(rejecting(graphOfStates(states), "T0.H2.N1", { allow: args.allow })).toEqual([]);
  expect(rejecting(graphOfStates(states), "T0.H2.N2")).toContain("egress");
});

/** The end of a resource's type, a part of its name, the input to change, its new value, and a rule that then rejects. */
const CHANGES: [type: string, name: string, path: string, value: unknown, rule: string][] = [
  ["CiliumClusterwideNetworkPolicy", "", "", GONE, "default-deny"],
  ["CiliumClusterwideNetworkPolicy", "", "spec|egressDeny|0|toEntities", ["host"], "default-deny"],
  ["CiliumClusterwideNetworkPolicy", "", "spec|egressDeny|1|toCIDR", ["10.0.0.0/8"], "default-deny"],
  ["CiliumClusterwideNetworkPolicy", "", "spec|endpointSelector|matchLabels|a", "b", "default-deny"],
  ["CiliumClusterwideNetworkPolicy", "", "spec|egress", [{ toEntities: ["world"] }], "egress"],
  ["CiliumNetworkPolicy", "", "spec|egress", UNKNOWN, "valid-policy"],
  ["PolicyBinding", "network", "", GONE, "network-admission"],
  ["PolicyBinding", "pods", "spec|validationActions", ["Warn"], "pod-admission"],
  ["PolicyBinding", "pods", "spec|matchResources|objectSelector", { matchLabels: { a: "b" } }, "pod-admission"],
  ["PolicyBinding", "objects", "spec|policyName", "other", "pod-admission"],
  ["AdmissionPolicy", "pods", "spec|failurePolicy", "Ignore", "pod-admission"],
  ["AdmissionPolicy", "pods", "spec|validations|0|expression", "true", "pod-admission"],
  ["AdmissionPolicy", "network", "spec|matchConditions", [{ name: "x", expression: "false" }], "network-admission"],
  ["AdmissionPolicy", "network", "spec|variables|0|expression", '"N0"', "network-admission"],
  ["AdmissionPolicy", "network", "spec|variables|1|expression", '["other.test"]', "network-admission"],
  [":Namespace", "", "metadata|labels|pod-security.kubernetes.io/enforce", "privileged", "pod-security"],
  ["ResourceQuota", "", "spec|hard", {}, "resource-limits"],
  ["v1:Role", "", "rules|0|verbs", ["*"], "rbac"],
  ["RoleBinding", "", "roleRef", { kind: "ClusterRole", name: "admin" }, "rbac"],
  ["RoleBinding", "", "subjects|0|name", "default", "rbac"],
  [":Pod", "", "spec", UNKNOWN, "known-fields"],
  [":Pod", "", "kind", "Deployment", "known-fields"],
  [":Pod", "test-1/", `metadata|labels|${INSTANCE}`, "test-0", "sandbox-isolation"],
  [":Pod", "", "spec|containers|0|env", [{ name: "KEY", value: "[secret]" }], "no-secrets"],
  ["RuntimeClass", "", "handler", "runc", "runtime-class"],
  ["Release", "", "values|policyAuditMode", true, "cilium-settings"],
  ["Release", "", "values|extraConfig", { "enable-policy": "never" }, "cilium-settings"],
  ["Release", "", "values|agent", null, "cilium-settings"],
  ["Release", "", "values|l7Proxy", null, "cilium-settings"],
  ["Release", "", "values|cni", null, "cilium-settings"],
  ["Release", "", "values|routingMode", "tunnel\n  enable-policy: never", "cilium-settings"],
  ["Release", "", "values|egressMasqueradeInterfaces", UNKNOWN, "cilium-settings"],
  ["Release", "", "values|image", { override: "registry.test/agent" }, "cilium-settings"],
  ["PolicyBinding", "pods", "spec|validationActions", ["Deny", "Warn"], "pod-admission"],
  ["PolicyBinding", "pods", "spec|matchResources|objectSelector", false, "pod-admission"],
  ["PolicyBinding", "pods", "metadata|name", "Pods", "pod-admission"],
  ["AdmissionPolicy", "pods", "spec|variables|0|note", "x", "pod-admission"],
  ["AdmissionPolicy", "network", "spec|variables|0|expression", '["N1"]', "network-admission"],
  ["AdmissionPolicy", "network", "spec|variables|1|expression", "null", "network-admission"],
  ["ResourceQuota", "", "spec|hard|pods", "many", "resource-limits"],
  ["NodeGroup", "gvisor", "launchTemplate|version", "$Default", "node-pool"],
  [":Pod", "", "metadata|annotations|note", "[secret]", "no-secrets"],
  ["Release", "", "version", "1.17.0", "cilium-settings"],
  ["Release", "", "repositoryOpts|repo", "https://charts.test", "chart-known-inputs"],
  ["Release", "", "postrender", "edit", "known-fields"],
  ["RolePolicyAttachment", "gvisor", "policyArn", "arn:aws:iam::aws:policy/AdministratorAccess", "node-role"],
  ["role:Role", "gvisor", "inlinePolicies", [{ name: "x", policy: "{}" }], "node-role"],
  ["role:Role", "gvisor", "assumeRolePolicy", '{"Statement":[{"Principal":"*"}]}', "node-role"],
  ["LaunchTemplate", "gvisor", "metadataOptions|httpPutResponseHopLimit", 2, "node-pool"],
  ["LaunchTemplate", "gvisor", "userData", btoa("#!/bin/sh"), "node-pool"],
  ["NodeGroup", "gvisor", "taints", [], "node-pool"],
  [":Cluster", "", "vpcConfig|endpointPublicAccess", true, "private-cluster"],
];

describe("a plan with a new cluster", () => {
  let plan: ResourceState[];
  beforeAll(async () => {
    const services = { default: { image: "x" }, db: { image: "x" } };
    const kubernetes = { eks: { ...EKS, create: { version: "1.34" } } };
    plan = await planEnvironment(environment({ profile: "T0.H2.N1", allow: ALLOW, count: 2, services, kubernetes }), {
      platform: true,
    });
  });

  // This fails after any change to the text of an admission policy or the user data: see rules/kubernetes/reviewed.ts.
  test("passes", () => {
    expect(rejecting(graphOfStates(plan))).toEqual([]);
  });

  test.each(CHANGES)("is rejected when %s %s has %s changed", (type, name, path, value, rule) => {
    const states = structuredClone(plan);
    const target = states.find((state) => state.type.endsWith(type) && state.urn.split("::")[3]?.includes(name));
    const steps = path.split("|");
    const owner = steps.slice(0, -1).reduce((parent, step) => Reflect.get(parent, step), target?.inputs as object);
    Reflect.set(owner, steps.at(-1) ?? "", value);
    expect(rejecting(graphOfStates(states.filter((state) => value !== GONE || state !== target)))).toContain(rule);
  });

  test("passes with what the provider and the cluster add to its outputs, and not with a policy that has drifted", () => {
    const asCreated = (drift: object) =>
      plan.map((state) => {
        if (!/^kubernetes:(?!helm)/.test(state.type)) return state;
        const { metadata, spec } = state.inputs;
        const annotations = { ...metadata.annotations, "dev.gvisor.internal.seccomp.db": "RuntimeDefault" };
        const scheduled = { metadata: { ...metadata, annotations }, spec: { ...spec, nodeName: "node", priority: 0 } };
        const drifted = state.type.endsWith(":CiliumNetworkPolicy") && { spec: { ...spec, ...drift } };
        const live = { metadata: { ...metadata, uid: "1" }, ...(state.type.endsWith(":Pod") && scheduled), ...drifted };
        return { ...state, outputs: { ...state.inputs, __inputs: state.inputs, __fieldManager: "pulumi", ...live } };
      });
    const lastSeen = (drift: object) => withLastSeen(graphOfStates(asCreated(drift)))[1];
    expect(rejecting(lastSeen({}))).toEqual([]);
    expect(rejecting(lastSeen({ egress: [{ toEntities: ["world"] }] }))).toContain("egress");
  });

  test("is rejected when nothing orders the guards before the pods and the runner", () => {
    const states = plan.map((state) => (state.type.endsWith(":Namespace") ? { ...state, dependencies: [] } : state));
    expect(rejecting(graphOfStates(states))).toEqual(["default-deny", "network-admission", "pod-admission"]);
  });
});

// Each row of these tables is a test that its rule rejects.
test("every rule that can reject is shown to fail", () => {
  const shown = [
    ...[...VALUES, ...POLICIES, ...WORKLOADS, ...FALSE_PASSES, ...FALSE_VALUES].map(([, rule]) => rule),
    ...CHANGES.map((change) => change[4]),
  ];
  const ids = ruleSet.rules.filter((rule) => rule !== assumptions).map(({ id }) => id.replace("kubernetes-", ""));
  expect(ids.filter((id) => !shown.includes(id))).toEqual([]);
});

test.each([
  { pids: 10 },
  { privileged: true },
  { user: "root" },
  { networkMode: "host" },
  { ports: [{ target: 80 }] },
  { init: true },
])("a service with %j is refused at its line", (more) => {
  expect(() => environment({ services: { default: { image: "x", ...more } } })).toThrow(
    new RegExp(`env.yaml:\\d+: .*${Object.keys(more)[0]}`),
  );
});

test("a service's text is not expanded by the kubelet", async () => {
  const plan = await planEnvironment(
    environment({ services: { default: { image: "x", command: ["echo", "$(HOME)"] } } }),
  );
  expect(plan.find(({ type }) => type.endsWith(":Pod"))?.inputs).toMatchObject({
    spec: { containers: [{ args: ["echo", "$$(HOME)"] }] },
  });
});

test("a refusal by quota or admission is told with its reason", () => {
  const explain = (message: string) => explainFailure([{ resource: "a-0/db", message }]);
  expect(explain('pods "a-0.db" is forbidden: exceeded quota: limits, requested: pods=1')?.message).toBe(
    "db was refused: exceeded quota: limits, requested: pods=1",
  );
  expect(explain("ValidatingAdmissionPolicy 'p' with binding 'p' denied request: sandfleet: no")?.message).toBe(
    "admission refused db: sandfleet: no",
  );
});
