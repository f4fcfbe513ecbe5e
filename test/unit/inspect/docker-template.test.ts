import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { composeText, UPLINK } from "../../../components/docker/compose-template.js";
import { harnessUplink, samplePlan, sampleTemplate } from "../../../components/docker/sample-template.js";
import { AddressSet } from "../../../core/addresses.js";
import type { Environment } from "../../../core/environment/environment.js";
import { rejects } from "../../../core/findings.js";
import { MIB } from "../../../core/quantities.js";
import { checkCapacity } from "../../../runtime/drivers/docker/harness/capacity.js";
import { openHarness } from "../../../runtime/drivers/docker/harness/index.js";
import { judgePlan } from "../../../stacks/admission/docker/judge.js";
import { type Source, sampleSource, templateKey } from "../../../stacks/admission/docker/source.js";
import { scratch } from "../../support/cli.js";
import { reviewOf } from "../review/memory.js";
import { environmentOf, IDLE } from "./fixtures.js";

const SITE = {
  labels: { "sandfleet.run": "unit-1" },
  addressRange: "10.208.0.0/13",
  taken: AddressSet.of(),
  seed: "a",
};
const CLOSED = { ...IDLE, network_mode: "none" };
const N1 = { profile: "T0.H1.N1", allow: ["*.example.org"], services: { default: IDLE } };
const N2 = { profile: "T0.H1.N2", services: { default: IDLE } };

function sourceOf(environment: Environment, config: unknown, more = {}) {
  return sampleSource(environment, { config, metadata: {}, variables: {}, ...more }, { cpus: 8, memoryBytes: 2 ** 34 });
}

function render({ environment }: Source, site = SITE) {
  const uplink = harnessUplink(SITE);
  return JSON.parse(composeText(sampleTemplate(environment, "s", { ...site, uplink, publicAddresses: [] })));
}

function planOf({ environment }: Source) {
  return samplePlan(environment, "s", { ...SITE, uplink: harnessUplink(SITE), publicAddresses: [] });
}

function rejections(source: Source, plan = planOf(source), ceiling = source.environment) {
  return judgePlan(plan, harnessUplink(SITE), source, ceiling).filter(rejects);
}

const ownFile = (content: object | string, name = "compose.yaml") => join(scratch({ [name]: content }), name);

describe("the rendered template", () => {
  test.each(["T0.H1.N0", "T0.H1.N1", "T0.H1.N2", "T1.H1.N1"])(
    "passes %s, with labels and limits on everything",
    (profile) => {
      const services = { default: { ...IDLE, volumes: ["data:/data"] }, db: IDLE };
      const source = sourceOf(environmentOf({ profile, services }), null);
      const template = render(source);
      expect(rejections(source)).toEqual([]);
      for (const kind of ["services", "networks", "volumes"])
        for (const part of Object.values(template[kind])) expect(part).toMatchObject({ labels: SITE.labels });
      for (const service of Object.values(template.services))
        expect(service).toMatchObject({ pids_limit: expect.any(Number) });
    },
  );

  test.each<[string, (plan: ReturnType<typeof planOf>) => void]>([
    ["docker-network-internal", ({ networks }) => Object.assign(networks.default, { internal: false })],
    ["docker-network-internal", ({ containers }) => containers.default.endpoints.push({ network: UPLINK })],
    ["docker-network-internal", ({ containers }) => containers["sandfleet-gateway"].spec.command.push("more")],
    ["docker-network-no-host", ({ networks }) => Object.assign(networks.default, { options: {} })],
    ["docker-no-ipv6", ({ containers }) => delete containers.default.spec.sysctls],
    ["docker-raw-sockets", ({ containers }) => containers.default.spec.capabilities.adds.push("CAP_NET_RAW")],
    ["docker-security-options", ({ containers }) => delete containers.default.spec.securityOpts],
    ["docker-resource-limits", ({ containers }) => delete containers.default.spec.memory],
  ])("fails %s when one thing in its plan changes", (rule, change) => {
    const source = sourceOf(environmentOf(N1), null);
    const plan = planOf(source);
    change(plan);
    expect(rejections(source, plan).map((finding) => finding.rule)).toContain(rule);
  });

  test("is within N2 as a compose file too, with no advice left to give", async () => {
    const source = sourceOf(environmentOf({ ...N2, services: { default: IDLE, db: IDLE } }), null);
    const { findings } = await reviewOf({ "compose.yaml": JSON.stringify(render(source)) }, "T0.H1.N2");
    expect(findings).toEqual([]);
  });

  test("fails a ceiling whose list is shorter", () => {
    const source = sourceOf(environmentOf(N1), null);
    const narrower = { ...source.environment, allow: ["a.example.org"] };
    expect(rejections(source, planOf(source), narrower)).toMatchObject([{ rule: "docker-gateway" }]);
  });

  test("takes a subnet that is free", () => {
    const source = sourceOf(environmentOf(N1), null);
    const subnet = (site = SITE) => render(source, site).networks.default.ipam.config[0].subnet;
    expect(subnet({ ...SITE, taken: AddressSet.of(subnet()) })).not.toBe(subnet());
  });
});

describe("a sample's services", () => {
  test("are its own if it has any, and the environment's if it has none or the user asks", () => {
    const environment = environmentOf({ ...N2, services: { default: { ...IDLE, memory: "2g" } } });
    const own = ownFile({ services: { default: { ...CLOSED, image: "own:1" } } });
    expect(render(sourceOf(environment, own)).services.default).toMatchObject({ image: "own:1", mem_limit: "2048m" });
    for (const config of [null, "sandfleet"])
      expect(render(sourceOf(environment, config)).services.default.image).toBe(IDLE.image);
  });

  test("may be a Dockerfile or a ComposeConfig, and gain no network", () => {
    const file = ownFile("FROM example:1\n", "agent.Dockerfile");
    expect(render(sourceOf(environmentOf(N1), file)).services).toEqual({
      default: expect.objectContaining({
        build: { context: join(file, ".."), dockerfile: "agent.Dockerfile" },
        network_mode: "none",
      }),
    });
    const inner = { services: { default: IDLE, db: IDLE }, networks: { default: { internal: true } } };
    expect(Object.keys(render(sourceOf(environmentOf(N1), inner)).services)).toEqual(["default", "db"]);
  });

  test.each([N1, N2])(
    "are refused with an open network at $profile, unless the environment names the file",
    (written) => {
      const open = { services: { default: IDLE } };
      expect(() => sourceOf(environmentOf(written), ownFile(open))).toThrow(
        /compose.yaml:\d+: exceeds \[docker-network-internal\]/,
      );
      const bridge = ownFile({ services: { default: { ...IDLE, network_mode: "${SAMPLE_METADATA_NET:-none}" } } });
      expect(rejections(sourceOf(environmentOf(written), bridge))).toEqual([]);
      expect(() => sourceOf(environmentOf(written), bridge, { metadata: { net: "bridge" } })).toThrow(
        "docker-network-mode",
      );

      const adopted = environmentOf(
        { ...written, services: undefined, compose: "compose.yaml" },
        { "compose.yaml": open },
      );
      expect(rejections(sourceOf(adopted, adopted.compose))).toEqual([]);
    },
  );

  test("are rejected at their own line for what opens the host", () => {
    const file = ownFile("services:\n  default:\n    image: a\n    network_mode: none\n    cap_add: [SYS_ADMIN]\n");
    expect(rejections(sourceOf(environmentOf(N2), file))).toMatchObject([{ file, line: 5, resource: "default" }]);
  });

  test("are refused for a key that cannot be honoured, a reserved label or the gateway's name", () => {
    for (const services of [
      { default: { ...CLOSED, uts: "host" } },
      { default: { ...CLOSED, labels: { "sandfleet.run": "x" } } },
      { "sandfleet-gateway": CLOSED },
    ])
      expect(() => sourceOf(environmentOf(N2), ownFile({ services }))).toThrow(/compose.yaml:\d+: /);
  });

  test("take metadata as text, and no secret of the host", () => {
    const file = ownFile({
      services: { default: { ...CLOSED, environment: { A: "${SAMPLE_METADATA_THE_SECRET:-}", B: "${MY_API_KEY:-}" } } },
    });
    const withFlag = sourceOf(environmentOf(N2), file, { metadata: { "the secret": "${HOME} $x" } });
    expect(render(withFlag).services.default.environment.A).toBe("$${HOME} $$x");
    expect(rejections(withFlag)).toEqual([]);
    const withKey = sourceOf(environmentOf(N2), file, { variables: { MY_API_KEY: "hunter2" } });
    expect(rejections(withKey)).toMatchObject([{ rule: "docker-no-secrets" }]);
  });

  test("share a template across metadata, but not across images", () => {
    const file = ownFile({ services: { default: { ...CLOSED, environment: { A: "${SAMPLE_METADATA_A}" } } } });
    const key = (a: string, image: string) =>
      templateKey(sourceOf(environmentOf(N2), file, { metadata: { a } }), { default: image });
    expect(key("1", "x")).toBe(key("2", "x"));
    expect(key("1", "x")).not.toBe(key("1", "y"));
  });

  test("use the image that a sibling builds, or a prebuilt one", () => {
    const file = ownFile({ services: { default: { ...CLOSED, build: "." }, twin: CLOSED } });
    const { services } = render(sourceOf(environmentOf(N2), file));
    expect(services.twin.image).toBe(services.default.image);
    expect(services.twin.build).toBeDefined();
    expect(render(sourceOf(environmentOf(N2), file, { isPrebuilt: true })).services.default).not.toHaveProperty(
      "build",
    );
  });
});

test("several hosts are refused", () => {
  expect(() => openHarness({ context: {}, daemons: [{}, {}] } as never)).toThrow("one Docker daemon");
});

test.each([
  [{}, []],
  [{ addressRange: "10.0.0.0/25" }, ["problem addresses"]],
  [{ taken: AddressSet.of("10.0.0.9") }, ["problem addresses"]],
  [{ gateways: 31 }, ["problem addresses"]],
  [{ memoryBytes: 256 * MIB }, ["problem memory"]],
  [{ memoryBytes: 1024 * MIB }, ["advice memory"]],
  [{ diskBytes: 1024 * MIB }, ["problem disk"]],
  [{ diskBytes: undefined }, ["advice disk"]],
])("capacity for 32 samples (%#)", (change, expected) => {
  const supply = {
    addressRange: "10.0.0.0/24",
    taken: AddressSet.of(),
    memoryBytes: 2 ** 34,
    diskBytes: 2 ** 34,
    ...change,
  };
  const checks = [...checkCapacity({ samples: 32, subnets: [29], memoryBytes: 512 * MIB }, supply)];
  expect(checks.map(({ status, name }) => `${status} ${name}`)).toEqual(expected);
});
