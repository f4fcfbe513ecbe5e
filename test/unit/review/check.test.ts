import { existsSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, test } from "vitest";
import type { Exception } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import { RULES } from "../../../policy-packs/rules/index.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { check, exitStatusOf } from "../../../review/check.js";
import { reportText } from "../../../review/report-text.js";
import { review } from "../../../review/review.js";
import { referenceMarkdown, ruleEntries } from "../../../review/rule-reference.js";
import { sarifOf } from "../../../review/sarif.js";
import { readSubject } from "../../../review/subject.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";
import { changed, cleanStack, container, state } from "../rules/docker/fixture.js";
import { environment, levels, objections, reviewOf } from "./memory.js";

const CLOSED = "services: {default: {network_mode: none}}";
const OPEN = "services:\n  default:\n    network_mode: bridge\n";
const profile = parseProfile("T0.H1.N2");
const PRIVILEGED = changed(cleanStack(), "::box", { privileged: true });
const preview = (states: object[], rest = {}): object => ({
  steps: states.map((newState) => ({ op: "create", newState })),
  changeSummary: { create: states.length },
  ...rest,
});

describe("previews and exports", () => {
  test("give the same findings, each at its own line", async () => {
    const files = [preview(PRIVILEGED), { version: 3, deployment: { resources: PRIVILEGED } }];
    for (const file of files) {
      const result = await reviewOf({ "stack.json": file }, "T0.H1.N2");
      expect(objections(result)).toEqual(["exceeds docker-no-privileged privileged"]);
      expect(JSON.stringify(file, null, 1).split("\n")[Number(result.findings[0]?.line) - 1]).toContain('"privileged"');
    }
  });

  test("a deleted resource is gone, and a replaced one counts as it will be", async () => {
    const [before, after] = [container("box", { privileged: true }), container("box")];
    const steps = [
      ...cleanStack()
        .slice(0, -1)
        .map((newState) => ({ op: "same", newState, oldState: newState })),
      { op: "create-replacement", oldState: before, newState: after },
      { op: "replace", oldState: before, newState: after },
      { op: "delete-replaced", oldState: before },
      { op: "delete", oldState: container("old", { privileged: true }) },
    ];
    const result = await reviewOf(
      { "p.json": { steps, changeSummary: { same: 4, replace: 1, delete: 1 } } },
      "T0.H1.N2",
    );
    expect([objections(result), levels(result)]).toEqual([[], "H1 N2"]);
  });

  test.each([
    ["an empty stack", preview([]), "unproven something-to-judge", "unproven unproven"],
    [
      "a strange type",
      preview([...cleanStack(), state("other:index:Thing", "x", {})]),
      "unproven known-resource-type",
      "unproven unproven",
    ],
    [
      "a container that is only read",
      preview([...cleanStack(), { ...container("x"), external: true }]),
      "unproven known-resource-type",
      "unproven unproven",
    ],
    [
      "an interrupted creation",
      {
        version: 4,
        deployment: { resources: cleanStack(), pending_operations: [{ resource: container("x", { gpus: "all" }) }] },
      },
      "exceeds docker-no-devices gpus",
      "H0 N2",
    ],
  ])("%s does not pass", async (_, file, finding, effective) => {
    const result = await reviewOf({ "p.json": file }, "T0.H1.N2");
    expect([objections(result), levels(result)]).toEqual([[finding], effective]);
  });

  test.each([
    [preview(cleanStack(), { changeSummary: { create: 5, same: 3 } }), /partial: it lists 0 of 3.*\n.*--show-sames/],
    [preview(cleanStack(), { diagnostics: [{ severity: "error" }] }), /the preview failed/],
    [preview(cleanStack(), { changeSummary: undefined }), /no `changeSummary`/],
    [preview([container("box", { privileged: true }), container("box")]), /two steps create the same/],
    [preview([{ ...container("box"), inputs: "privileged" }]), /`inputs` has the wrong form/],
    [{ version: 9, deployment: {} }, /not version 3 or 4/],
  ])("bad file %# is refused", async (file, message) => {
    await expect(reviewOf({ "p.json": file })).rejects.toThrow(message);
  });
});

describe("environment files", () => {
  const exception = (rest: Partial<Exception> = {}): Exception => ({
    rule: "docker-no-devices",
    resource: "default",
    reason: "The task needs a GPU.",
    owner: "platform team",
    expires: "2999-01-01",
    ...rest,
  });
  const withDevice = (...exceptions: Exception[]): ReturnType<typeof reviewOf> =>
    reviewOf({ "env.yaml": environment("T0.H1.N2", { exceptions, count: 2 }, { devices: ["/dev/example"] }) });

  test("an exception is shown, and does not improve the effective level", async () => {
    const result = await withDevice(exception(), exception({ rule: "probe-example" }));
    const aboutDevices = result.findings.filter(({ rule }) => rule !== "exception-long");
    expect(aboutDevices).toMatchObject([{ verdict: "excepted", exception: exception() }]);
    expect(levels(result)).toBe("H0 N2");
    const report = { results: [result], errors: [], skipped: [] };
    expect(exitStatusOf(report)).toBe(0);
    for (const text of [reportText(report), JSON.stringify(sarifOf(report, "1.0.0"))]) {
      expect(text).toContain("The task needs a GPU. (platform team, until 2999-01-01)");
    }
  });

  test("an expired exception rejects, and an unused one is reported", async () => {
    const result = await withDevice(
      exception({ expires: "2020-01-01" }),
      exception({ resource: "other" }),
      exception({ rule: "typo" }),
    );
    expect(objections(result).sort()).toEqual([
      "exceeds docker-no-devices devices",
      "exceeds exception-expired expires",
    ]);
    expect(result.findings.filter(({ rule }) => rule === "exception-unused").map(({ message }) => message)).toEqual([
      "the exception to docker-no-devices is not used",
      "the exception to typo is not used: there is no such rule",
    ]);
  });

  test("the services of a harness are judged, though Pulumi creates none", async () => {
    const result = await reviewOf({ "env.yaml": environment("T0.H1.N2", { count: 0 }, { privileged: true }) });
    expect(objections(result)).toEqual(["exceeds docker-no-privileged privileged"]);
  });

  test.each([
    ["T0.H1.N0", undefined, []],
    ["T0.H1.N1", ["*.example.org"], []],
    ["T0.H1.N1", ["example.org"], ["allow"]],
    ["T0.H1.N2", undefined, ["profile"]],
    ["T1.H3.N1", undefined, ["profile", "profile"]],
  ])("an N1 file under --profile %s --allow %j", async (ceiling, allow, paths) => {
    const result = await reviewOf({ "env.yaml": environment("n1.h1.t0", { allow: ["Files.Example.org."] }) }, ceiling, {
      allow,
    });
    expect(objections(result)).toEqual(paths.map((path) => `exceeds profile-within-ceiling ${path}`));
    expect(levels(result)).toBe("H1 N1");
  });
});

describe("kinds", () => {
  const plain = { services: { default: { image: "example:1" } } };
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "a" },
    spec: { containers: [{ name: "a", image: "example:1" }] },
  };

  test.each([
    ["task.yaml", plain, "compose H1 N0"],
    ["task-values.yaml", plain, "helm-values H2 N2"],
    ["values.yaml", { services: { default: { build: "." } } }, "compose H1 N0"],
    ["task.yaml", { ...plain, allowDomains: ["a.test"] }, "helm-values H2 N1"],
    ["task.yaml", { allowDomains: ["*.com"] }, "helm-values H2 N0"],
    ["values.yaml", { replicaCount: 1 }, "helm-values unproven unproven"],
    ["pod.yaml", pod, "manifest H1 N0"],
    ["map.yaml", { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" } }, "manifest unproven unproven"],
  ])("%s with %j is %s", async (file, content, expected) => {
    const result = await reviewOf({ [file]: content });
    expect(`${result.kind} ${levels(result)}`).toBe(expected);
  });

  test("another chart's values are not judged as Inspect's", async () => {
    await expect(reviewOf({ "values.yaml": { labels: { a: "b" } }, "Chart.yaml": "name: other" })).rejects.toThrow(
      /--kind/,
    );
  });
});

describe("folders", () => {
  test("are searched, and only what is somebody else's is passed over", async () => {
    const folder = scratch({
      "a/.compose.yaml": CLOSED,
      "a/.env/pyvenv.cfg": "",
      "b/task.yml": OPEN,
      "c/broken.yaml": "services:\n  default: [",
      "c/compose.yaml": "",
      "ci.yml": "services: [docker]\nsteps: [{run: test}]",
      "chart/templates/pod.yaml": "apiVersion: v1\n{{ include 'x' . }}",
      "tsconfig.json": '{ // comment\n "include": ["src"], "compilerOptions": {} }',
      "node_modules/x/compose.yaml": OPEN,
    });
    const report = await check([folder], { profile });
    const names = (files: (string | undefined)[]): string[] => files.map((file) => relative(folder, file ?? ""));
    expect(names(report.results.map(({ file }) => file))).toEqual(["a/.compose.yaml", "b/task.yml"]);
    expect(names(report.errors.map(({ file }) => file))).toEqual(["c/broken.yaml", "c/compose.yaml"]);
    expect(names(report.skipped)).toEqual(["chart/templates/pod.yaml", "ci.yml", "tsconfig.json"]);
    expect(exitStatusOf(report)).toBe(2);
  });

  test.each([
    ["", /no file that sandfleet can judge/],
    ["empty.yaml", /is empty/],
    ["foreign.yaml", /not a file that sandfleet can judge/],
    ["missing.yaml", /no such file/],
  ])("nothing to judge in %j is an error", async (name, message) => {
    const { results, errors } = await check([
      join(scratch({ "empty.yaml": "# nothing", "foreign.yaml": "a: 1" }), name),
    ]);
    expect([results, errors]).toMatchObject([[], [{ message: expect.stringMatching(message) }]]);
  });
});

test("users' text stays text", async () => {
  const name = "a\u001b[2J\nforged [link](https://example.org) {0}";
  const file = join(scratch({ "a b#.yaml": { services: { [name]: { network_mode: "bridge" } } } }), "a b#.yaml");
  const report = await check([file], { profile });
  expect(reportText(report)).toContain("a\\u{1b}[2J\\u{a}forged");
  expect(sarifOf(report, "1.0.0")).toHaveProperty(
    "runs.0.results.0.message.text",
    expect.stringContaining("\\[link\\](https://example.org) {{0}}"),
  );
  expect(JSON.stringify(sarifOf(report, "1.0.0"))).toContain("/a%20b%23.yaml");
});

describe("the command", () => {
  const cwd = scratch({ "open/compose.yaml": Buffer.from(`\ufeff${OPEN.replaceAll("\n", "\r\n")}`, "utf16le") });

  test("prints JSON, and rejects only against a profile", async () => {
    const [free, held] = await Promise.all(
      [[], ["--profile", "n2.h1.t0"]].map((flags) => sandfleet(["check", ".", "--format", "json", ...flags], { cwd })),
    );
    expect([free?.exitCode, held?.exitCode]).toEqual([0, 1]);
    const [result] = JSON.parse(String(held?.stdout)).results;
    expect(result).toMatchObject({
      file: "open/compose.yaml",
      kind: "compose",
      declared: "T0.H1.N2",
      effective: { host: "H1", network: "N0" },
    });
    expect(result.findings[0]).toMatchObject({
      axis: "network",
      verdict: "exceeds",
      resource: "default",
      path: "network_mode",
      line: 3,
    });
  });

  test("prints SARIF whose results point at their rules and lines, and at what could not be read", async () => {
    const { stdout, stderr, exitCode } = await sandfleet(
      ["check", "open", "gone.yaml", "--profile", "T0.H1.N2", "--format", "sarif"],
      { cwd },
    );
    expect([exitCode, stderr]).toEqual([2, "sandfleet: gone.yaml: no such file or folder\n  fix: Check the path."]);
    const { version, runs } = JSON.parse(stdout);
    const [{ tool, results, invocations }] = runs;
    expect([version, invocations[0].executionSuccessful, results[0].level]).toEqual(["2.1.0", false, "error"]);
    for (const { ruleId, ruleIndex } of results) expect(tool.driver.rules[ruleIndex].id).toBe(ruleId);
    expect(results[0].locations[0].physicalLocation).toEqual({
      artifactLocation: { uri: "open/compose.yaml" },
      region: { startLine: 3 },
    });
  });

  test("loads no Pulumi SDK for a compose file", async () => {
    const hook = `export const resolve = (name, context, next) => { if (/^@pulumi/.test(name)) throw new Error("loaded " + name); return next(name, context); };`;
    const loader = `import { register } from "node:module"; register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});`;
    const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(loader)}` };
    expect(await sandfleet(["check", "open"], { cwd, env })).toMatchObject({ exitCode: 0, stderr: "" });
  });
});

test("rule ids are unique, and docs/rules.md is current", () => {
  const entries = ruleEntries();
  expect(new Set(entries.map(({ id }) => id)).size).toBe(entries.length);
  const hint = "run `sandfleet explain --rules --format markdown > docs/rules.md`";
  expect(readFileSync(join(ROOT, "docs/rules.md"), "utf8"), hint).toBe(`${referenceMarkdown(entries)}\n`);
});

test("no file of the model-labelled corpus is called safer than its label, and nine in ten get it", async ({
  skip,
}) => {
  const corpus = join(ROOT, "../shared/data/corpus");
  if (!existsSync(corpus)) {
    console.warn(`skipped: there is no corpus at ${corpus}`);
    skip();
  }
  const rows = readFileSync(join(corpus, "INDEX.tsv"), "utf8")
    .trim()
    .split("\n")
    .slice(1)
    .map((row) => row.split("\t"));
  let right = 0;
  for (const [file = "", kind, network = "", isBroken] of rows) {
    const [result] = (await check([join(corpus, file)])).results;
    if (!result) continue;
    const { host, network: found } = result.effective;
    expect(result.kind, file).toBe(kind);
    const subject = await readSubject(join(corpus, file), disk);
    expect(review({ ...subject, rules: RULES }), `${file}, with every back end's rules`).toEqual(review(subject));
    expect(found === "unproven" || found <= network, `${file} is ${found}`).toBe(true);
    if (isBroken === "yes") expect(host, file).not.toBe(kind === "compose" ? "H1" : "H2");
    right += Number(found === network);
  }
  expect(right / rows.length).toBeGreaterThanOrEqual(0.9);
});
