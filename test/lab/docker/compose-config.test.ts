import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { composeEnvironment, composeEnvironmentOf } from "../../../core/compose/environment.js";
import { readProject } from "../../../core/compose/project.js";
import { parseSource } from "../../../core/document.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { scratch } from "../../support/cli.js";
import { requireLab } from "../../support/lab.js";

requireLab("docker");

const SHELL = { SET: "shell", EMPTY: "", BOTH: "shell" };
const workspace = { read: disk.read, variables: SHELL };
const config = (file: string) =>
  execa("docker", ["compose", "--file", file, "config", "--format", "json"], { env: SHELL, reject: false });

const PROJECTS: Record<string, Record<string, string>> = {
  "anchors and merges": {
    "compose.yaml": `x-one: &one {image: one, network_mode: none, init: "yes"}
x-two: &two {image: two, privileged: true, cap_add: &caps [CHOWN]}
services:
  a: {user: "1", <<: [*one, *two]}
  b: {network_mode: host, <<: *one, cap_drop: *caps}`,
  },
  "short and long forms": {
    "compose.yaml": `services:
  a:
    build: {context: sub, args: [A=1, SET], target: last}
    command: sh -c 'echo "a b" \\x' "c d" e\\ f
    entrypoint: [run, "1"]
    environment: {NUMBER: 1.10, OCTAL: 0755, FLAG: "true", SET: , UNSET: , BLANK: ""}
    labels: [a=b=c, bare]
    volumes: [./x:/x:ro, "/y:/y:ro,rw", data:/data, /own, {type: bind, source: ../z, target: /z}, {type: tmpfs, target: /t, tmpfs: {mode: 01777}}]
    tmpfs: /tmp:size=1m
    ports: ["80", 81, "8080:82", "127.0.0.1::83/udp", "[::1]:8084:84", {target: 85, published: "8085"}]
    devices: ["/dev/a:/dev/b:r"]
    dns: 192.0.2.53
    extra_hosts: ["a.test:192.0.2.1", "b.test=2001:db8::1"]
    sysctls: [net.core.somaxconn=1024]
    ulimits: {nproc: 10, nofile: {soft: 1, hard: 2}}
    depends_on: [b]
    networks: [web]
  b: {image: b, networks: {web: {aliases: [c]}, default: }, healthcheck: {test: [CMD, ready]}}
networks: {web: {internal: "true"}}
volumes: {data: }`,
  },
  "variables and .env": {
    ".env": `# comment
BOTH=file
export PLAIN = a b # comment
HASH=a#b
SINGLE='$SET \\n'
DOUBLE="$SET\\t\\"\${PLAIN}\\" \\$SET"
LINES="one
two"
COLON: value
CHAIN=\${BOTH}-\${HASH}\r
`,
    "compose.yaml": `services:
  a:
    image: a
    environment:
${[
  "$SET/x",
  "$$SET",
  "$ 5$",
  "${UNSET}",
  "${BOTH}",
  "${EMPTY:-d}",
  "${EMPTY-d}",
  "${UNSET-d}",
  "${SET:+r}",
  "${EMPTY:+r}",
  "${EMPTY+r}",
  "${UNSET+r}",
  "${SET:?e}",
  "${EMPTY?e}",
  "${UNSET:-${EMPTY:-${SET}}}-${SET}",
  "${UNSET:-a:-b}",
  "${UNSET:-{a}}",
  "$PLAIN",
  "$HASH",
  "$SINGLE",
  "$DOUBLE",
  "$LINES",
  "$COLON",
  "$CHAIN",
]
  .map((template, index) => `      V${index}: ${JSON.stringify(template)}`)
  .join("\n")}
  b: {image: b, environment: ["\${UNSET:-SET}", "\${SET}=1"], env_file: [.env, {path: none.env, required: false}]}`,
  },
  extends: {
    "sub/base.yaml": `services:
  root: {image: root, cap_add: [SYS_ADMIN], volumes: [./a:/a, ./b:/b], env_file: base.env, command: [one]}
  base: {extends: root, network_mode: host, environment: [A=base, B=base], dns: 192.0.2.1, build: .}`,
    "sub/base.env": "FROM_FILE=1\nA=file",
    "compose.yaml": `services:
  a:
    extends: {file: sub/base.yaml, service: base}
    cap_add: [CHOWN, SYS_ADMIN]
    volumes: [./c:/b:ro]
    environment: {B: own}
    command: [two]
    dns: [192.0.2.2]
  b: {extends: a, network_mode: none}`,
  },
  include: {
    ".env": "OUTER=outer\nSHARED=outer",
    "sub/.env": "NET=host\nSHARED=inner",
    "sub/more.yaml":
      "services: {more: {build: ., network_mode: $NET, volumes: [./a:/a], environment: [OUTER, SHARED]}}",
    "sub/last.yaml": "services: {last: {image: last, network_mode: none, cap_add: [KILL], cap_drop: [KILL]}}",
    "sub/change.yaml": "services: {last: {network_mode: !reset null, cap_add: !override [CHOWN], cap_drop: [CHOWN]}}",
    "compose.yaml": "include: [sub/more.yaml, {path: [sub/last.yaml, sub/change.yaml]}]\nservices: {a: {image: a}}",
  },
  "several documents": {
    "compose.yaml":
      "services: {a: {image: a, network_mode: none, user: '1'}}\n---\nservices: {a: {network_mode: host}}",
  },
};

/** Compose's output names the default network where a file leaves it unsaid, and sorts what has no order. */
function comparable(value: unknown): unknown {
  const { services } = value as { services: Record<string, Record<string, unknown>> };
  for (const service of Object.values(services)) {
    service.networks = [
      ...((service.networks as string[] | undefined) ?? (service.networkMode ? [] : ["default"])),
    ].sort();
    (service.volumes as { target: string }[] | undefined)?.sort((a, b) => a.target.localeCompare(b.target));
  }
  return services;
}

test.concurrent.each(Object.entries(PROJECTS))("%s read as `docker compose config` reads them", async (_, files) => {
  const file = join(scratch(files), "compose.yaml");
  const { stdout, stderr, exitCode } = await config(file);
  expect(exitCode, stderr).toBe(0);
  // Its output has no short form, variable or other file left, so it takes none of the paths under test.
  const resolved = JSON.parse(stdout);
  for (const shared of Object.values<{ name?: string; ipam?: object }>({ ...resolved.networks, ...resolved.volumes })) {
    delete shared.name;
    delete shared.ipam;
  }
  const text = JSON.stringify(resolved, (key, value) => {
    const isDefault =
      (key === "volume" && Object.keys(value).length === 0) || (key === "dockerfile" && value === "Dockerfile");
    return isDefault || (key === "protocol" && value === "tcp") ? undefined : value;
  });
  const expected = composeEnvironmentOf(parseSource(text, file), "/nowhere/compose.yaml", {
    read: () => undefined,
    variables: {},
  });
  expect(comparable(composeEnvironment(file, workspace).value)).toEqual(comparable(expected.value));
});

test.concurrent.each([
  "services: {a: {image: a, image: b}}",
  "services: {a: {image: '${'}}",
  "services: {a: {image: '${UNSET:?needed}'}}",
  "services: {a: {image: a, extends: a}}",
  "services: {a: {image: a, volumes: ['/a:/b:ro:x']}}",
  "services: {a: {image: a, env_file: missing.env}}",
  "include: [compose.yaml]\nservices: {a: {image: a}}",
])("%j is refused by both", async (text) => {
  const file = join(scratch({ "compose.yaml": text }), "compose.yaml");
  expect((await config(file)).exitCode).not.toBe(0);
  expect(() => readProject(file, workspace)).toThrow(/compose\.yaml:1: /);
});
