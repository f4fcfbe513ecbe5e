import { describe, expect, test } from "vitest";
import { COMPOSE_KEYS } from "../../../core/compose/keys.js";
import { type Files, levels, objections, reviewOf } from "../review/memory.js";

const SEALED = 'internal: true, driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}';
const KEY = `ghp_${"x".repeat(36)}`;
const service = (keys: string, rest = ""): string => `services:\n  default: {image: example, ${keys}}\n${rest}`;
const offline = (keys: string, rest = ""): string => service(`network_mode: none, ${keys}`, rest);
const NO_RAW = "cap_drop: [NET_RAW]";
const on = (network: string, capabilities = NO_RAW): string =>
  service(`networks: [web], ${capabilities}`, `networks: {web: {${network}}}`);
const judged = (text: string, others: Files = {}, variables = {}): ReturnType<typeof reviewOf> =>
  reviewOf({ "compose.yaml": text, ...others }, "T0.H1.N2", {}, variables);

/** A file, its effective levels, and what rejects it at T0.H1.N2, with `docker-` left off the rule. */
const CASES: [string, string, ...string[]][] = [
  [offline(""), "H1 N2"],
  [on(SEALED), "H1 N2"],
  [service(NO_RAW, `networks: {default: {${SEALED}}, unused: {}}`), "H1 N2"],
  [
    `${offline("")}  other: {network_mode: "service:default", pid: "service:default", volumes_from: [default]}`,
    "H1 N2",
  ],
  [offline("volumes: [data:/data, /scratch], tmpfs: /tmp", "volumes: {data: }"), "H1 N2"],
  [
    offline("container_name: '${NAME}', command: 'run ${TASK}', environment: ['A=${B}', C], mem_limit: '${M}'"),
    "H1 N2",
  ],
  [offline("volumes: ['data:${TARGET}']", "volumes: {data: }"), "H1 N2"],
  [on(`${SEALED}, name: '\${COMPOSE_PROJECT_NAME}_web'`), "H1 N2"],

  [service(""), "H1 N0", "exceeds network-internal networks"],
  [service("networks: []"), "H1 N0", "exceeds network-internal networks"],
  [service("network_mode: ''"), "H1 N0", "exceeds network-internal networks"],
  [service("network_mode: !reset none"), "H1 N0", "exceeds network-internal networks"],
  [`${offline("")}  fragment:`, "H1 N0", "exceeds network-internal networks"],
  [`${offline("")}  debug: {profiles: [debug]}`, "H1 N0", "exceeds network-internal networks"],
  [service("networks: [none]", "networks: {none: }"), "H1 N0", "exceeds network-internal internal"],
  [on(SEALED, ""), "H1 N0", "exceeds raw-sockets cap_drop"],
  [on(SEALED, "cap_drop: [ALL], cap_add: [cap_net_raw]"), "H1 N0", "exceeds raw-sockets cap_add.0"],
  [on(SEALED, "cap_drop: ['${DROP:-ALL}']"), "H1 unproven", "unproven raw-sockets cap_drop.0"],
  [
    `${on(SEALED, NO_RAW).replace("\nnetworks:", '\n  guest: {network_mode: "service:default"}\nnetworks:')}`,
    "H1 N0",
    "exceeds raw-sockets cap_drop",
  ],
  [on("internal: no"), "H1 N0", "exceeds network-internal internal"],
  [on("internal: true"), "H1 N0", "exceeds network-no-host driver_opts"],
  [on(`${SEALED}, enable_ipv6: true`), "H1 N0", "exceeds no-ipv6 enable_ipv6"],
  [on(`${SEALED}, driver: macvlan`), "H1 N0", "exceeds network-driver driver"],
  [on(`${SEALED}, name: shared`), "H1 unproven", "unproven sandbox-isolation name"],
  [on(`${SEALED}, external: true`), "H1 unproven", "unproven network-mode networks.web"],
  [
    on("external: {name: host}"),
    "H0 N0",
    "exceeds network-mode networks.web",
    "exceeds no-host-namespaces networks.web",
  ],
  [service("networks: [none]"), "H1 unproven", "unproven network-mode networks.none"],
  [service("network_mode: bridge"), "H1 N0", "exceeds network-mode network_mode"],
  [service("network_mode: 'container:default'"), "H1 unproven", "unproven network-mode network_mode"],
  [offline("ports: ['127.0.0.1::80']"), "H1 N0", "exceeds no-published-ports ports.0"],
  [offline("logging: {driver: syslog}"), "H1 N0", "exceeds local-logs logging"],

  [offline("privileged: yes"), "H0 unproven", "exceeds no-privileged privileged"],
  [
    offline("post_start: [{command: x, privileged: true}], privileged: false"),
    "H0 unproven",
    "exceeds no-privileged post_start.0.privileged",
  ],
  [offline("cap_add: [SYS_ADMIN]"), "H0 unproven", "exceeds capabilities cap_add.0"],
  [offline("cap_add: [SYS_PTRACE]"), "H0 N2", "exceeds capabilities cap_add.0"],
  [offline("uts: host"), "H0 unproven", "exceeds no-host-namespaces uts"],
  [
    offline("use_api_socket: true"),
    "H0 unproven",
    "exceeds no-host-mounts use_api_socket",
    "exceeds no-runtime-socket use_api_socket",
  ],
  [offline("volumes: ['./data:/data:ro']"), "H0 N2", "exceeds no-host-mounts volumes.0"],
  [offline("volumes: ['C:\\data:/data']"), "H0 N2", "exceeds no-host-mounts volumes.0"],
  [
    offline("volumes: [data:/data]", "volumes: {data: {driver_opts: {o: bind, device: /}}}"),
    "H0 unproven",
    "exceeds no-host-mounts driver_opts",
  ],
  [
    offline("volumes: [data:/data]", "volumes: {data: {external: true}}"),
    "unproven N2",
    "unproven no-host-mounts volumes.0",
  ],
  [offline("configs: [app]", "configs: {app: {file: app.ini}}"), "H0 N2", "exceeds no-host-mounts configs.0"],
  [offline("security_opt: ['seccomp:unconfined']"), "H0 N2", "exceeds security-options security_opt.0"],
  [
    offline("deploy: {resources: {reservations: {devices: [{capabilities: [gpu]}]}}}"),
    "H0 N2",
    "exceeds no-devices deploy.resources.reservations.devices",
  ],
  [offline("build: {context: ., network: host}"), "H0 N2", "exceeds contained-build build.network"],
  [offline("provider: {type: script}"), "unproven unproven", "unproven known-inputs provider"],
  [
    service(`networkMode: none, ${NO_RAW}`, `networks: {default: {${SEALED}}}`),
    "unproven unproven",
    "unproven known-inputs networkMode",
  ],
  [offline("", "allowDomains: []"), "unproven unproven", "unproven compose-whole"],

  [service("network_mode: '${NET:-none}'"), "unproven unproven", "unproven network-mode network_mode"],
  [
    service("network_mode: '${NET:-bridge}'"),
    "unproven N0",
    "exceeds network-mode network_mode",
    "unproven no-host-namespaces network_mode",
  ],
  [offline("privileged: '${ON:+true}'"), "unproven unproven", "unproven no-privileged privileged"],
  [offline("volumes: ['${LOGS}:${TARGET}']"), "unproven N2", "unproven no-host-mounts volumes.0"],
  [offline("volumes: ['/data/${SAMPLE_METADATA_X:-a}']"), "unproven N2", "unproven no-host-mounts volumes.0"],
  [
    service("networks: ['${NET:-web}'], cap_drop: [ALL]", `networks: {web: {${SEALED}}}`),
    "H1 unproven",
    "unproven network-mode networks.web",
  ],
  [
    service("sysctls: ['${SETTING:-a=1}'], cap_drop: [ALL]", `networks: {default: {${SEALED}}}`),
    "H1 unproven",
    "unproven no-ipv6 sysctls",
  ],
  [offline("extends: {file: missing.yaml, service: base}"), "unproven unproven", "unproven compose-whole"],
  [offline("", "include: ['${MORE}']"), "unproven unproven", "unproven compose-whole"],
  [offline("", "include: ['oci://registry.test/more']"), "unproven unproven", "unproven compose-whole"],

  [offline(`environment: {CI: ${KEY}}`), "H1 N2", "exceeds no-secrets environment.CI"],
  [offline("environment: [MODEL_API_KEY]"), "H1 N2", "unproven no-secrets environment.MODEL_API_KEY"],
  [offline("environment: {A: '${HF_TOKEN:-none}'}"), "H1 N2", "unproven no-secrets environment.A"],
  [offline("secrets: [key]", "secrets: {key: {environment: KEY}}"), "H1 N2", "unproven no-secrets secrets.0"],
  [offline("env_file: missing.env"), "H1 N2", "unproven no-secrets"],
];

test.each(CASES)("%j", async (text, effective, ...expected) => {
  const result = await judged(text);
  expect(objections(result)).toEqual(expected.map((finding) => finding.replace(" ", " docker-")));
  expect(levels(result)).toBe(effective);
});

test("a network finding shows the path out, at the line that opens it", async () => {
  const { findings } = await judged(
    "services:\n  default:\n    networks: [web]\nnetworks:\n  web:\n    internal: false\n",
  );
  const message = 'default → network "web" (not internal) → internet';
  expect(findings[0]).toMatchObject({ resource: "web", path: "internal", line: 6, axis: "network", message });
});

test("Docker's own defaults are advice, also at T1", async () => {
  const result = await reviewOf({ "compose.yaml": offline("") }, "T1.H1.N2");
  expect(objections(result)).toEqual([]);
  expect(result.findings.map(({ path }) => path).sort()).toEqual([
    "cap_drop",
    "cpus",
    "mem_limit",
    "read_only",
    "security_opt",
    "user",
  ]);
});

test.each(COMPOSE_KEYS.service.unproven)("`%s` is unproven", async (key) => {
  expect(objections(await judged(offline(`${key}: [a]`)))).toEqual([`unproven docker-known-inputs ${key}`]);
});

describe("variables", () => {
  const text = service("network_mode: '${NET:-none}'");

  test.each([
    ["NET=none", {}, "H1 N2"],
    ["NET=host", {}, "H0 N0"],
    ['A=host\r\nexport NET = "${A}" # why not\r\n', {}, "H0 N0"],
    ["NET=${OTHER:-none}", {}, "unproven unproven"],
    ["NET=none", { NET: "host" }, "unproven unproven"],
    ["", { NET: "none" }, "unproven unproven"],
  ])("with %j in .env and %j in the shell", async (dotenv, shell, effective) => {
    expect(levels(await judged(text, { ".env": dotenv }, shell))).toBe(effective);
  });

  test("a sample can change its variables whatever .env says", async () => {
    const result = await judged(service("network_mode: $SAMPLE_METADATA_NET"), { ".env": "SAMPLE_METADATA_NET=none" });
    expect(result.findings[0]).toMatchObject({
      verdict: "unproven",
      message: expect.stringContaining("SAMPLE_METADATA_NET"),
    });
  });

  test("no value of the shell, and no secret of .env, reaches a finding", async () => {
    const keys =
      "volumes: ['/$CI_VALUE:/a', '/$DEPLOY_TOKEN:/b'], networks: [$DEPLOY_TOKEN], environment: [$DEPLOY_TOKEN], sysctls: [$DEPLOY_TOKEN]";
    const result = await judged(
      service(`${keys}, dns: [${KEY}], ${KEY}: 1`),
      { ".env": "DEPLOY_TOKEN=hunter2" },
      { CI_VALUE: "hunter2" },
    );
    expect(objections(result).length).toBeGreaterThan(5);
    expect(JSON.stringify(result)).not.toMatch(/hunter2|ghp_/);
  });
});

describe("other files", () => {
  test.each([
    ["extends", offline("extends: {file: sub/more.yaml, service: base}"), "sub/more.yaml"],
    ["include", offline("", "include: [sub/more.yaml]"), "sub/more.yaml"],
    ["an override beside it", offline(""), "compose.override.yml"],
  ])("%s is judged, and the finding names that file", async (_, text, file) => {
    const more = "services:\n  base:\n    network_mode: none\n    volumes: [./data:/data]\n";
    const [finding] = (await judged(text, { [file]: more })).findings;
    const folder = file.startsWith("sub/") ? "/project/sub" : "/project";
    expect(finding).toMatchObject({
      file: `/project/${file}`,
      line: 4,
      message: `mounts the host's ${folder}/data, writable`,
    });
  });

  test("an override does not make up for its base, which Inspect runs alone", async () => {
    expect(levels(await judged(service(""), { "compose.override.yaml": offline("") }))).toBe("H1 N0");
  });

  test("a second document is laid over the first", async () => {
    expect(levels(await judged(`${offline("")}---\nservices: {default: {network_mode: bridge}}`))).toBe("H1 N0");
  });

  test.each([
    [offline("extends: default"), /compose\.yaml:2: .*leads back to itself/],
    [offline("extends: {file: compose.yaml, service: default}"), /leads back to itself/],
    [offline("", "include: [compose.yaml]"), /compose\.yaml:3: .*leads back to itself/],
    [offline("extends: nobody"), /names a service that does not exist/],
    [offline("privileged: maybe"), /`services\.default\.privileged` must be true or false/],
    [offline("cap_add: SYS_ADMIN"), /must be a list/],
    [offline("hostname: '${'"), /starts no valid variable/],
    ["services: {}", /has no services/],
  ])("%j is refused", async (text, message) => {
    await expect(judged(text)).rejects.toThrow(message);
  });

  test("a process's environment is not taken for a .env file", async () => {
    await expect(judged(offline(""), { ".env": "A=1\0TOKEN=hunter2\0" })).rejects.toThrow(
      /\.env: this is not a text file/,
    );
  });

  test("variables that double at each line are refused", async () => {
    const dotenv = ["A0=xx", ...Array.from({ length: 60 }, (_, n) => `A${n + 1}=$A${n}$A${n}`)].join("\n");
    await expect(judged(offline(""), { ".env": dotenv })).rejects.toThrow(
      /\.env:\d+: variables expand to too much text/,
    );
  });
});
