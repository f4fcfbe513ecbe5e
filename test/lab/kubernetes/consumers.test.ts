/** What the rules credit, against what the API server and Helm make of the same seeded inputs. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import pLimit from "p-limit";
import { beforeAll, expect, test } from "vitest";
import { defaultDenySpec } from "../../../components/kubernetes/network-policy.js";
import { parseSources } from "../../../core/document.js";
import { flawsOf } from "../../../policy-packs/rules/kubernetes/validation/index.js";
import { graphOfManifests } from "../../../policy-packs/sources/kubernetes/index.js";
import { ApiError, Cluster } from "../../../runtime/drivers/kubernetes/cluster.js";
import { scratch } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";
import { DROPPED_BY_AGENT, object, PLAIN_REFUSED, REFUSED_BY_SCHEMA } from "../../unit/kubernetes/false-passes.js";
import { environment, manifests, rejecting, values } from "../../unit/kubernetes/fixture.js";
import { policy } from "../../unit/kubernetes/widenings.js";
import { inspectChart, kubectl } from "./cluster.js";
import { BUILT_IN_GUARDS, CILIUM_GUARDS, chartValues, mutationsOf } from "./generated.js";

requireLab("kubernetes", "inspect");

const SEED = Number(process.env.SANDFLEET_TEST_SEED ?? 1);
const NAMESPACE = "dry-runs";
const NO_CRDS = "Cilium's CRDs are absent; docs/kubernetes.md says where to get them";
const hasCrds = process.env.SANDFLEET_LAB_CILIUM !== undefined;
const cluster = new Cluster(environment({}));

/** Values cannot express this, so they are judged as if the cluster had it. */
const DEFAULT_DENY = object(
  "cilium.io/v2",
  "CiliumClusterwideNetworkPolicy",
  { name: "deny" },
  {
    spec: defaultDenySpec(NAMESPACE, { network: "N0", allow: [], mirrors: [] }),
  },
);

const COLLECTIONS: Record<string, string> = {
  NetworkPolicy: `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`,
  CiliumNetworkPolicy: `/apis/cilium.io/v2/namespaces/${NAMESPACE}/ciliumnetworkpolicies`,
  CiliumClusterwideNetworkPolicy: "/apis/cilium.io/v2/ciliumclusterwidenetworkpolicies",
  Namespace: "/api/v1/namespaces",
  ResourceQuota: `/api/v1/namespaces/${NAMESPACE}/resourcequotas`,
  PersistentVolumeClaim: `/api/v1/namespaces/${NAMESPACE}/persistentvolumeclaims`,
  Role: `/apis/rbac.authorization.k8s.io/v1/namespaces/${NAMESPACE}/roles`,
  RuntimeClass: "/apis/node.k8s.io/v1/runtimeclasses",
  ValidatingAdmissionPolicyBinding: "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
};

/** Why the API server refuses the object in a dry run, as strict as kubectl's; undefined if it takes it. */
async function refusalOf(guard): Promise<string | undefined> {
  return cluster.send("POST", `${COLLECTIONS[guard.kind]}?dryRun=All&fieldValidation=Strict`, guard).then(
    () => undefined,
    (error) => (error instanceof ApiError ? error.message : Promise.reject(error)),
  );
}

function isCredited(guard: object) {
  const graph = manifests(guard);
  return flawsOf(graph, graph.resources[0]).length === 0;
}

async function expectAgreement(guards: object[], count: number) {
  for (const guard of guards) expect([await refusalOf(guard), isCredited(guard)]).toEqual([undefined, true]);
  const objects = fc.sample(mutationsOf(guards), { seed: SEED, numRuns: count });
  const credited = objects.filter(isCredited);
  const refusals = await pLimit(8).map(credited, refusalOf);
  const wronglyCredited = refusals.flatMap((why, index) => (why ? `${why}: ${JSON.stringify(credited[index])}` : []));
  expect(wronglyCredited.length, wronglyCredited.join("\n")).toBe(0);
  // The mutations must fall on both sides.
  expect(credited.length / count).toBeGreaterThan(0.05);
  expect(credited.length / count).toBeLessThan(0.95);
}

beforeAll(async () => {
  await kubectl("create", "namespace", NAMESPACE);
  return async () => void (await kubectl("delete", "namespace", NAMESPACE, "--wait=false"));
});

test("the API server takes every built-in guard that the rules credit", async () => {
  for (const [name, refused] of Object.entries(PLAIN_REFUSED)) expect(await refusalOf(refused), name).toBeDefined();
  await expectAgreement(BUILT_IN_GUARDS, 1000);
});

test("Cilium's CRDs take every policy that the rules credit", async ({ skip }) => {
  skip(!hasCrds, NO_CRDS);
  for (const [name, change] of Object.entries(REFUSED_BY_SCHEMA))
    expect(await refusalOf(policy(change)), name).toBeDefined();
  for (const [name, change] of Object.entries(DROPPED_BY_AGENT))
    expect(await refusalOf(policy(change)), name).toBeUndefined();
  await expectAgreement(CILIUM_GUARDS, 1000);
});

test("values pass only where what Helm renders of them passes, and is taken by the API server", async () => {
  const chart = await inspectChart();
  const folder = scratch();
  const profiles = ["T0.H2.N0", "T0.H2.N1", "T0.H2.N2"];
  const accepted = fc
    .sample(chartValues, { seed: SEED, numRuns: 400 })
    .map((written) => ({ written, passes: profiles.filter((one) => rejecting(values(written), one).length === 0) }))
    .filter(({ passes }) => passes.length > 0)
    .slice(0, 40);

  let rendered = 0;
  for (const [index, { written, passes }] of accepted.entries()) {
    const file = join(folder, `${index}.yaml`);
    writeFileSync(file, JSON.stringify(written));
    const helm = await execa("helm", ["template", "sample", chart, "--namespace", NAMESPACE, "-f", file], {
      reject: false,
    });
    // Helm then creates nothing.
    if (helm.failed) continue;
    rendered++;
    const documents = parseSources(`${JSON.stringify(DEFAULT_DENY)}\n${helm.stdout}`, "rendered.yaml");
    const about = JSON.stringify(written);
    for (const profile of passes) expect(rejecting(graphOfManifests(documents), profile), about).toEqual([]);
    // The run's default deny must not hide a release that has no policy of its own.
    const ownPolicies = rejecting(graphOfManifests(documents.slice(1)), "T0.H2.N0");
    expect(ownPolicies, about).not.toContain("pod-selected");
    const policies = documents.map(({ value }) => value).filter((one) => one?.kind === "CiliumNetworkPolicy");
    for (const one of policies) expect(await refusalOf(one), about).toBeUndefined();
  }
  expect(rendered).toBeGreaterThan(10);
});
