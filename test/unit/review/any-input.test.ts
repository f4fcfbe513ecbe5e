/** Ways in which a file of any kind could pass for less than it is. */

import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inDialect, parseSource } from "../../../core/document.js";
import { parseProfile } from "../../../core/profile.js";
import { REVIEWED_FOLDER } from "../../../policy-packs/reviewed/index.js";
import { check, exitStatusOf } from "../../../review/check.js";
import { previewOf } from "../../../stacks/plan.js";
import { scratch } from "../../support/cli.js";
import { cleanStack, container, state } from "../rules/docker/fixture.js";
import { levels, objections, reviewOf } from "./memory.js";

const PROFILE = { profile: parseProfile("T0.H1.N2") };
const CLOSED = "services: {ok: {image: x, network_mode: none}}";

describe("a folder", () => {
  test.each([
    ["env.json", '{"version":1,"name":"open","profile":"T0.H1.N0","tll":"4h","services":{"default":{"image":"x"}}}'],
    ["env.json", '{"version":1,"name":"open","profile":"T0.H1.N0",,}'],
    ["task.json", '{"services": {"a": {"privileged": false, "privileged": true}}}'],
    ["task.yaml", '"services": {a: {privileged: !odd true}}'],
    ["task.yaml", "  services:\n    a: {privileged: !odd true}"],
    ["task.yaml", "--- {services: {a: {privileged: !odd true}}}"],
    ["task.yaml", "<<: {services: {a: {privileged: !odd true}}}"],
    ["task.yaml", '"s\\x65rvices": {a: {privileged: !odd true}}'],
    ["task.yaml", "include: [!odd other.txt]"],
    ["task.yaml", "include: [{env_file: a}]"],
    ["pod.json", '{"apiVersion": "v1", "kind": "Pod", "kind": "Pod"}'],
    ["templates/task.yaml", "# {{\nservices: {a: {privileged: !odd true}}"],
    ["preview.json", '{"changeSummary": {"same": 3}, "steps": []}'],
  ])("fails on %s with %j, as the file does alone", async (name, text) => {
    const folder = scratch({ "compose.yaml": CLOSED, [name]: text });
    expect(exitStatusOf(await check([join(folder, name)], PROFILE))).toBe(2);
    expect((await check([folder], PROFILE)).errors.map(({ file }) => file)).toContain(join(folder, name));
  });

  test("passes over other tools' files that it cannot parse, but not a compose file's broken link", async () => {
    const folder = scratch({
      "compose.yaml": CLOSED,
      "tsconfig.json": '{\n  // Strict.\n  "include": ["src"]\n}',
      "stack.yaml": "Resources:\n  A: !Ref services\n",
      ".gitlab-ci.yml": "include: [a.yml]\ntest:\n  services: !reference [.a]\n",
    });
    const report = await check([folder], PROFILE);
    expect([exitStatusOf(report), report.skipped.length]).toEqual([0, 3]);
    symlinkSync("/nowhere", join(folder, "other.compose.yaml"));
    expect(exitStatusOf(await check([folder], PROFILE))).toBe(2);
  });
});

describe("YAML", () => {
  test("is read as each tool reads it", () => {
    const document = parseSource("a: 1\nb: [yes, 'no', 1_0, 0b11, -010]\n<<: [{a: 2, c: 2}, {a: 3}]\nc: 1", "f");
    const words = [true, "no", 10, 3, -8];
    expect(inDialect(document, "kubectl").value).toEqual({ a: 2, b: words, c: 1 });
    expect(inDialect(document, "kustomize").value).toEqual({ a: 1, b: words, c: 1 });
    expect(inDialect(document, "compose").value).toEqual({ a: 1, b: ["yes", ...words.slice(1)], c: 1 });
    expect(inDialect(document, "kubectl").locate(["a"]).line).toBe(3);
  });

  test("in Helm values, a merge overrides the keys above it", async () => {
    const values = "services:\n  default: {image: a, runtimeClassName: gvisor}\nallowEntities: []\n";
    expect(levels(await reviewOf({ "values.yaml": values }, "T0.H2.N2"))).toMatch(/N2$/);
    expect(levels(await reviewOf({ "values.yaml": `${values}<<: {allowEntities: [all]}` }, "T0.H2.N2"))).toMatch(/N0$/);
  });

  test.each([
    ["hostPID: false\n  <<: {hostPID: true}", true],
    ["hostPID: true\n  <<: {hostPID: false}", true],
    ["hostPID: on", true],
    ["hostPID: no", false],
  ])("a pod with %j", async (lines, isShared) => {
    const pod = `apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: a, image: a}]\n  ${lines}`;
    const found = objections(await reviewOf({ "pod.yaml": pod }, "T0.H2.N0")).filter((line) =>
      line.includes("hostPID"),
    );
    expect(found).toEqual(isShared ? ["exceeds kubernetes-no-host-namespaces spec.hostPID"] : []);
  });

  test.each([
    ["name: a\nprofile:\u00a0T0.H1.N2\ncount: 1\n", /f:2: there is a no-break space/],
    ["name: a\nprofile:\u00a0T0.H1.N2\n", /f:2: there is a no-break space/],
    ["services:\n\u00a0\u00a0a: {}\n", /f:2: there is a no-break space/],
    ["services:\n  a:\n    image:\u00a0x\n", /f:3: there is a no-break space/],
    ["```yaml\nname: a\n```\n", /f:1: this line is a Markdown code fence/],
    ["name: a\ncount: 1\n```\n", /f:3: this line is a Markdown code fence/],
    ['// The plan.\n{\n  "name": "a"\n}', /f:1: there is a `\/\/`/],
    ['{\n  // The name.\n  "name": "a"\n}', /f:2: there is a `\/\/`/],
    ['{\n  "name": "a", // The name.\n  "count": 1\n}', /f:2: there is a `\/\/`/],
    ['{\n  "count": 1 // How many.\n}', /f:2: there is a `\/\/`/],
    ['{\n  /* The name. */\n  "name": "a"\n}', /f:2: there is a `\/\/`/],
    ["url: https://example.org\n\tb: 1", /f:2: Tabs/],
  ])("the message for %j names the cause", (text, message) => {
    expect(() => parseSource(text, "f")).toThrow(message);
  });
});

describe("what a preview or export shows beyond its inputs", () => {
  const judged = async (file: object): Promise<string[]> => objections(await reviewOf({ "p.json": file }, "T0.H1.N2"));
  const exportOf = (resources: object[]): object => ({ version: 3, deployment: { resources } });
  const withStep = (step: object, stack = cleanStack()): object => ({
    ...previewOf(stack),
    steps: [...previewOf(stack).steps, step],
  });
  const rest = cleanStack().slice(0, -1);
  const box = container("box");
  const drifted = { ...box, outputs: { ...box.inputs, privileged: true, bridge: "", networkDatas: [{ gateway: "" }] } };
  const old = container("old", { privileged: true });

  test.each([
    ["delete", { retainOnDelete: true }, true],
    ["delete-replaced", { retainOnDelete: true }, true],
    ["delete", { deletedWith: box.urn }, true],
    ["delete", {}, false],
  ])("a step %s with %j", async (op, options, stays) => {
    const found = await judged(withStep({ op, oldState: { ...old, ...options } }));
    expect(found).toEqual(stays ? ["exceeds docker-no-privileged privileged"] : []);
  });

  test("a replaced resource that is retained counts once", async () => {
    const step = { op: "replace", oldState: { ...old, retainOnDelete: true }, newState: container("old") };
    expect(await judged(withStep(step))).toEqual(["exceeds docker-no-privileged privileged"]);
  });

  test("a component that poses as a network guards nothing", async () => {
    const stack = cleanStack().map((one) => (one.urn.endsWith("::net") ? { ...one, custom: false } : one));
    expect(await judged(previewOf(stack))).toEqual(["unproven known-resource-type"]);
  });

  test("an import is unproven", async () => {
    expect(await judged(withStep({ op: "import", newState: box }, rest))).toEqual(["unproven created-by-stack"]);
    expect(await judged(exportOf([...rest, { ...box, importID: "abc" }]))).toEqual(["unproven created-by-stack"]);
  });

  test("outputs that widen are judged, unless the step sets that input anew", async () => {
    const widened = ["exceeds docker-no-privileged outputs.privileged"];
    expect(await judged(exportOf([...rest, drifted]))).toEqual(widened);
    expect(await judged(withStep({ op: "same", oldState: drifted, newState: box }, rest))).toEqual(widened);
    const mended = container("box", { privileged: false });
    expect(await judged(withStep({ op: "update", oldState: drifted, newState: mended }, rest))).toEqual([]);
  });

  test("outputs do not hide an input, or repeat it", async () => {
    const declared = container("box", { capabilities: { drops: ["ALL"], adds: ["SYS_TIME"] } });
    for (const adds of [[], ["CAP_CHOWN", "CAP_SYS_TIME"]]) {
      const file = exportOf([...rest, { ...declared, outputs: { capabilities: { drops: ["ALL"], adds } } }]);
      expect(await judged(file)).toEqual(["exceeds docker-capabilities capabilities.adds.0"]);
    }
  });

  test("a role that has gained a managed policy is rejected", async () => {
    const statement = { Effect: "Allow", Principal: { Service: "ec2.amazonaws.com" }, Action: "sts:AssumeRole" };
    const role = state("aws:iam/role:Role", "role", {
      name: "role",
      assumeRolePolicy: JSON.stringify({ Version: "2012-10-17", Statement: [statement] }),
    });
    const outputs = {
      ...role.inputs,
      uniqueId: "a",
      managedPolicyArns: ["arn:aws:iam::aws:policy/AdministratorAccess"],
    };
    const found = await judged(exportOf([{ ...role, outputs }]));
    expect(found.filter((line) => line.includes("outputs."))).toEqual([
      expect.stringMatching(/outputs\.managedPolicyArns/),
    ]);
  });

  test("a quoted number is named as the cause", async () => {
    await expect(judged({ ...previewOf(rest), changeSummary: { create: "4" } })).rejects.toThrow("is in quotes");
    await expect(judged({ ...exportOf(rest), version: "3" })).rejects.toThrow("is in quotes");
  });

  const official = join(import.meta.dirname, "../../../../shared/data/official-pulumi");
  test.skipIf(!existsSync(official)).each(["0", "1", "2"])(
    "the official provider's N%s files pass (needs ../shared/data)",
    async (level) => {
      // They were made in another folder, with the first version of the gateway's Dockerfile.
      const image = scratch({
        Dockerfile: readFileSync(join(REVIEWED_FOLDER, "docker-gateway-dockerfile.v1.txt"), "utf8"),
      });
      for (const kind of ["export", "preview"]) {
        const text = readFileSync(join(official, `docker-n${level}.${kind}.json`), "utf8");
        const files = { "p.json": text.replaceAll("CHECKOUT/components/gateway/image", image) };
        const allow = level === "1" ? ["packages.test", "*.files.test"] : [];
        expect(objections(await reviewOf(files, `T0.H1.N${level}`, { allow }))).toEqual([]);
      }
    },
  );
});
