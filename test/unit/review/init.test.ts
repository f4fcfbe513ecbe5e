import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { type InitOptions, init } from "../../../review/init/index.js";
import { scratch } from "../../support/cli.js";

async function written(
  options: Partial<InitOptions>,
  files = {},
): Promise<{ file: Record<string, unknown>; said: string; text: string }> {
  const folder = scratch(files);
  const out = join(folder, "out/env.yaml");
  try {
    const { changes } = await init({ ...options, from: options.from && join(folder, options.from), out });
    const text = readFileSync(out, "utf8");
    return { file: parse(text), text, said: changes.map(({ line, message }) => `${line}: ${message}`).join("\n") };
  } catch (error) {
    expect(existsSync(out)).toBe(false);
    throw error;
  }
}

test("flags become an environment, in canonical form", async () => {
  const { file } = await written({ name: "tasks", image: "example:1", allow: ["A.test., *.example.org"] });
  const services = { default: { image: "example:1", command: ["sleep", "infinity"] } };
  expect(file).toEqual({
    version: 1,
    name: "tasks",
    profile: "T0.H1.N1",
    allow: ["a.test", "*.example.org"],
    ttl: "4h",
    samples: { network: "profile" },
    services,
  });
  expect((await written({ profile: "t2.h0.n2" })).file).toEqual({ version: 1, name: "out", profile: "T2.H0.N2" });
});

test.each(Object.entries({ docker: "H1", kubernetes: "H2", ec2: "H3", proxmox: "H3" }))(
  "flags alone are enough for %s at every level",
  async (backend, host) => {
    for (const profile of [`T0.${host}.N0`, `T0.${host}.N1`, `T0.${host}.N2`, `T1.${host}.N2`]) {
      const { file } = await written({ profile, backend });
      expect([file.profile, Object.keys(file.services)]).toEqual([profile, ["default"]]);
    }
  },
);

test("with no flag at all, the environment is sealed", async () => {
  expect((await written({})).file.profile).toBe("T0.H1.N2");
});

test("an existing file is left as it is", async () => {
  const out = join(scratch({ "env.yaml": "mine" }), "env.yaml");
  await expect(init({ out })).rejects.toThrow(/already exists/);
  expect(readFileSync(out, "utf8")).toBe("mine");
});

test("a compose file is tightened, and every change is told with its line", async () => {
  vi.stubEnv("MODEL_API_KEY", "hunter2");
  const compose = `services:
  main:
    build: ./agent
    privileged: true
    network_mode: host
    cap_add: [SYS_ADMIN, CHOWN]
    volumes: ["\${LOGS}:\${TARGET}", /var/run/docker.sock:/var/run/docker.sock, data:/data]
    environment: [MODEL_API_KEY, "MODE=\${MODE:-fast}", CI=ghp_${"x".repeat(36)}]
    cpu_shares: 2
    mem_limit: 1g
  fragment:
    networks: {web: {ipv4_address: 10.0.0.2}}
    ports: ["80:80"]
networks: {web: {ipam: {config: [{subnet: 10.0.0.0/24}]}}}
volumes: {data: }
`;
  const { file, said, text } = await written(
    { from: "compose.yaml", profile: "T0.H1.N2", image: "example:1" },
    { "compose.yaml": compose },
  );
  expect(file.services).toEqual({
    main: {
      build: { context: "../agent" },
      capAdd: ["CHOWN"],
      volumes: [{ type: "volume", source: "data", target: "/data" }],
      environment: { MODE: "fast" },
      memory: "1g",
      cpus: 1,
    },
    fragment: { image: "example:1", networks: ["web"], cpus: 1, memory: "512m" },
  });
  const told = [
    "4: .*privileged",
    "5: .*networkMode",
    "6: .*SYS_ADMIN",
    "7: .*LOGS",
    "7: .*docker.sock",
    "8: .*MODEL_API_KEY",
    "8: .*secret CI",
    "8: .*MODE.*default",
    "9: .*cpu_shares",
    "12: .*ipv4_address",
    "13: .*ports",
    "14: .*ipam",
  ];
  for (const change of told) expect(said).toMatch(new RegExp(`^${change}`, "m"));
  expect(said + text).not.toMatch(/hunter2|ghp_/);
});

test("a compose file keeps its own list of domains at N1, and elsewhere says that it does not", async () => {
  const compose = `services: {default: {image: example}}
x-inspect_k8s_sandbox:
  allow_domains: [A.example.org, "*"]
`;
  const from = (profile: string) => written({ from: "compose.yaml", profile }, { "compose.yaml": compose });
  const { file, said } = await from("T0.H1.N1");
  expect(file.allow).toEqual(["a.example.org"]);
  expect(said).toMatch(/^3: left out .*allow_domains.1/m);
  expect((await from("T0.H1.N2")).said).toMatch(/left out the allowed domains.*a.example.org/);
});

test("a Dockerfile becomes one service with no network", async () => {
  const { file } = await written({ from: "Dockerfile", profile: "T0.H1.N2" }, { Dockerfile: "FROM example:1\n" });
  expect(file.services).toMatchObject({ default: { build: { context: ".." }, networks: [] } });
});

test("Helm values keep their services and their named domains", async () => {
  const values = `services:
  web:
    image: example:1
    args: [serve]
    runtimeClassName: runc
    env: [{name: MODE, value: fast}, {name: KEY, valueFrom: {secretKeyRef: {name: key}}}]
    resources: {limits: {cpu: 250m, memory: 1Gi}}
    securityContext: {runAsUser: 1000, privileged: true}
allowDomains: [Example.org, "*"]
allowEntities: [world]
`;
  const { file, said } = await written(
    { from: "values.yaml", kind: "helm-values", profile: "T0.H1.N1" },
    { "values.yaml": values },
  );
  expect(file.allow).toEqual(["example.org"]);
  expect(file.services).toEqual({
    web: {
      image: "example:1",
      command: ["serve"],
      environment: { MODE: "fast" },
      cpus: 0.25,
      memory: "1024m",
      user: "1000",
    },
    default: { image: "python:3.12-bookworm", entrypoint: ["tail", "-f", "/dev/null"], cpus: 0.5, memory: "2048m" },
  });
  for (const change of [
    "5: .*runtimeClassName",
    "6: .*env.1",
    "8: .*privileged",
    "9: .*allowDomains.1",
    "10: .*allowEntities",
  ]) {
    expect(said).toMatch(new RegExp(`^${change}`, "m"));
  }
});

test.each([
  [{ name: "Not Usable" }, /nothing was written: `name` is not a usable name/],
  [{ profile: "T0.H1.N2", allow: ["a.test"] }, /--allow has no effect at N2/],
  [{ allow: ["https://a.test/simple"] }, /is a URL/],
  [{ allow: ["*.github.io"] }, /anyone can register/],
  [{ profile: "T0.H3.N2" }, /--backend ec2 or --backend proxmox/],
  [{ from: "compose.yaml" }, /--from needs a profile/],
  [{ from: "compose.yaml", profile: "T0.H1.N2" }, /compose\.yaml:1: the service main has no image/],
  [{ from: "other.yaml", profile: "T0.H1.N2" }, /neither a compose file nor Helm values/],
])("%j is refused", async (options, message) => {
  await expect(
    written(options, { "compose.yaml": "services: {main: {init: true}}", "other.yaml": "a: 1" }),
  ).rejects.toThrow(message);
});
