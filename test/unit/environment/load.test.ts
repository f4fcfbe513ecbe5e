import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { environmentJsonSchema } from "../../../core/environment/schema.js";
import { ROOT, sandfleet, scratch } from "../../support/cli.js";

const file = (profile: string, rest = "services:\n  default:\n    image: debian\n") =>
  `version: 1\nname: demo\nprofile: ${profile}\n${rest}`;
const service = (lines: string) => file("T0.H1.N2") + lines.replace(/^/gm, "    ");
const load = (text: string, others = {}) =>
  loadEnvironment("/project/env.yaml", {
    variables: {},
    read: (path) => ({ "/project/env.yaml": text, ...others })[path],
  });

function problemsOf(text: string, others = {}) {
  try {
    load(text, others);
  } catch (error) {
    expect(error.exitStatus).toBe(2);
    return error.problems;
  }
  throw new Error("it was accepted");
}

test("fills in the defaults", () => {
  expect(load(file("t0.h1.n2")).environment).toMatchObject({
    backend: "docker",
    count: 1,
    ttlSeconds: 14_400,
    allow: [],
    defaultService: "default",
    verifyEverySeconds: 300,
  });
});

test("reads the short forms, and makes paths absolute", () => {
  const { services } = load(
    service(
      'build: app\nenvironment: { PORT: 80, ON: true }\nvolumes: ["data:/data:ro", "./x:/x", /own]\nhealthcheck: { test: "true" }',
    ),
  ).environment;
  expect(services.default).toMatchObject({
    build: { context: "/project/app" },
    environment: { PORT: "80", ON: "true" },
    volumes: [
      { type: "volume", source: "data", readOnly: true },
      { type: "bind", source: "/project/x" },
      { type: "volume", target: "/own" },
    ],
    healthcheck: { test: ["CMD-SHELL", "true"] },
  });
});

test("expands a team's list, and its hash covers that list", () => {
  const text = `${file("T0.H1.N1")}allow: [B.Example.org., { include: team.txt }]\n`;
  const first = load(text, { "/project/team.txt": "# ours\r\na.example.org # why\r\n\r\nb.example.org\r\n" });
  expect(first.environment.allow).toEqual(["a.example.org", "b.example.org"]);
  expect(load(text, { "/project/team.txt": "c.example.org" }).hash).not.toBe(first.hash);
  expect(problemsOf(text, { "/project/team.txt": "a.example.org\n\n*.co.uk\n" })).toMatchObject([
    { file: "/project/team.txt", line: 3 },
  ]);
});

test.each(["T0.H0.N0", "T2.H1.N2", "T2.H3.N2"])("%s has no back end", (profile) => {
  expect(load(file(profile, "")).environment.backend).toBeUndefined();
});

describe("gives one problem, with its line and a fix, for", () => {
  const n1 = (line: string) => `${file("T0.H1.N1")}${line}\n`;
  test.each([
    ["a misspelt key", `${file("T0.H1.N2")}cuont: 2\n`, 7, /`cuont` is not a known key Did you mean `count`/],
    ["a misspelt required key", file("T0.H1.N2").replace("profile", "profle"), 3, /Did you mean `profile`/],
    ["a compose spelling", service("working_dir: /app"), 7, /Did you mean `workingDir`/],
    ["a key twice", `${file("T0.H1.N2")}name: other\n`, 7, /twice/],
    ["a later format", file("T0.H1.N2").replace("1", "2"), 1, /upgrade/],
    ["an empty file", "", 1, /must be a mapping/],
    ["a bad profile", file("T0.H1"), 3, /no network/],
    ["a list at N2", `${file("T0.H1.N2")}allow: [example.org]\n`, 7, /no effect.*use N1/],
    ["a list at N0", `${file("T0.H1.N0")}allow: [example.org]\n`, 7, /whole internet/],
    ["tools at T0", `${file("T0.H1.N2")}tools: [bash]\n`, 7, /use T1/],
    ["services at T2", file("T2.H1.N2"), 4, /builds no sandbox/],
    ["H3 with no back end", file("T0.H3.N2"), 1, /`backend: ec2` or `backend: proxmox`/],
    ["the wrong back end", `${file("T0.H2.N2")}backend: docker\n`, 7, /builds H1/],
    ["no services", file("T0.H1.N2", ""), 1, /missing or empty/],
    ["no image", file("T0.H1.N2", "services:\n  default:\n    cpus: 1\n"), 5, /has no image/],
    ["services beside compose", `${file("T0.H1.N2")}compose: c.yaml\n`, 4, /beside `compose`/],
    ["a missing compose file", file("T0.H1.N2", "compose: c.yaml\n"), 4, /c.yaml does not exist/],
    ["a time with no unit", `${file("T0.H1.N2")}ttl: 60\n`, 7, /not a duration/],
    ["memory with no unit", service("memory: 512"), 7, /add a unit/],
    ["a command as one string", service("command: sleep infinity"), 7, /must be a list/],
    ["an empty argument", service('command: [echo, ""]'), 7, /cannot pass on/],
    ["an unknown dependency", service("dependsOn: [db]"), 7, /not a service/],
    ["a cycle", service("dependsOn: [default]"), 7, /cycle/],
    ["an undeclared network", service("networks: [back]"), 7, /Declare it/],
    ["a reserved label", service("labels: { sandfleet.run: theirs }"), 7, /reserved/],
    ["a URL", n1("allow: [https://example.org/x]"), 7, /is a URL.*example.org/],
    ["an address", n1("allow: [203.0.113.9]"), 7, /is an address/],
    ["a name with a port", n1("allow: [example.org:8080]"), 7, /no port/],
    ["a line break in a name", n1('allow: ["a.example.org\\nserver=203.0.113.9"]'), 7, /not a domain/],
    ["everything", n1('allow: ["*"]'), 7, /use N0/],
    ["a public suffix", n1('allow: ["*.org"]'), 7, /anyone can register/],
    ["shared hosting", n1('allow: ["*.github.io"]'), 7, /anyone can register/],
    ["a cloud's names", n1('allow: ["*.s3.eu-west-2.amazonaws.com"]'), 7, /anyone can register/],
    [
      "a mirror that takes in link-local",
      n1("mirrors: [{ name: m.test, range: 128.0.0.0/1, port: 80 }]"),
      7,
      /link-local/,
    ],
    [
      "an exception with no owner",
      n1("exceptions: [{ rule: r, resource: x, reason: y, expires: 2999-01-01 }]"),
      7,
      /owner` is missing/,
    ],
    ["a daemon with no TLS", n1("docker: { hosts: [{ name: a, url: 'tcp://a.test:2375' }] }"), 7, /certPath/],
    ["gVisor behind a gateway", n1("docker: { runtime: runsc }"), 7, /resolver/],
  ])("%s", (_, text, line, pattern) => {
    const problems = problemsOf(text);
    expect(problems).toMatchObject([{ file: "/project/env.yaml", line }]);
    expect(`${problems[0].message} ${problems[0].fix}`).toMatch(pattern);
  });
});

test("the published JSON Schema is current", async () => {
  await expect(`${JSON.stringify(environmentJsonSchema(), null, 2)}\n`).toMatchFileSnapshot(
    join(ROOT, "environment.schema.json"),
  );
});

test("the environment files in the manual load", () => {
  const blocks = ["docs/environment-file.md", "docs/harbor.md"].flatMap((page) => [
    ...readFileSync(join(ROOT, page), "utf8").matchAll(/```yaml\n((?:#.*\n)*version: 1\n[^`]*)```/g),
  ]);
  expect(blocks.length).toBeGreaterThan(1);
  for (const [, text] of blocks) expect(load(text, { "/project/team-domains.txt": "" }).environment.name).toBeTruthy();
});

test("the command reports a missing file as bad input, and `run` as its own failure", async () => {
  const cwd = scratch();
  const [plan, run] = await Promise.all([
    sandfleet(["plan", "absent.yaml"], { cwd }),
    sandfleet(["run", "absent.yaml", "--", "true"], { cwd }),
  ]);
  expect([plan.exitCode, run.exitCode]).toEqual([2, 125]);
  expect(plan.stderr).toBe(
    "sandfleet: absent.yaml: no such file\n  fix: Check the path, or write one with `sandfleet init`.",
  );
  expect(run.stderr).toBe(plan.stderr);
});
