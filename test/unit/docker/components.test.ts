import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { blockPrefixFor, chooseBlock, prefixFor, SubnetAllocator } from "../../../components/docker/address-plan.js";
import { gatewayConfig } from "../../../components/gateway/config.js";
import { AddressSet } from "../../../core/addresses.js";
import { ceilingOf } from "../../../core/ceiling.js";
import { loadEnvironment } from "../../../core/environment/load.js";
import { rejects } from "../../../core/findings.js";
import { parseProfile } from "../../../core/profile.js";
import { judge } from "../../../policy-packs/judge.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import { planEnvironment } from "../../../stacks/plan.js";
import { ROOT } from "../../support/cli.js";

const example = (level: string) =>
  loadEnvironment(join(ROOT, `stacks/examples/docker-${level}.yaml`), disk).environment;
const containers = (states) => states.filter(({ type }) => type.endsWith(":Container"));

describe.each([
  ["n0", "T0.H1.N1", "docker-network-internal"],
  ["n1", "T0.H1.N2", "docker-gateway"],
  ["n2", "T1.H1.N2", "docker-t1-hardening"],
  ["n2", "T0.H2.N2", "docker-host-level"],
])("the %s example", (level, stricter, rule) => {
  test(`passes at its own profile, and fails at ${stricter}`, async () => {
    const environment = { ...example(level), count: 3 };
    const graph = graphOfStates(await planEnvironment(environment));
    expect(judge(graph, ceilingOf(environment))).toEqual([]);
    const findings = judge(graph, ceilingOf({ ...environment, profile: parseProfile(stricter) })).filter(rejects);
    expect(findings.map((finding) => finding.rule)).toContain(rule);
  });
});

test("sandboxes are dealt out over the hosts, each of which has its image once", async () => {
  const hosts = [
    { name: "a", url: "ssh://a.test" },
    { name: "b", url: "ssh://b.test" },
  ];
  const states = await planEnvironment({ ...example("n2"), count: 3, settings: { docker: { hosts } } });
  const placed = containers(states).map(({ urn, provider }) => `${urn.split("::")[3]} ${provider.split("::")[3]}`);
  expect(placed.filter((line) => line.includes("/web")).sort()).toEqual([
    "docker-n2-0/web docker-n2-a-host",
    "docker-n2-1/web docker-n2-b-host",
    "docker-n2-2/web docker-n2-a-host",
  ]);
  expect(states.filter(({ type }) => type.endsWith(":RemoteImage"))).toHaveLength(2);
});

test("a service that is only on an internal network is kept away from the gateway", async () => {
  const services = {
    default: { image: "x", networks: ["default", "back"] },
    db: { image: "x", networks: ["back"] },
    off: { image: "x", networks: [] },
  };
  const states = containers(
    await planEnvironment({ ...example("n1"), services, networks: { back: { internal: true } } }),
  );
  const inputs = (name: string) => states.find(({ urn }) => urn.endsWith(`/${name}`)).inputs;
  expect(inputs("default").dns).toEqual([inputs("sandfleet-gateway").networksAdvanced[1].ipv4Address]);
  expect(inputs("db")).toMatchObject({
    dns: ["127.0.0.1"],
    networksAdvanced: [{ name: expect.stringContaining("back") }],
  });
  expect(inputs("off").networkMode).toBe("none");
});

test("for a harness the stack holds only the uplink, which N2 rejects, as does N1 once it is unsealed", async () => {
  const environment = { ...example("n1"), count: 0 };
  const states = await planEnvironment(environment);
  const rules = (profile: string) =>
    judge(graphOfStates(states), ceilingOf({ profile: parseProfile(profile) })).map(({ rule }) => rule);
  const [uplink, ...others] = states.filter(({ type }) => type.startsWith("docker:"));
  expect([uplink.inputs.name, others]).toEqual(["docker-n1-plan-harness-uplink", []]);
  expect([rules("T0.H1.N1"), rules("T0.H1.N2")]).toEqual([[], ["docker-gateway"]]);
  uplink.inputs.options = {};
  expect(rules("T0.H1.N1")).toContain("docker-network-internal");
});

test("a secret variable is masked in the plan", async () => {
  const services = {
    default: { image: "x", environment: { KEY: "hidden-value", PLAIN: "shown" }, secretVariables: ["KEY"] },
  };
  expect(containers(await planEnvironment({ ...example("n2"), services }))[0].inputs.envs).toEqual([
    "[secret]",
    "PLAIN=shown",
  ]);
});

test("a run's block holds all of its subnets, whenever the uplink is allocated, and avoids what is taken", () => {
  const sizes = fc.record({
    services: fc.integer({ min: 1, max: 20 }),
    count: fc.integer({ min: 1, max: 120 }),
    seed: fc.string(),
  });
  fc.assert(
    fc.property(sizes, ({ services, count, seed }) => {
      const taken = AddressSet.of("10.208.0.0/14", "10.213.7.9");
      const all = Object.fromEntries(Array.from({ length: services }, (_, index) => [`s${index}`, {}]));
      const block = chooseBlock("10.208.0.0/13", blockPrefixFor(all, count), seed, taken);
      const allocator = new SubnetAllocator(block);
      const prefixes = Array.from({ length: count }, () => prefixFor(services)).toSpliced(1, 0, prefixFor(count));
      let free = AddressSet.of(block);
      expect(free.overlaps(taken)).toBe(false);
      for (const subnet of prefixes.map((prefix) => allocator.allocate(prefix))) {
        expect(free.has(subnet)).toBe(true);
        free = free.minus(AddressSet.of(subnet));
      }
    }),
    { seed: 1, numRuns: 40 },
  );
  expect(() => chooseBlock("10.0.0.0/24", 25, "", AddressSet.of("10.0.0.1", "10.0.0.200"))).toThrow("has no free /25");
});

test.each([
  { allow: ["a.test\nserver=203.0.113.9"] },
  { allow: ["a.test b.test"] },
  { address: "10.0.0.2\nbind :7" },
  { closed: ["10.0.0.1 }"] },
  { mirrors: [{ name: "m.test", range: "10.0.0.0/8 0.0.0.0/0", port: 80 }] },
  { mirrors: [{ name: "m.test", range: "10.0.0.0/8", port: "80,:7" }] },
])("the gateway's configuration takes no text of the user's as syntax: %j", (options) => {
  expect(() => gatewayConfig({ address: "10.0.0.2", allow: [], ...options })).toThrow(/fix: /);
});
