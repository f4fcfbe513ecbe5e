import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { parseProfile } from "../../../core/profile.js";
import { check } from "../../../review/check.js";
import { init } from "../../../review/init/index.js";
import { scratch } from "../../support/cli.js";

const CLOSED = '[environment]\ncpus = 1\nmemory_mb = 1024\nnetwork_mode = "no-network"\n';
const LISTED = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.example.org", "b.example.org"]\n';

function task(toml: string, files = {}) {
  const environment = { version: 1, name: "h", profile: "T0.H1.N1", count: 0, allow: ["a.example.org"] };
  const folder = scratch({
    "task/task.toml": toml,
    "task/instruction.md": "Do it.",
    "task/environment/Dockerfile": "FROM example:1\n",
    "strict.yaml": environment,
    "profile.yaml": { ...environment, samples: { network: "profile" } },
    ...files,
  });
  return { folder, path: join(folder, "task") };
}

const objections = ({ findings }) =>
  findings.filter(({ verdict }) => verdict !== "advice").map(({ rule, line }) => `${rule} ${line}`);

test.each([
  [CLOSED, "N2", []],
  ["[environment]\nallow_internet = false\n", "N2", []],
  [LISTED, "N1", ["docker-harbor-hosts 3"]],
  [LISTED.replace("b.example.org", "10.0.0.0/8"), "N0", ["docker-harbor-hosts 3"]],
  ["[environment]\n", "N0", ["docker-network-internal 1"]],
  [`${CLOSED}[verifier]\nnetwork_mode = "public"\n`, "N0", ["docker-network-internal 1"]],
  [
    `${CLOSED}[[steps]]\nname = "a"\n[steps.agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["c.test"]\n`,
    "N1",
    ["docker-harbor-hosts 9"],
  ],
  [`${CLOSED}[verifier.environment]\ndocker_image = "grader:1"\n`, "N0", ["docker-network-internal 5"]],
  [`${CLOSED}gpus = 1\n`, "N2", ["docker-no-devices 5"]],
  [`${CLOSED}[environment.env]\nKEY = "\${MODEL_API_KEY}"\n`, "N2", ["docker-no-secrets 6"]],
])("check reads %j as %s, as one task", async (toml, network, expected) => {
  const options = { profile: parseProfile("T0.H1.N1"), allow: ["a.example.org"] };
  const { results, errors } = await check([task(toml).path], options);
  expect(errors).toEqual([]);
  expect(results).toMatchObject([{ kind: "harbor-task", effective: { network } }]);
  expect(objections(results[0])).toEqual(expected);
});

test("a service that names its own network is not held to the task's, as in Harbor", async () => {
  const compose = { services: { main: {}, side: { image: "a", networks: ["out"] } }, networks: { out: {} } };
  const { results } = await check([task(CLOSED, { "task/environment/docker-compose.yaml": compose }).path]);
  expect(results).toMatchObject([{ effective: { network: "N0" } }]);
});

test.each([
  ["[environment\n", /^1: Invalid TOML/],
  ['[environment]\nnetwork_mode = "none"\n', /^2: `environment.network_mode` must be one of/],
  ['[agent]\nallowed_hosts = ["a.test"]\n', /^2: `agent.allowed_hosts` has no effect/],
  ['[environment]\nos = "windows"\n', /^2: `environment.os` must be one of: linux/],
])("%j is an error with its line", async (toml, expected) => {
  const { errors } = await check([task(toml).path]);
  expect(errors.map(({ line, message }) => `${line}: ${message}`)).toEqual([expect.stringMatching(expected)]);
});

test("--under narrows a list, follows samples.network for a public task, and sets Harbor's variables", async () => {
  const under = async (toml: string, environment: string, files = {}) => {
    const { folder, path } = task(toml, files);
    return (await check([path], { under: join(folder, environment) })).results[0];
  };
  const listed = await under(LISTED, "strict.yaml");
  expect(objections(listed)).toEqual([]);
  expect(listed.changes).toContainEqual(expect.objectContaining({ kind: "domains", values: ["b.example.org"] }));
  expect((await under("", "strict.yaml")).findings[0].fix).toContain("samples.network");
  expect(objections(await under("", "profile.yaml"))).toEqual([]);

  const main = { build: { context: "${CONTEXT_DIR}" }, image: "${MAIN_IMAGE_NAME}", cpus: "${CPUS}", privileged: true };
  const composed = await under(CLOSED, "strict.yaml", {
    "task/environment/docker-compose.yaml": { services: { main } },
  });
  expect(composed.findings).toMatchObject([
    { rule: "docker-no-privileged", file: expect.stringContaining("docker-compose") },
  ]);
});

test("init --from takes a task's folder", async () => {
  const from = async (toml: string) => {
    const { folder, path } = task(toml);
    await init({ from: path, profile: "T0.H1.N1", out: join(folder, "env.yaml") });
    return parse(readFileSync(join(folder, "env.yaml"), "utf8"));
  };
  expect(await from(LISTED)).toMatchObject({
    name: "task",
    allow: ["a.example.org", "b.example.org"],
    defaultService: "main",
  });
  expect(await from(CLOSED)).toMatchObject({
    services: { main: { build: { context: "task/environment" }, cpus: 1, memory: "1024m" } },
    networks: { default: { internal: true } },
  });
});
