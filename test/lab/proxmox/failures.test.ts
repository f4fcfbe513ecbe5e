import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { beforeAll, expect, test, vi } from "vitest";
import { zoneIdOf } from "../../../core/backends/proxmox/ids.js";
import { labFile } from "../../support/lab.js";
import { exampleFile, newCluster, type TestCluster } from "./cluster.js";

const ONE_VM = { services: { default: { image: "debian" } } };
let cluster: TestCluster;

beforeAll(async () => {
  cluster = await newCluster();
});

test("without the platform, up is rejected before anything is created", async () => {
  const { exitCode, stderr } = await cluster.run(["up", exampleFile("n2")]);
  expect([exitCode, stderr]).toEqual([1, expect.stringMatching(/datacenter's firewall is off[\s\S]*platform up/)]);
  expect((await cluster.state()).log).toEqual([]);
});

test("the certificate must be trusted, by an authority or by its fingerprint", async () => {
  const { fingerprint256: fingerprint } = new X509Certificate(readFileSync(labFile("proxmox/cert.pem")));
  const doctor = async (settings: object) =>
    (await cluster.run(["doctor", exampleFile("n2", {}, settings)], { env: { ...cluster.env, SSL_CERT_FILE: "" } }))
      .stdout;
  expect(await doctor({})).toContain("cannot trust");
  expect(await doctor({ fingerprint: Array(32).fill("00").join(":") })).toContain("another fingerprint");
  expect(await doctor({ fingerprint })).toContain("Proxmox VE 9");
  expect(await doctor({ caFile: labFile("ca.pem") })).toContain("Proxmox VE 9");
});

test("the platform refuses a management set that would lock the operators out, and never deletes one", async () => {
  const other = await newCluster();
  const set = "/cluster/firewall/ipset/management";
  await other.api.call("POST", "/cluster/firewall/ipset", { name: "management" });
  await other.api.call("POST", set, { cidr: "192.0.2.0/24" });
  const refused = await other.run(["platform", "up", exampleFile("n2")]);
  expect([refused.exitCode, refused.stderr]).toEqual([3, expect.stringContaining(`${set} --cidr 198.51.100.0/24`)]);
  expect(await other.api.call("GET", "/cluster/firewall/options")).toEqual({});

  await other.api.call("POST", set, { cidr: "198.51.100.0/24" });
  await other.succeed("platform", "up", exampleFile("n2"));
  await other.succeed("platform", "destroy", exampleFile("n2"));
  expect(await other.api.call("GET", set)).toHaveLength(2);
});

test("doctor reads the templates and the node's pending changes", async () => {
  const other = await newCluster();
  await other.api.call("PUT", "/nodes/pve/qemu/9000/config", { net0: "virtio,bridge=vmbr0", sshkeys: "a" });
  await other.api.call("PUT", "/lab/layer2", { vmid: 9000 });
  await other.api.call("PUT", "/lab/pending-interfaces", { pending: 1 });
  const { stdout } = await other.run(["doctor", exampleFile("n2")]);
  for (const text of ["--delete net0", "--delete sshkeys", "/etc/pve/firewall/9000.fw", "pending changes"])
    expect(stdout).toContain(text);
});

test("without exceptions the simulator's VM is refused; a failed or empty vzdump leaves it stopped and kept", async () => {
  await cluster.platformUp(exampleFile("n2"));
  await cluster.fail(
    { match: "POST .*/vzdump", taskError: "No space left on device" },
    { match: "GET .*/tasks/", delayMs: 300 },
  );
  const { exitCode, stderr } = await cluster.run(["up", exampleFile("n2", { ...ONE_VM, exceptions: [] })]);
  expect(exitCode).not.toBe(0);
  expect(stderr).toContain("this is a container, not a virtual machine");
  expect(stderr).toMatch(/No space left on device[\s\S]*stopped and kept[\s\S]*sandfleet destroy \S+ --discard/);
  const id = `${/sandfleet destroy ([\w-]+)/.exec(stderr)?.[1]}`;
  const kept = async () =>
    Object.values((await cluster.state()).vms)
      .filter(({ container }) => container)
      .map(({ started }) => started);
  expect(await kept()).toEqual([undefined]);

  const underRun = await cluster.run(["platform", "destroy", exampleFile("n2"), "--assume-no-runs"]);
  expect([underRun.exitCode, underRun.stderr]).toEqual([2, expect.stringContaining(id)]);

  await cluster.fail({ match: "POST .*/vzdump", isLost: true });
  expect((await cluster.run(["destroy", id])).stderr).toContain("has no archive");
  expect(await kept()).toEqual([undefined]);

  await cluster.fail({ match: "GET /cluster/resources", status: 596, times: 2 });
  await cluster.succeed("destroy", id);
  expect(await cluster.leftovers()).toEqual([]);
  expect((await cluster.state()).volumes).toHaveLength(1);

  const blind = await cluster.run(["platform", "destroy", exampleFile("n2")], {
    env: { ...cluster.env, PROXMOX_VE_API_TOKEN: "" },
  });
  expect([blind.exitCode, blind.stderr]).toEqual([3, expect.stringContaining("--assume-no-runs")]);
});

test("after SIGKILL while creating and while running, reap leaves only snapshots and a stranger's things", async () => {
  await cluster.api.call("POST", "/cluster/sdn/zones", { type: "simple", zone: "other" });
  await cluster.api.task("PUT", "/cluster/sdn");
  await cluster.api.task("POST", "/nodes/pve/qemu/9000/clone", {
    newid: 100_000_001,
    name: "other",
    pool: "sandfleet",
  });
  const strangers = await cluster.leftovers();
  const archives = (await cluster.state()).volumes.length;

  // The first release wrote an ISO time into a vnet's alias.
  const zone = zoneIdOf("first-0a1b2c3d");
  const alias = "sandfleet first-0a1b2c3d T0.H3.N2 2020-01-01T00:00:00.000Z first-0_default";
  await cluster.api.call("POST", "/cluster/sdn/zones", { type: "simple", zone });
  await cluster.api.call("POST", "/cluster/sdn/vnets", { vnet: "sf000001", zone, alias });

  const killWhen = async (name: string, isReached: (output: string) => Promise<boolean> | boolean) => {
    const child = cluster.run(
      ["run", exampleFile("n2", { ...ONE_VM, name }), "--", "sh", "-c", "echo working; sleep 600"],
      { detached: true },
    );
    let output = "";
    child.stdout?.on("data", (chunk) => {
      output += chunk;
    });
    await vi.waitUntil(() => isReached(output), { timeout: 240_000, interval: 100 });
    process.kill(-Number(child.pid), "SIGKILL");
    await child;
  };
  await Promise.all([
    killWhen("early", async () => JSON.stringify((await cluster.state()).vms).includes("early-")),
    killWhen("late", (output) => output.includes("working")),
  ]);
  await cluster.succeed("reap");
  expect(await cluster.leftovers()).toEqual(strangers);
  expect((await cluster.state()).volumes).toHaveLength(archives + 2);
});
