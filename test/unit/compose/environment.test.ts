import { expect, test } from "vitest";
import { composeEnvironment, composeEnvironmentOf } from "../../../core/compose/environment.js";
import { parseSource } from "../../../core/document.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { type Files, inMemory, objections, reviewOf } from "../review/memory.js";

const ENVIRONMENT = { version: 1, name: "example", profile: "T0.H1.N2", compose: "compose.yaml" };
const service = (keys: string, rest = ""): string => `services:\n  default: {image: example, ${keys}}\n${rest}`;
const load = (text: string, others: Files = {}, variables = {}): ReturnType<typeof loadEnvironment> =>
  loadEnvironment(
    "/project/env.yaml",
    inMemory({ "env.yaml": ENVIRONMENT, "compose.yaml": text, ...others }, variables),
  );

test("a whole file becomes services, networks and a default service", () => {
  const { environment, locate } = load(
    `version: "3.8"
x-common: &common
  image: example
  stop_grace_period: 1s
services:
  db:
    <<: *common
    container_name: database
    expose: ["5432"]
    volumes: [data:/var/lib/db]
    tmpfs: /tmp:size=1m
    networks: {back: {aliases: [sql]}}
    healthcheck: {test: ready, interval: 2s, retries: 5}
    deploy: {resources: {limits: {cpus: "0.5", memory: 1G, pids: 64}}}
  agent:
    x-default: true
    build: {context: ./agent, args: [MODE=fast]}
    command: sh -c 'echo "$$HOME"'
    env_file: agent.env
    environment: [B=own, UNSET]
    depends_on: {db: {condition: service_healthy}}
    mem_limit: 2gb
  offline: {<<: *common, network_mode: none}
  debug: {<<: *common, profiles: [debug]}
networks: {back: {internal: true}}
volumes: {data: }
`,
    { "agent.env": "A='a $b'\nB=file" },
  );
  expect(environment.defaultService).toBe("agent");
  expect(environment.networks).toEqual({ back: { internal: true } });
  expect(environment.services).toEqual({
    db: {
      image: "example",
      aliases: ["database", "sql"],
      volumes: [
        { type: "volume", source: "data", target: "/var/lib/db" },
        { type: "tmpfs", target: "/tmp", options: "size=1m" },
      ],
      networks: ["back"],
      healthcheck: { test: ["CMD-SHELL", "ready"], interval: "2s", retries: 5 },
      cpus: 0.5,
      memory: "1G",
      pids: 64,
    },
    agent: {
      build: { context: "/project/agent", args: { MODE: "fast" } },
      command: ["sh", "-c", 'echo "$HOME"'],
      environment: { A: "a $b", B: "own" },
      dependsOn: { db: "healthy" },
      memory: "2gb",
    },
    offline: { image: "example", networks: [] },
  });
  expect(locate(["services", "agent", "memory"])).toEqual({ file: "/project/compose.yaml", line: 22 });
  expect(locate(["services", "db", "image"]).line).toBe(3);
});

test("a secret of the host is marked, and a default for one is not", () => {
  const text = service("environment: [MODEL_API_KEY, 'AUTH=Bearer ${HF_TOKEN}', 'DB=${DB_PASSWORD:-example}', HOME]");
  const { services } = load(text, {}, { MODEL_API_KEY: "a", HF_TOKEN: "b", HOME: "/home/someone" }).environment;
  expect(services.default?.secretVariables).toEqual(["MODEL_API_KEY", "AUTH"]);
});

test("what opens the sandbox is passed on, and rejected at the compose file's line", async () => {
  const text = "services:\n  default:\n    image: example\n    privileged: true\n    volumes: [.:/work]\n";
  const result = await reviewOf({ "env.yaml": ENVIRONMENT, "compose.yaml": text });
  expect(objections(result)).toEqual([
    "exceeds docker-no-privileged privileged",
    "exceeds docker-no-host-mounts volumes",
  ]);
  expect(result.findings.map(({ file, line }) => `${file}:${line}`)).toEqual([
    "/project/compose.yaml:4",
    "/project/compose.yaml:5",
  ]);
});

test.each([
  [service("cpu_shares: 2"), /compose\.yaml:2: `services\.default\.cpu_shares` cannot be honoured/],
  [service("mem_limt: 1g"), /unless you meant `mem_limit`/],
  [service("networks: {default: {ipv4_address: 10.0.0.2}}"), /ipv4_address` cannot be honoured/],
  [service("deploy: {replicas: 2}"), /replicas` cannot be honoured/],
  [service("secrets: [key]"), /secrets` cannot be honoured/],
  [service("volumes: [data:/data]"), /volume that is not declared/],
  [service("volumes: ['/a:/b:rshared']"), /cannot be honoured/],
  [service("volumes: ['${LOGS}:${TARGET}']"), /needs the variable LOGS/],
  [service("pids_limit: -1"), /asks for no limit/],
  [service("command: setup && run"), /Compose runs no shell/],
  [service("command: 'login $HF_TOKEN'"), /takes the secret HF_TOKEN/],
  [service("user: '${WHO:?say who}'"), /required variable WHO/],
  [service("env_file: missing.env"), /file that does not exist/],
  [service("network_mode: none, networks: [default]"), /cannot stand beside/],
  [service("", "networks: {default: {external: true}}"), /compose\.yaml:3: `networks\.default\.external`/],
  [service("", "volumes: {data: {name: shared}}"), /`volumes\.data\.name`/],
  [service("scale: 2, uts: host"), /scale.*\n.*\n.*uts/],
  ["services:\n  main: {command: x}", /compose\.yaml:2: `services\.main` has no image/],
])("%j is refused", (text, message) => {
  expect(() => load(text, {}, { HF_TOKEN: "hunter2" })).toThrow(message);
});

test("a parsed document takes each sample's variables", () => {
  const text = "services: {default: {image: '${SAMPLE_METADATA_IMAGE}'}}";
  const workspace = inMemory({ "compose.yaml": text }, { SAMPLE_METADATA_IMAGE: "example:2" });
  const { value } = composeEnvironmentOf(parseSource(text, "sample"), "/project/compose.yaml", workspace);
  expect(value).toEqual({ services: { default: { image: "example:2" } }, networks: {} });
  expect(composeEnvironment("/project/compose.yaml", workspace).value).toEqual(value);
});
