import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { harnessUplink, samplePlan, sampleTemplate } from "../../../components/docker/sample-template.js";
import { AddressSet } from "../../../core/addresses.js";
import { rejects } from "../../../core/findings.js";
import { judgePlan } from "../../../stacks/admission/docker/judge.js";
import { sampleSource, templateKey } from "../../../stacks/admission/docker/source.js";
import * as kubernetes from "../../../stacks/admission/kubernetes/source.js";
import { scratch } from "../../support/cli.js";
import { environmentOf, IDLE } from "./fixtures.js";

const HOST = { cpus: 8, memoryBytes: 32 * 2 ** 30 };
const SITE = { labels: {}, addressRange: "10.208.0.0/13", taken: AddressSet.of(), seed: "a" };
const ALLOW = ["a.example.org", "*.cdn.example.org", "b.example.org"];
const N1 = { profile: "T0.H1.N1", allow: ALLOW, samples: { network: "profile" } };
const N2 = { profile: "T0.H1.N2", samples: { network: "profile" } };
const CLOSED = { ...IDLE, network_mode: "none" };

const exception = (rule: string) => ({ rule, resource: "default", reason: "test", owner: "me", expires: "2999-01-01" });

function admit(written: object, compose: object, folder = scratch({ "compose.yaml": compose })) {
  const environment = environmentOf(written);
  const request = { config: join(folder, "compose.yaml"), metadata: {}, variables: {} };
  const source = sampleSource(environment, request, HOST);
  const site = { ...SITE, uplink: harnessUplink(SITE), publicAddresses: [] };
  const plan = samplePlan(source.environment, "s", site);
  return {
    source,
    services: sampleTemplate(source.environment, "s", site, plan).services,
    rejected: judgePlan(plan, site.uplink, source, environment)
      .filter(rejects)
      .map(({ rule }) => rule),
    changed: source.changes.map(({ kind, service, key }) => [kind, service, key].filter(Boolean).join(" ")),
  };
}

const one = (written: object, keys: object) => admit(written, { services: { default: keys } });

describe("privileges", () => {
  test("a task at T0 has all 14 of Docker's capabilities, setuid and its own first process", () => {
    const { services, rejected, changed } = one(N2, { ...CLOSED, mem_limit: "1g", pids_limit: 50 });
    expect(services.default.cap_add).toHaveLength(14);
    expect(services.default).toMatchObject({ security_opt: [], init: false, memswap_limit: "2048m" });
    expect([rejected, changed]).toEqual([[], []]);
  });

  test.each([
    [{ ...N2, samples: { harden: true } }, 7, ["privileges default cap_drop"]],
    [{ profile: "T1.H1.N2" }, 0, ["privileges default cap_drop", "privileges default user", "files default read_only"]],
  ])("%j hardens it, and says so", (written, count, expected) => {
    const { services, rejected, changed } = one(written, { ...CLOSED, mem_limit: "1g", pids_limit: 50 });
    expect(services.default.cap_add).toHaveLength(count);
    expect(services.default.security_opt).toEqual(["no-new-privileges:true"]);
    expect([rejected, changed]).toEqual([[], expected]);
  });

  test("the environment's own services stay hardened unless they say `harden: false`", () => {
    const optionsOf = (service: object) => {
      const environment = environmentOf({ ...N2, services: { default: service } });
      const source = sampleSource(environment, { config: "sandfleet", metadata: {} }, HOST);
      const site = { ...SITE, uplink: harnessUplink(SITE), publicAddresses: [] };
      return samplePlan(source.environment, "s", site).containers.default.spec.securityOpts;
    };
    expect(optionsOf(IDLE)).toEqual(["no-new-privileges:true"]);
    expect(optionsOf({ ...IDLE, harden: false })).toEqual([]);
  });

  test.each([
    ["by default", {}, {}, false, []],
    ["when the task adds it", {}, { cap_add: ["net_raw"] }, false, []],
    ["under an exception for another capability", { exceptions: [exception("docker-capabilities")] }, {}, false, []],
    ["under its own exception", { exceptions: [exception("docker-raw-sockets")] }, {}, true, []],
    ["in samples.capAdd", { samples: { network: "profile", capAdd: ["NET_RAW"] } }, {}, true, ["docker-raw-sockets"]],
  ])("NET_RAW on a network, %s", (_, settings, keys, isKept, expected) => {
    const { services, rejected, source } = one({ ...N1, ...settings }, { ...IDLE, ...keys });
    expect(services.default.cap_add.includes("CAP_NET_RAW")).toBe(isKept);
    expect(source.changes.some(({ key, values }) => key === "cap_drop" && values.includes("NET_RAW"))).toBe(!isKept);
    expect(rejected).toEqual(expected);
  });

  test("samples.capAdd is judged", () => {
    const samples = { capAdd: ["SYS_PTRACE"] };
    expect(one({ ...N2, samples }, CLOSED).rejected).toEqual(["docker-capabilities"]);
    expect(one({ ...N2, samples, exceptions: [exception("docker-capabilities")] }, CLOSED).rejected).toEqual([]);
  });
});

test.each([
  [{}, {}, ["8.0", "16384m", 8192]],
  [{}, { cpus: 0, mem_limit: "${UNSET}", pids_limit: -1 }, ["8.0", "16384m", 8192]],
  [{ services: { default: { ...IDLE, memory: "3g" } } }, {}, ["8.0", "3072m", 8192]],
  [
    { services: { default: { ...IDLE, memory: "3g", cpus: 2 } }, samples: { limits: { memory: "1g" } } },
    {},
    ["2.0", "1024m", 8192],
  ],
  [{ samples: { limits: { cpus: 4, pids: 9 } } }, { cpu_quota: 50_000, mem_limit: "2g" }, ["0.5", "2048m", 9]],
])("limits under %j for %j", (settings, keys, expected) => {
  const { cpus, mem_limit, pids_limit } = one({ ...N2, ...settings }, { ...CLOSED, ...keys }).services.default;
  expect([cpus, mem_limit, pids_limit]).toEqual(expected);
});

describe("samples.network", () => {
  test("is named in the refusal of an open network", () => {
    expect(() => one({ ...N1, samples: undefined }, IDLE)).toThrow("samples.network");
  });

  test("never gives a way out to a closed network, or the host's network to anybody", () => {
    const inner = admit(N1, { services: { default: IDLE, db: IDLE }, networks: { default: { internal: true } } });
    expect(Object.keys(inner.services)).toEqual(["default", "db"]);
    expect(one(N1, { ...IDLE, network_mode: "host" }).rejected).toContain("docker-network-mode");
  });

  test("keeps which service can reach which, across several open networks", () => {
    const on = (...networks: string[]) => ({ ...IDLE, networks });
    const { services, rejected, changed } = admit(N1, {
      services: {
        db: on("back"),
        api: on("front", "back"),
        default: on("front"),
        lone: { ...IDLE, network_mode: "bridge" },
      },
      networks: { front: { name: "shared" }, back: {} },
    });
    const peersOf = (name: string) =>
      Object.keys(services).filter(
        (other) =>
          other !== name && Object.keys(services[name].networks).some((key) => key in services[other].networks),
      );
    expect(peersOf("default")).toEqual(["sandfleet-gateway", "api"]);
    expect(peersOf("api")).toEqual(["sandfleet-gateway", "db", "default"]);
    expect([peersOf("db"), peersOf("lone")]).toEqual([["api"], []]);
    expect(rejected).toEqual([]);
    expect(changed).toEqual(
      expect.arrayContaining(["network db networks", "network lone networks", "setting networks"]),
    );
  });

  test.each([
    [
      ["A.example.org.", "x.cdn.example.org", "other.test", "10.0.0.1"],
      ["a.example.org", "x.cdn.example.org"],
      ["other.test", "10.0.0.1"],
    ],
    [["*.example.org"], ["a.example.org", "b.example.org"], ["*.example.org"]],
    [[], [], undefined],
    [["*"], ALLOW.toSorted(), undefined],
  ])("allow_domains %j narrows the list, and what is beyond it is reported", (domains, allow, beyond) => {
    const { source, rejected } = admit(N1, {
      services: { default: IDLE },
      "x-inspect_k8s_sandbox": { allow_domains: domains },
    });
    expect([source.environment.allow, rejected]).toEqual([allow, []]);
    expect(source.changes.find(({ kind }) => kind === "domains")?.values).toEqual(beyond);
    expect(templateKey(source, {}) === templateKey(one(N1, IDLE).source, {})).toBe(domains.includes("*"));
  });
});

describe("keys", () => {
  test("that real tasks use are built, or listed", () => {
    const { services, rejected, changed } = one(N1, {
      ...IDLE,
      pull_policy: "always",
      cpuset: "0-1",
      mem_limit: "1g",
      memswap_limit: "3g",
      entrypoint: [],
      extra_hosts: ["company.test:host-gateway", "other.test:127.0.0.1"],
      ports: ["5900", "8000-8010:8000-8010"],
      dns: "8.8.8.8",
      cpu_shares: 2,
      volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}", "/logs/verifier:/logs/verifier"],
    });
    expect(services.default).toMatchObject({
      cpuset: "0-1",
      memswap_limit: "3072m",
      entrypoint: IDLE.command,
      command: undefined,
      extra_hosts: ["company.test:192.0.2.1", "other.test:127.0.0.1"],
      ports: undefined,
      volumes: [],
    });
    expect(rejected).toEqual([]);
    const listed = ["setting default pull_policy", "setting default cpu_shares", "network default ports"];
    expect(changed).toEqual(expect.arrayContaining([...listed, "network default extra_hosts", "network default dns"]));
  });

  test.each([
    [{ gpus: "all" }, { count: -1, capabilities: ["gpu"] }],
    [{ runtime: "nvidia" }, { count: -1, capabilities: ["gpu"] }],
    [
      {
        deploy: {
          resources: {
            reservations: {
              devices: [{ driver: "nvidia", device_ids: ["1"], capabilities: ["gpu"], options: { gpu_types: "H100" } }],
            },
          },
        },
      },
      { driver: "nvidia", device_ids: ["1"], count: undefined },
    ],
  ])("%j needs an exception, and is then passed on", (keys, device) => {
    expect(one(N2, { ...CLOSED, ...keys }).rejected).toEqual(["docker-no-devices"]);
    const { services, rejected } = one({ ...N2, exceptions: [exception("docker-no-devices")] }, { ...CLOSED, ...keys });
    expect(rejected).toEqual([]);
    expect(services.default.deploy.resources.reservations.devices).toMatchObject([device]);
  });

  test.each([
    ["./data:/data:ro", true],
    ["./data/file:/file:ro,z", true],
    ["./data:/data", false],
    ["./missing:/data:ro", false],
    ["../outside:/data:ro", false],
    ["./link:/data:ro", false],
    ["./keys:/data:ro", false],
    ["./keys/.env:/data:ro", false],
  ])("the bind %s is copied: %s", (volume, isCopied) => {
    const compose = { services: { default: { ...CLOSED, volumes: [volume] } } };
    const root = scratch({ "task/compose.yaml": compose, "task/data/file": "x", "task/keys/.env": "A=1" });
    mkdirSync(join(root, "outside"));
    symlinkSync("../outside", join(root, "task/link"));
    const { source, rejected, changed } = admit(N2, compose, join(root, "task"));
    expect(Object.keys(source.copies)).toHaveLength(Number(isCopied));
    expect(changed.includes("files default volumes")).toBe(isCopied);
    expect(rejected).toEqual(isCopied ? [] : ["docker-no-host-mounts"]);
  });
});

describe("on Kubernetes", () => {
  const H2 = { ...N1, profile: "T0.H2.N1" };
  function valuesFor(written: object, name: string, content: object | string) {
    const environment = environmentOf(written);
    const config = join(scratch({ [name]: content }), name);
    const source = kubernetes.sampleSource(environment, { config, metadata: {}, variables: {} });
    return {
      source,
      values: parse(source.text),
      rejected: kubernetes.judgeValues(source, environment).filter(rejects),
    };
  }

  test.each([
    [{ allowEntities: ["world"] }, ALLOW.toSorted()],
    [{ allowDomains: ["*"] }, ALLOW.toSorted()],
    [{ networkPolicy: { enabled: false } }, ALLOW.toSorted()],
    [{ allowDomains: ["a.example.org", "other.test"], allowCIDR: ["10.0.0.0/8"] }, ["a.example.org"]],
  ])("the values %j get the profile's network", (written, allowDomains) => {
    const { values, rejected, source } = valuesFor(H2, "values.yaml", written);
    expect([values, rejected]).toEqual([{ allowDomains, allowDomainsPorts: [] }, []]);
    expect(source.changes).not.toEqual([]);
    expect(valuesFor({ ...H2, samples: undefined }, "values.yaml", written).rejected).not.toEqual([]);
  });

  test("values within the profile are untouched, and others keep their spelling and their lines", () => {
    const text = "services:\n  default:\n    env: [{name: A, value: 010}, {name: B, value: 'on'}]\n";
    expect(valuesFor(H2, "values.yaml", text).source).toMatchObject({ text, changes: [] });
    const samples = { network: "profile", limits: { memory: "1g" }, capAdd: ["SYS_CHROOT"] };
    const open = `allowEntities:\n  - world\n  - all\n${text}    runtimeClassName: runc\n`;
    const { source, values, rejected } = valuesFor({ ...H2, samples }, "values.yaml", open);
    expect(source.text).toMatch(/value: 010 .*value: 'on'/);
    expect(values.services.default).toMatchObject({
      resources: { limits: { memory: "1048576Ki" } },
      securityContext: { capabilities: { add: ["SYS_CHROOT"] } },
    });
    expect(rejected).toMatchObject([{ rule: "kubernetes-runtime-class", line: 7 }]);
  });

  test("a compose file keeps setuid, and its list is narrowed", () => {
    const compose = {
      services: { default: IDLE },
      "x-inspect_k8s_sandbox": { allow_domains: ["a.example.org", "b.test"] },
    };
    const { values, rejected, source } = valuesFor(H2, "compose.yaml", compose);
    expect([values.allowDomains, source.allow, rejected]).toEqual([["a.example.org"], ["a.example.org"], []]);
    expect(values.services.default.securityContext).not.toHaveProperty("allowPrivilegeEscalation");
    const hardened = valuesFor({ ...H2, samples: { network: "profile", harden: true } }, "compose.yaml", compose);
    expect(hardened.values.services.default.securityContext.allowPrivilegeEscalation).toBe(false);
  });
});
