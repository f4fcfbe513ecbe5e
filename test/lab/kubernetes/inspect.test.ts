import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { sandboxPolicySpec } from "../../../components/kubernetes/network-policy.js";
import { sandfleet, scratch } from "../../support/cli.js";
import { environmentFile, fromTar, requireLab, up } from "../../support/lab.js";
import { ALLOW, POLICIES, policy, VALUES, WORKLOADS, workload } from "../../unit/kubernetes/widenings.js";
import { harness, inspectEval, project, scores, snapshotOf } from "../inspect/evaluation.js";
import { inspectChart, kubectl, labExceptions, leftovers, SMALL } from "./cluster.js";

requireLab("kubernetes", "inspect");

test("Inspect's own provider runs a sample in a pod, and a sample that asks for more is refused", async () => {
  const more = { count: 0, services: { default: SMALL }, exceptions: labExceptions(), snapshot: { paths: ["/root"] } };
  const samples = [
    { id: "plain", input: "echo $((6 * 7)) | tee /root/answer", target: "42" },
    { id: "wide", input: "true", sandbox: ["k8s", "wide.yaml"] },
  ];
  const cwd = project({ name: "eval", profile: "T0.H2.N2", ...more }, samples, {
    "wide.yaml": { allowEntities: ["world"] },
  });
  const result = await harness(cwd, inspectEval("-T", "provider=k8s", "--log-format", "json", "--no-fail-on-error"));
  expect(result.all).toContain("kubernetes-egress");
  expect(result.exitCode, result.all).toBe(125);
  expect(scores(join(cwd, "logs")), String(result.all)).toEqual({ plain: "C", wide: "error" });
  expect(await fromTar(snapshotOf(cwd, "plain"), "root/answer")).toBe("42");
  expect(await leftovers("eval")).toEqual([]);
});

test("with plain policies a sample runs without Cilium's, and one with two services is refused", async () => {
  const more = {
    count: 0,
    services: { default: SMALL },
    exceptions: labExceptions(),
    kubernetes: { networkPolicy: "plain" },
  };
  const samples = [
    { id: "open", input: "curl -s a.test | grep -o host=a.test", target: "host=a.test" },
    { id: "pair", input: "true", sandbox: ["k8s", "pair.yaml"] },
  ];
  const cwd = project({ name: "bare", profile: "T0.H2.N0", ...more }, samples, {
    "pair.yaml": { services: { db: { image: SMALL.image, dnsRecord: true } } },
  });
  const result = await harness(cwd, inspectEval("-T", "provider=k8s", "--log-format", "json", "--no-fail-on-error"));
  expect(result.all).toContain("plain network policies cannot give it");
  expect(scores(join(cwd, "logs")), String(result.all)).toEqual({ open: "C", pair: "error" });
  expect(await leftovers("bare")).toEqual([]);
});

describe("with the runner's credentials", () => {
  const folder = scratch();
  let [run, chart] = ["", ""];
  let env: Record<string, string>;
  let releases = 0;

  beforeAll(async () => {
    const services = { default: SMALL, db: SMALL };
    run = await up(environmentFile({ name: "runner", profile: "T0.H2.N1", allow: ALLOW, count: 0, services }));
    const { stdout } = await sandfleet(["env", run]);
    env = Object.fromEntries([...stdout.matchAll(/^export (\w+)=(.*)$/gm)].map(([, name, value]) => [name, value]));
    chart = await inspectChart();
  });
  afterAll(async () => void (await sandfleet(["destroy", run, "--discard"])));

  const asRunner = (command: string, args: string[], input = "") =>
    execa(command, args, { env: { KUBECONFIG: env.KUBECONFIG }, input, reject: false, all: true });
  const rehearse = (manifest: string) =>
    asRunner("kubectl", ["create", "--dry-run=server", "--validate=false", "-f", "-"], manifest);

  function helm(action: string, change: object, ...flags: string[]) {
    const [release, file] = [`release${++releases}`, join(folder, `${releases}.yaml`)];
    writeFileSync(file, JSON.stringify(change));
    return asRunner("helm", [action, release, chart, "-f", `${env.SANDFLEET_HELM_VALUES}`, "-f", file, ...flags]);
  }

  test("the chart installs with the emitted values, and its output passes check", async () => {
    const installed = await helm("install", { allowDomains: [...ALLOW, "a.files.test"] }, "--wait=legacy");
    expect(installed.exitCode, installed.all).toBe(0);
    const reached = await asRunner("kubectl", [
      "exec",
      `agent-env-release${releases}-default-0`,
      "--",
      "getent",
      "hosts",
      "db",
    ]);
    expect(reached.stdout, reached.all).toMatch(/^10\.78\./);

    const rendered = join(folder, "rendered.yaml");
    writeFileSync(rendered, (await helm("template", {})).stdout);
    const checked = await sandfleet([
      "check",
      rendered,
      "--profile",
      "T0.H2.N1",
      ...ALLOW.flatMap((name) => ["--allow", name]),
    ]);
    expect(checked.exitCode, checked.stdout).toBe(0);
  });

  test("a refusal shows its reason at once", async () => {
    expect(
      (await helm("install", { services: { default: { runtimeClassName: "runc" } } }, "--wait=legacy")).all,
    ).toContain("sandfleet: a pod must run on the RuntimeClass gvisor");
  });

  test("the objects that the widenings start from are admitted", async () => {
    for (const manifest of [
      JSON.stringify(policy()),
      JSON.stringify(workload()),
      (await helm("template", {})).stdout,
    ]) {
      const result = await rehearse(manifest);
      expect(result.exitCode, result.all).toBe(0);
    }
  });

  test("admission takes the annotations that GKE Sandbox adds to a pod, and no others of gVisor's", async () => {
    const { metadata, spec } = workload({ volumes: [{ name: "tmp", emptyDir: {} }] }).spec.template;
    const answerTo = (annotations: object) => {
      const pod = { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, name: "gke", annotations }, spec };
      const args = ["create", "--dry-run=server", "--namespace", run, "-f", "-"];
      return execa("kubectl", args, { input: JSON.stringify(pod), reject: false, all: true });
    };
    const added = await answerTo({
      "dev.gvisor.internal.seccomp.one": "RuntimeDefault",
      "dev.gvisor.spec.mount.tmp.type": "bind",
      "dev.gvisor.spec.mount.tmp.share": "container",
      "dev.gvisor.spec.mount.tmp.options": "rw,rprivate",
    });
    expect(added.exitCode, added.all).toBe(0);
    for (const [key, value] of [
      ["internal.seccomp.one", "Unconfined"],
      ["spec.mount.tmp.source", "/"],
      ["spec.mount.other.type", "bind"],
    ])
      expect((await answerTo({ [`dev.gvisor.${key}`]: value })).all).toContain("denied request: sandfleet: ");
  });

  test.concurrent.each(VALUES)("admission refuses values with %s", async (_, _rule, change) => {
    const rendered = await helm("template", change);
    expect((await rehearse(rendered.stdout)).all, rendered.stderr).toContain("denied request: sandfleet: ");
  });

  test.concurrent.each([
    ...POLICIES.map(([name, , change]) => [name, policy(change)] as const),
    ...WORKLOADS.map(([name, , object]) => [name, object] as const),
    [
      "another release's label",
      { ...workload(), metadata: { name: "x", annotations: { "meta.helm.sh/release-name": "two" } } },
    ] as const,
  ])("admission refuses %s", async (_, object) => {
    expect((await rehearse(JSON.stringify(object))).all).toContain("denied request: sandfleet: ");
  });

  test.concurrent.each([
    "create networkpolicies",
    "create pods",
    "create rolebindings",
    "patch namespaces",
    "delete ciliumclusterwidenetworkpolicies",
    "delete validatingadmissionpolicybindings",
    "list secrets --namespace=kube-system",
  ])("the runner cannot %s", async (action) => {
    expect((await asRunner("kubectl", ["auth", "can-i", ...action.split(" ")])).stdout).toMatch(/^no/);
  });

  test("at T1 admission takes only a container that is not root and cannot become it", async () => {
    const policies = await kubectl("get", "validatingadmissionpolicies", "--output=name");
    const name = policies.split("\n").find((line) => line.includes(run) && line.endsWith("pods")) ?? "";
    const patch = [{ op: "replace", path: "/spec/variables/0/expression", value: '"T1"' }];
    await kubectl("patch", name, "--type=json", "--patch", JSON.stringify(patch));

    const hardened = { runAsUser: 65532, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false };
    const answerTo = async (change: object) => {
      const service = { securityContext: { ...hardened, ...change } };
      return rehearse((await helm("template", { services: { default: service, db: service } })).stdout);
    };
    for (const change of [{ runAsUser: 0 }, { readOnlyRootFilesystem: false }, { allowPrivilegeEscalation: true }])
      await expect.poll(async () => (await answerTo(change)).all, { timeout: 60_000 }).toContain("sandfleet: at T1");
    expect(await answerTo({})).toMatchObject({ exitCode: 0 });
  });

  test("admission holds a deep wildcard to the names below it", async () => {
    const patch = [{ op: "replace", path: "/spec/variables/1/expression", value: '["**.deep.test"]' }];
    await kubectl("patch", `validatingadmissionpolicy/${run}-network`, "--type=json", "--patch", JSON.stringify(patch));
    const statusOf = async (name: string) => {
      const spec = sandboxPolicySpec(
        { instance: "one", name: "default" },
        { network: "N1", allow: [name], mirrors: [] },
      );
      return (await rehearse(JSON.stringify({ ...policy(), spec }))).exitCode;
    };
    await expect.poll(() => statusOf("**.deep.test"), { timeout: 60_000 }).toBe(0);
    const names = ["a.b.deep.test", "*.b.deep.test", "**.b.deep.test", "deep.test", "notdeep.test", "**.test"];
    expect(await Promise.all(names.map(statusOf))).toEqual([0, 0, 0, 1, 1, 1]);
  });
});
