import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { ProxmoxSandbox, ProxmoxVm } from "../../../components/proxmox/index.js";
import { guestUserData } from "../../../components/proxmox/user-data.js";
import { subnetAt } from "../../../core/addresses.js";
import { guestLaunchScript } from "../../../core/backends/proxmox/guest.js";
import { vmIdOf, vnetIdOf, zoneIdOf } from "../../../core/backends/proxmox/ids.js";
import { settings } from "../../../core/backends/proxmox/index.js";
import { hostsLines, layOut, pickSubnets } from "../../../core/backends/proxmox/layout.js";
import { environmentFaults } from "../../../core/environment/consistency.js";
import type { Environment } from "../../../core/environment/environment.js";
import { recordProgram } from "../../../stacks/offline-engine.js";
import { example, plan, rejections } from "./plans.js";

const service = (keys: object) => ({ services: { default: { image: "debian", ...keys } } });

test.each<[string, Partial<Environment>]>([
  ["services.default.pids", service({ pids: 10 })],
  ["services.default.privileged", service({ privileged: true })],
  ["services.default.image", service({ image: "constructor" })],
  ["services.default.memory", service({ memory: "64m" })],
  ["services.default.user", service({ user: "a; b" })],
  ["services.default.extraHosts", service({ extraHosts: { a: "host-gateway" } })],
  ["services.a_b", { services: { a_b: { image: "debian" } } }],
  ["networks", service({ networks: ["a", "b"] })],
  ["proxmox.nameservers", { settings: {} }],
  ["proxmox.gatewayImage", { settings: {} }],
  ["proxmox.management", { settings: { proxmox: { management: ["10.0.0.0/8"] } } }],
  ["proxmox.addressRange", { settings: { proxmox: { addressRange: "10.0.0.0/26" } } }],
  ["snapshot.paths", { snapshot: { paths: ["/a"], maxBytes: 1 } }],
])("%s is refused", (path, changes) => {
  expect([...environmentFaults({ ...example("N1"), ...changes })].map((fault) => fault.path.join("."))).toContain(path);
});

test.each([
  { endpoint: "http://a.test" },
  { endpoint: "https://a:b@a.test" },
  { apiToken: "a" },
  { addressRange: "8.0.0.0/8" },
])("the settings %j are refused", (given) => expect(settings.safeParse(given).success).toBe(false));

test("ids are valid, differ with the subnet, and are not Inspect's", () => {
  const index = fc.integer({ min: 0, max: 2 ** 18 - 1 });
  fc.assert(
    fc.property(index, index, fc.string(), (one, other, run) => {
      const [a = "", b = ""] = [one, other].map((n) => subnetAt("10.0.0.0/8", 26, n));
      for (const id of [vnetIdOf(a), zoneIdOf(run)]) expect(id).toMatch(/^[a-z][a-z0-9]{7}$/);
      expect(vnetIdOf(a) === vnetIdOf(b)).toBe(one === other);
    }),
  );
  expect(["10.240.0.10", "172.31.255.254", "192.168.0.10"].map(vmIdOf)).toEqual([
    115_728_650, 202_097_150, 311_010_058,
  ]);
});

test("taken subnets are passed over, and a full range is an error", () => {
  const request = { range: "10.0.0.0/25", seed: "a", takenVnets: new Set([vnetIdOf("10.0.0.0/26")]) };
  expect(pickSubnets({ ...request, count: 1 })).toEqual(["10.0.0.64/26"]);
  expect(() => pickSubnets({ ...request, count: 2 })).toThrow("1 free");
});

const RANGE = {
  services: {
    attacker: { image: "9000" },
    jump: { image: "9000", networks: ["default", "inner"] },
    database: { image: "9000", networks: ["inner"], aliases: ["db"], command: ["serve"] },
    alone: { image: "9000", networks: [] },
  },
  networks: { inner: { internal: true } },
};

test.each(["N0", "N1", "N2"] as const)("two cyber ranges on several vnets pass at %s", async (level) => {
  expect(rejections(await plan(level, { ...RANGE, count: 2 }, false), level)).toEqual([]);
});

test("a VM knows only the names of those that share a vnet with it", () => {
  const layout = layOut({ level: "N2", ...RANGE }, ["10.0.0.0/26", "10.0.1.0/26", "10.0.2.0/26"]);
  expect(hostsLines(RANGE.services, layout, "database")).toEqual(["10.0.1.11 jump", "10.0.1.12 database db"]);
});

test("a sandbox stands alone, and a VM refuses an address outside its subnet", async () => {
  const args = { node: "pve", profile: "T0.H3.N2", services: { a: { image: "9000" } }, subnets: ["10.1.0.0/26"] };
  const states = await recordProgram(() => new ProxmoxSandbox("one", args));
  expect(rejections(states, "N2")).toEqual([]);
  expect(states.find(({ type }) => type.endsWith(":VmLegacy"))?.dependencies?.join()).toContain("/apply-");
  const vm = { node: "pve", template: 9000, hostname: "a", nics: [{ subnet: "10.1.0.0/26", address: "10.2.0.1" }] };
  await expect(recordProgram(() => new ProxmoxVm("a", vm))).rejects.toThrow("no usable NICs");
});

test("the firewall is not turned on until operators are listed", async () => {
  await expect(plan("N2", { settings: { proxmox: { templates: { debian: 9000 } } } })).rejects.toThrow("lock out");
  const datacenter = (await plan("N2")).find(({ type }) => type.endsWith(":FirewallLegacy"));
  expect(datacenter?.dependencies?.join()).toContain("firewall/management");
});

test("credentials stay out of plans, and one in a VM's variables is rejected", async () => {
  for (const name of ["PROXMOX_VE_API_TOKEN", "SANDFLEET_PROXMOX_INSPECT_PASSWORD"])
    vi.stubEnv(name, "a@pve!b=hidden-value");
  const proxmox = { ...example("N2").settings.proxmox, inspect: true };
  const states = await plan("N2", {
    settings: { proxmox },
    ...service({ environment: { KEY: `ghp_${"a".repeat(36)}` } }),
  });
  expect(JSON.stringify(states)).not.toContain("hidden-value");
  expect(rejections(states, "N2").map(({ rule }) => rule)).toEqual(["proxmox-no-secrets"]);
});

test("a service's words stay text in YAML and in the shell", () => {
  const word = "a'\"$(echo b)\n\u2028: - é";
  const data = guestUserData({ command: ["printf", "%s", word] }, { hostname: "a", hosts: [] });
  const script = parse(`${data}`).write_files[2].content;
  expect(script).toBe(guestLaunchScript(["printf", "%s", word], {}));
  expect(execFileSync("sh", ["-c", script], { encoding: "utf8" })).toBe(word);
});
