/** Files that Compose, or the machine that runs it, makes wider than they look. */

import { describe, expect, test } from "vitest";
import { engineSettings } from "../../../core/backends/docker/engine.js";
import { composeEnvironment } from "../../../core/compose/environment.js";
import { type Files, inMemory, levels, objections, reviewOf } from "../review/memory.js";

const SEALED = 'internal: true, driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}';
const KEY = `ghp_${"x".repeat(36)}`;
const box = (keys: string, rest = ""): string => `services:\n  box: {cap_drop: [ALL], ${keys}}\n${rest}`;
const offline = (keys = "", rest = ""): string => box(`network_mode: none, ${keys}`, rest);
const sealed = (keys = ""): string => box("", `networks: {default: {${SEALED}, ${keys}}}`);
const judged = (text: string, others: Files = {}) => reviewOf({ "compose.yaml": text, ...others }, "T0.H1.N2");
const override = (text: string): Files => ({ "compose.override.yaml": text });

test.each<[string, string, Files, string]>([
  [
    "a reset beside `extends` clears the earlier file too",
    offline("", "  base: {}\n").replace("base: {}", "base: {network_mode: none}"),
    {
      ...override("services: {box: {extends: {file: b.yaml, service: b}, network_mode: !reset null}}"),
      "b.yaml": "services: {b: {}}",
    },
    "exceeds docker-network-internal networks",
  ],
  [
    "`!override` on a service keeps what it extends",
    "services:\n  box: !override {extends: {file: b.yaml, service: b}, network_mode: none}",
    { "b.yaml": "services: {b: {privileged: true}}" },
    "exceeds docker-no-privileged privileged",
  ],
  [
    "a reset item of a list is gone",
    box("networks: [!reset web]", `networks: {web: {${SEALED}}}`),
    {},
    "exceeds docker-network-internal networks",
  ],
  [
    "a reset `extends` brings nothing",
    "services: {safe: {network_mode: none}, box: {extends: !reset safe}}",
    {},
    "exceeds docker-network-internal networks",
  ],
  [
    "a reset does not reach into a list",
    `services:\n  base: {network_mode: none, environment: [A=1]}\n  box: {extends: {file: b.yaml, service: b}, environment: {K: !reset null}}`,
    { "b.yaml": `services: {b: {network_mode: none, environment: [K=${KEY}]}}` },
    "exceeds docker-no-secrets environment.K",
  ],
  [
    "a reset service is still included",
    "include: [b.yaml]\nservices: {box: {network_mode: none}, b: !reset null}",
    { "b.yaml": "services: {b: {network_mode: none, privileged: true}}" },
    "exceeds docker-no-privileged privileged",
  ],
  [
    "an included setting wins over an extended one",
    "include: [b.yaml]\nservices: {safe: {network_mode: none, privileged: false}, b: {extends: safe}}",
    { "b.yaml": "services: {b: {privileged: true}}" },
    "exceeds docker-no-privileged privileged",
  ],
  [
    "a volume named `test` is merged like any other",
    `${offline("volumes: [test:/data]", "volumes: {test: {driver_opts: {o: bind, device: /srv}}}")}\n---\nvolumes: {test: }`,
    {},
    "exceeds docker-no-host-mounts driver_opts",
  ],
  [
    "a blank network mode",
    sealed().replace("[ALL], ", "[ALL], network_mode: ''"),
    {},
    "exceeds docker-network-mode network_mode",
  ],
  [
    "a network mode that is spelt like our own handle",
    `${sealed().replace("networks:", "  other: {cap_drop: [ALL], network_mode: network default}\nnetworks:")}`,
    {},
    "unproven docker-network-mode network_mode",
  ],
  [
    "a sysctl with a trailing dot",
    sealed().replace("[ALL], ", "[ALL], sysctls: [net.ipv6.conf.eth0.disable_ipv6.=0]"),
    {},
    "exceeds docker-no-ipv6 sysctls",
  ],
  [
    "a fixed name behind the project's",
    sealed("name: '${COMPOSE_PROJECT_NAME:+project_default}'"),
    {},
    "unproven docker-sandbox-isolation name",
  ],
  [
    "the name of another network of the project",
    box("networks: [web]", `networks: {web: {${SEALED}, name: '\${COMPOSE_PROJECT_NAME}_default'}}`),
    {},
    "unproven docker-sandbox-isolation name",
  ],
  [
    "a project name that .env leaves blank",
    offline("pid: '${COMPOSE_PROJECT_NAME:+host}'"),
    { ".env": "COMPOSE_PROJECT_NAME=" },
    "exceeds docker-no-host-namespaces pid",
  ],
  [
    "a default with braces",
    offline("volumes: ['${A-{}/etc:/x}/y']"),
    { ".env": "A=" },
    "unproven docker-no-host-mounts volumes.0",
  ],
  [
    "an octal escape in .env",
    offline("pid: $P"),
    { ".env": String.raw`P="\0150ost"` },
    "exceeds docker-no-host-namespaces pid",
  ],
  [
    "a bare name after a value",
    offline("env_file: a.env"),
    { "a.env": `K=${KEY}\nK\n` },
    "exceeds docker-no-secrets environment.K",
  ],
  ...["${KEYS_FILE}", "~/.keys", "/etc/keys.env", "../keys.env"].map((path): [string, string, Files, string] => [
    `an optional ${path}`,
    offline(`env_file: [{path: '${path}', required: false}]`),
    {},
    "unproven docker-no-secrets",
  ]),
  [
    "an include of the machine's",
    `include: [/etc/b.yaml]\n${offline()}`,
    { "/etc/b.yaml": "services: {}" },
    "unproven docker-compose-whole",
  ],
  [
    "COMPOSE_FILE in .env",
    offline(),
    {
      ".env": "COMPOSE_PATH_SEPARATOR=,\nCOMPOSE_FILE=compose.yaml,more.txt",
      "more.txt": "services: {box: {privileged: true}}",
    },
    "exceeds docker-no-privileged privileged",
  ],
  ...[
    "COMPOSE_FILE=compose.yaml:missing",
    "COMPOSE_FILE=$FILES",
    "COMPOSE_FILE=sub/a.yaml",
    "COMPOSE_ENV_FILES=b.env",
  ].map((line): [string, string, Files, string] => [
    line,
    offline(),
    { ".env": line },
    "unproven docker-compose-whole",
  ]),
  [
    "a name that is a network mode",
    sealed("name: 'container:${COMPOSE_PROJECT_NAME}'"),
    {},
    "unproven docker-sandbox-isolation name",
  ],
  [
    "a provider's key by its short name",
    offline("environment: [OPENAI_KEY, GPG_KEY]"),
    {},
    "unproven docker-no-secrets environment.OPENAI_KEY",
  ],
  ["a secret as the host name", offline("hostname: $MODEL_API_KEY"), {}, "unproven docker-no-secrets hostname"],
  [
    "a key in base64",
    offline(`command: 'echo ${btoa(`K=${KEY}`)} | base64 -d'`),
    {},
    "exceeds docker-no-secrets command",
  ],
  [
    "a key in a config's variable",
    offline("configs: [a]", "configs: {a: {environment: A}}"),
    { ".env": `A=${KEY}` },
    "exceeds docker-no-secrets configs.0",
  ],
  [
    "a hook's bare variable",
    offline("post_start: [{command: a, environment: [HF_TOKEN]}]"),
    {},
    "unproven docker-no-secrets post_start.0.environment.HF_TOKEN",
  ],
  [
    "a key in a build's address",
    offline(`build: 'https://${KEY}@example.org/a.git'`),
    {},
    "exceeds docker-no-secrets build.context",
  ],
])("%s", async (_, text, others, expected) => {
  expect(objections(await judged(text, others))).toEqual([expected]);
});

test.each([
  ['networks: {"*": !reset null}', "apply to other keys"],
  ['services: {"*": {network_mode: !override host}}', "apply to other keys"],
  ["services.box.network_mode: !reset null", "apply to other keys"],
  ["services: {box: !override {privileged: !reset true}}", "Compose ignores there"],
  ['services: {box: {sysctls: {"a=0": }}}', "with `=` in it"],
  ["services: {box: {!!str <<: {network_mode: none}}}", "`<<` is quoted, tagged"],
  ["services: {box: {?privileged: true}}", "starts with `?`"],
])("%s is refused", async (text, message) => {
  await expect(judged(sealed(), override(text))).rejects.toThrow(message);
});

test("a tagged key does not make a compose file another kind", async () => {
  const result = await reviewOf({ "task.yaml": "allowDomains: !reset []\nservices: {box: {image: a}}" }, "T0.H1.N2");
  expect([result.kind, levels(result)]).toEqual(["compose", "H1 N0"]);
});

describe("advice", () => {
  const advised = async (text: string, rule: string): Promise<string[]> => {
    const result = await judged(text);
    expect(objections(result)).toEqual([]);
    return result.findings.filter((finding) => finding.rule === rule).map(({ path }) => path);
  };
  test.each([
    ["{context: sub, additional_contexts: {a: 'docker-image://a', b: 'service:b', c: ./c}}", []],
    ["{additional_contexts: [h=../other]}", ["build.additional_contexts.h"]],
    ["'~'", ["build.context"]],
    ["/", ["build.context"]],
  ])("on the build %s", async (build, paths) => {
    expect(await advised(offline(`build: ${build}`), "docker-contained-build")).toEqual(paths);
  });
  test("on an optional file of the project that is not there", async () => {
    expect(await advised(offline("env_file: [{path: a.env, required: false}]"), "docker-no-secrets")).toEqual([""]);
  });
});

test.each([
  ["/etc:/x", "H0 unproven"],
  ["~/.ssh:/x", "H0 unproven"],
  ["/run/systemd:/x:ro", "H0 unproven"],
  ["/etc:/x:ro", "H0 N2"],
  ["./data:/x", "H0 N2"],
])("with the mount %s the levels are %s", async (mount, expected) => {
  expect(levels(await judged(offline(`volumes: ['${mount}']`)))).toBe(expected);
});

test("a run gets Compose's numbers, project name and home folder", () => {
  const files = {
    "compose.yaml": `name: My.Task\n${offline("image: a, env_file: ~/a.env, environment: {A: 1_000, B: 12345678901234567890, C: $COMPOSE_PROJECT_NAME, D: yes}")}`,
    "/home/me/a.env": "E=1",
  };
  const { value } = composeEnvironment("/project/compose.yaml", inMemory(files, { HOME: "/home/me" }));
  expect(value.services.box.environment).toEqual({
    A: "1000",
    B: "12345678901234567890",
    C: "mytask",
    D: "yes",
    E: "1",
  });
});

test.each([
  [undefined, "H1 unproven", ["unproven docker-network-no-host driver_opts"]],
  ["26.1.5+dfsg1", "H1 N0", ["exceeds docker-network-no-host driver_opts"]],
  ["28", "H1 N2", []],
])("the gateway mode `isolated` on the engine %s", async (version, effective, expected) => {
  const text = box(
    "",
    "networks: {default: {internal: true, driver_opts: {com.docker.network.bridge.gateway_mode_ipv4: isolated}}}",
  );
  const result = await reviewOf({ "compose.yaml": text }, "T0.H1.N2", { settings: engineSettings(version) });
  expect([levels(result), objections(result)]).toEqual([effective, expected]);
  expect(() => engineSettings("2.28.1")).toThrow("not a version of Docker Engine");
});
