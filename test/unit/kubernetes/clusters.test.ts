/** What a run asks of a cluster, and what the driver makes of the cluster that it finds. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { effectiveLevels } from "../../../policy-packs/judge.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import { checkCluster } from "../../../runtime/drivers/kubernetes/checkup.js";
import { Cluster } from "../../../runtime/drivers/kubernetes/cluster.js";
import { accessTo, engineKubeconfig } from "../../../runtime/drivers/kubernetes/kubeconfig.js";
import { outranking } from "../../../runtime/drivers/kubernetes/live-policies.js";
import { valuesForCluster } from "../../../stacks/admission/kubernetes/plain.js";
import { networkValues } from "../../../stacks/admission/kubernetes/values.js";
import { planEnvironment } from "../../../stacks/plan.js";
import { scratch } from "../../support/cli.js";
import { EKS, environment, rejecting } from "./fixture.js";

const PAIR = { default: { image: "x" }, db: { image: "x" } };
const PLAIN = { networkPolicy: "plain" };

async function inputsOf(written: object, typeEnd: string) {
  const plan = await planEnvironment(environment(written), { platform: true });
  return plan.filter(({ type }) => type.endsWith(typeEnd)).map(({ inputs }) => inputs);
}

afterEach(() => void vi.unstubAllEnvs());

describe("plain policies", () => {
  test.each([
    ["N0", PAIR],
    ["N2", { default: { image: "x" } }],
  ])("hold %s with nothing of Cilium's", async (network, services) => {
    const written = { profile: `T0.H2.${network}`, count: 2, services, kubernetes: PLAIN };
    const plan = await planEnvironment(environment(written), { platform: true });
    expect(plan.filter(({ type }) => /cilium|helm/i.test(type))).toEqual([]);
    expect(rejecting(graphOfStates(plan), written.profile)).toEqual([]);
    expect(effectiveLevels([graphOfStates(plan)])).toEqual({ host: "H2", network });

    const role = plan.find(({ type }) => type.endsWith(":Role"));
    role.inputs.rules.push({ apiGroups: ["networking.k8s.io"], resources: ["networkpolicies"], verbs: ["delete"] });
    expect(rejecting(graphOfStates(plan), written.profile)).toEqual(["default-deny", "pod-admission", "rbac"]);
  });

  test.each([
    [{ profile: "T0.H2.N1", allow: ["a.test"] }, "cannot check names"],
    [{ services: PAIR }, "look one another up"],
  ])("are refused for %j", (written, words) => {
    expect(() => environment({ ...written, kubernetes: PLAIN })).toThrow(new RegExp(`env.yaml:\\d+: .*${words}`));
  });

  test("open a harness's pod only if its task asks for the internet", () => {
    const given = (values: object) =>
      parse(valuesForCluster({ text: JSON.stringify(values), file: "v.yaml" }, environment({ kubernetes: PLAIN })));
    const closed = { networkPolicy: { enabled: false } };
    expect(given({ allowEntities: ["world"] })).toEqual({ ...closed, labels: { "sandfleet.reach": "public" } });
    expect(given({ labels: { "sandfleet.reach": "public" } })).toEqual({ ...closed, labels: {} });
    expect(() => given({ allowDomains: ["a.test"] })).toThrow("lists the names");
  });
});

test("a deep wildcard passes only under a ceiling that has it, and is refused for Inspect's chart", async () => {
  const deep = environment({ profile: "T0.H2.N1", allow: ["**.cdn.test"] });
  const graph = graphOfStates(await planEnvironment(deep));
  expect(rejecting(graph, "T0.H2.N1", { allow: ["**.cdn.test"] })).toEqual([]);
  expect(rejecting(graph, "T0.H2.N1", { allow: ["*.cdn.test"] })).toEqual(["egress", "dns", "network-admission"]);
  expect(() => networkValues(deep)).toThrow("one label on port 80");
});

test("a pod has a disk limit and is kept from eviction, and the quota comes after it", async () => {
  const plan = await planEnvironment(environment({}));
  const [pod, quota] = [":Pod", ":ResourceQuota"].map((end) => plan.find(({ type }) => type.endsWith(end)));
  expect(pod?.inputs).toMatchObject({
    metadata: { annotations: { "karpenter.sh/do-not-disrupt": "true" } },
    spec: { containers: [{ resources: { limits: { "ephemeral-storage": `${20 * 2 ** 30}` } } }] },
  });
  expect(quota?.dependencies).toContain(pod?.urn);
  expect(await inputsOf({ kubernetes: { evictable: true } }, ":PodDisruptionBudget")).toEqual([]);
});

describe("the platform", () => {
  test("tells an autoscaler of a pool that has no node, in its region's partition", async () => {
    const written = { kubernetes: { eks: { ...EKS, region: "us-gov-west-1", minNodes: 0 } } };
    expect(await inputsOf(written, ":NodeGroup")).toMatchObject([
      {
        labels: { "sandfleet.gvisor": "true" },
        tags: { "k8s.io/cluster-autoscaler/node-template/resources/ephemeral-storage": "100Gi" },
      },
    ]);
    expect((await inputsOf(written, ":RolePolicyAttachment"))[0]?.policyArn).toMatch(/^arn:aws-us-gov:/);
    expect(rejecting(graphOfStates(await planEnvironment(environment(written), { platform: true })))).toEqual([]);
  });

  test.each([undefined, { version: "1.34" }])(
    "gives Cilium its range and registry, with create: %j",
    async (create) => {
      const written = {
        kubernetes: { cilium: { podRange: "10.128.0.0/12", registry: "registry.test/c" }, eks: { ...EKS, create } },
      };
      expect(await inputsOf(written, ":Release")).toMatchObject([
        {
          values: {
            image: { repository: "registry.test/c/cilium" },
            ipam: { operator: { clusterPoolIPv4PodCIDRList: ["10.128.0.0/12"] } },
          },
        },
      ]);
      expect(rejecting(graphOfStates(await planEnvironment(environment(written), { platform: true })))).toEqual([]);
    },
  );

  test("refuses a gVisor that ignores a route's MTU", async () => {
    const eks = { ...EKS, gvisor: { ...EKS.gvisor, version: "20250811.0" } };
    await expect(inputsOf({ kubernetes: { eks } }, ":NodeGroup")).rejects.toThrow("ignores the MTU");
  });
});

describe("kubeconfig", () => {
  const config = (name: string, server: string) => ({
    "current-context": name,
    clusters: [{ name, cluster: { server } }],
    users: [{ name, user: { token: "private-token" } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
  const folder = scratch({
    a: config("a", "https://a.test"),
    b: config("b", "https://b.test"),
    twin: config("b", "https://twin.test"),
    empty: "",
  });
  const listOf = (...names: string[]) => names.map((name) => join(folder, name)).join(":");

  test("a list is merged as kubectl does, and is never given to the provider as one path", async () => {
    vi.stubEnv("KUBECONFIG", listOf("missing", "empty", "a", "b", "twin"));
    const access = accessTo(environment({ kubernetes: { context: "b" } }));
    expect(access.config.getCurrentCluster()?.server).toBe("https://b.test");
    const [choice, ...rest] = engineKubeconfig(access, scratch()).split(":");
    expect(rest.join(":")).toBe(listOf("empty", "a", "b", "twin"));
    expect(readFileSync(choice, "utf8")).toContain('"context":{"cluster":"b","user":"b"}');
    expect(readFileSync(choice, "utf8")).not.toContain("private-token");
    expect(await inputsOf({}, "providers:kubernetes")).toMatchObject([{ kubeconfig: "" }, { kubeconfig: "" }]);
  });

  test("another machine uses its own, if the cluster's id can tell whether that is the same", () => {
    vi.stubEnv("KUBECONFIG", listOf("a"));
    const place = {
      name: "cluster",
      address: "https://b.test",
      access: { kubeconfig: listOf("missing"), context: "b" },
    };
    expect(accessTo(environment({}), { ...place, id: "1" }).config.getCurrentContext()).toBe("a");
    expect(() => accessTo(environment({}), place)).toThrow("no Kubernetes cluster is configured");
  });
});

describe("doctor", () => {
  async function problems(written: object, { config = {}, cacheOnHost = false } = {}) {
    const agents = {
      metadata: { name: "cilium", namespace: "kube-system" },
      spec: { template: { spec: { containers: [{ image: "registry.test:5000/cilium:v1.18.2" }] } } },
      status: { numberReady: 1 },
    };
    const answers: [RegExp, object][] = [
      [/^\/version/, { gitVersion: "v1.34.0" }],
      [/accessreviews/, { status: { allowed: true } }],
      [/runtimeclasses/, { handler: "runsc" }],
      [/node-local-dns/, { kind: "List", items: [{ spec: { template: { spec: { hostNetwork: cacheOnHost } } } }] }],
      [/daemonsets/, { kind: "List", items: [agents] }],
      [/cilium-config/, { data: config }],
      [/secrets/, { type: "Opaque" }],
    ];
    const loaded = environment(written);
    const cluster = new Cluster(loaded);
    vi.spyOn(cluster, "text").mockImplementation(async (_method, path) =>
      JSON.stringify(answers.find(([pattern]) => pattern.test(path))?.[1] ?? { kind: "List", items: [] }),
    );
    return (await checkCluster(cluster, loaded))
      .filter(({ status }) => status === "problem")
      .map(({ message }) => message);
  }

  test("passes a default Cilium for one service, and for two only if it answers NXDOMAIN", async () => {
    expect(await problems({}, { cacheOnHost: true })).toEqual([]);
    expect(await problems({ services: PAIR })).toEqual([expect.stringContaining("REFUSED")]);
    expect(await problems({ services: PAIR }, { config: { "tofqdns-dns-reject-response-code": "nameError" } })).toEqual(
      [],
    );
  });

  test.each([
    ["NodeLocal", { profile: "T0.H2.N0" }, { cacheOnHost: true }],
    ["one label only", { profile: "T0.H2.N1", allow: ["**.a.test"] }, {}],
    ["policy-audit-mode=True", {}, { config: { "policy-audit-mode": "True" } }],
    ["not for a registry", { kubernetes: { imagePullSecrets: ["a/b"] } }, {}],
  ])("finds the problem: %s", async (words, written, cluster) => {
    expect(await problems(written, cluster)).toEqual([expect.stringContaining(words)]);
  });
});

test("an administrator's policy counts if it accepts traffic for the run's namespace before the run's own", () => {
  const count = (spec: object) =>
    outranking([{ spec: { egress: [{ action: "Accept" }], ...spec } }], { team: "a" }).length;
  const namespaces = (operator: string) => ({ matchExpressions: [{ key: "team", operator, values: ["a"] }] });
  expect(count({ tier: "Admin", subject: { namespaces: {} } })).toBe(1);
  expect(count({ subject: { pods: { namespaceSelector: namespaces("In") } } })).toBe(1);
  expect(count({ subject: { namespaces: namespaces("NotIn") } })).toBe(0);
  expect(count({ tier: "Baseline", subject: { namespaces: {} } })).toBe(0);
  expect(count({ subject: { namespaces: {} }, egress: [{ action: "Deny" }] })).toBe(0);
});
