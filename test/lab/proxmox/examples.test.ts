import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../../lab/proxmox/client.js";
import type { Vm } from "../../../lab/proxmox/cluster.js";
import { Guest } from "../../../runtime/drivers/proxmox/agent.js";
import { isGateway, type LiveVm, labelledVms } from "../../../runtime/drivers/proxmox/inventory.js";
import { settle } from "../../../runtime/drivers/proxmox/start.js";
import { ROOT, scratch } from "../../support/cli.js";
import { GATEWAY_ALLOW, GATEWAY_MIRRORS, gatewayCases } from "../../support/gateway-cases.js";
import { exampleFile, newCluster, type TestCluster } from "./cluster.js";

let cluster: TestCluster;
const runs: Record<string, string> = {};
const LEVELS = ["n0", "n1", "n2"];

beforeAll(async () => {
  cluster = await newCluster();
  await cluster.platformUp(exampleFile("n1"));
  const files = [
    exampleFile("n0"),
    exampleFile("n1", { allow: GATEWAY_ALLOW, mirrors: GATEWAY_MIRRORS }),
    exampleFile("n2"),
  ];
  const ids = await Promise.all(files.map((file) => cluster.succeed("up", file)));
  for (const [index, level] of LEVELS.entries()) runs[level] = `${ids[index]}`;
});

async function vmOf(level: string, name = "default") {
  const { vms } = await cluster.state();
  const isIt = ({ config }: Vm) => config.name === name && `${config.description}`.includes(`${runs[level]}`);
  return `${Object.keys(vms).find((key) => isIt(vms[key] as Vm))}`;
}

test("requests and privileges are checked against Proxmox's own schema", async ({ skip }) => {
  skip(!(await cluster.state()).validates, "there is no copy of the schema; docs/proxmox.md says where to get one");
  const token = new Client(cluster.env.PROXMOX_VE_ENDPOINT, cluster.env.PROXMOX_VE_API_TOKEN);
  await expect(token.call("GET", "/cluster/resources", { kind: "vm" })).rejects.toThrow("400");
  await expect(token.call("PUT", "/cluster/firewall/options", { enable: 0 })).rejects.toThrow("403");
});

test("the token sees the node's bridge, and may use neither that nor the node's CD drive", async () => {
  const token = new Client(cluster.env.PROXMOX_VE_ENDPOINT, cluster.env.PROXMOX_VE_API_TOKEN);
  const config = `/nodes/pve/qemu/${await vmOf("n2")}/config`;
  expect(await token.call("GET", "/nodes/pve/network")).toContainEqual(expect.objectContaining({ iface: "vmbr0" }));
  await expect(token.call("PUT", config, { net1: "virtio,bridge=vmbr0" })).rejects.toThrow("SDN.Use");
  await expect(token.call("PUT", config, { ide3: "cdrom,media=cdrom" })).rejects.toThrow("Sys.Console");
});

test("every VM starts behind its firewall", async () => {
  const starts = (await cluster.state()).log.filter((line) => line.startsWith("started"));
  expect(starts.map((line) => line.split(" ")[2])).toEqual(Array(7).fill("behind"));
});

test("the platform is not destroyed under live runs", async () => {
  const { exitCode, stderr } = await cluster.run(["platform", "destroy", exampleFile("n1")]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining(`${runs.n2}`)]);
});

test.concurrent.each(LEVELS)("%s: the VMs talk by name, and files go in and out whole", async (level) => {
  const id = `${runs[level]}`;
  const data = randomBytes(200_000);
  const folder = scratch({ "é 'x'.bin": data });
  await cluster.succeed("cp", join(folder, "é 'x'.bin"), `${id}:/srv`);
  await cluster.shell(id, "cd /srv; python3 -m http.server 8000 >/dev/null 2>&1 &");
  const fetch =
    "curl -sf --retry 30 --retry-delay 1 --retry-connrefused \"http://default:8000/%C3%A9%20'x'.bin\" | wc -c";
  expect((await cluster.shell(id, fetch, "--service", "target")).stdout).toBe("200000");
  await cluster.succeed("cp", `${id}:/srv/é 'x'.bin`, join(folder, "back"));
  expect(readFileSync(join(folder, "back")).equals(data)).toBe(true);
});

test("exec passes input, both outputs and the status, beyond the agent's limits", async () => {
  const script = "wc -c >&2; head -c 5000000 /dev/zero; exit 7";
  const result = await cluster.run(["exec", `${runs.n2}`, "--", "sh", "-c", script], { input: "x".repeat(100_000) });
  expect([result.exitCode, result.stderr, result.stdout.length]).toEqual([7, "100000", 5_000_000]);
});

test("a command runs once, and keeps its input and output, though the agent's answers come late or not at all", async () => {
  const agent = `/qemu/${await vmOf("n2")}/agent`;
  const timeout = { status: 500, message: "qmp command 'guest-exec' failed - got timeout", isCarriedOut: true };
  await cluster.fail(
    { match: `POST .*${agent}/exec$`, ...timeout, times: 2 },
    { match: `POST .*${agent}/exec$`, status: 500, message: "QEMU guest agent is not running", times: 2 },
    { match: `GET .*${agent}/exec-status`, ...timeout, times: 4 },
  );
  const script = "echo ran >>/tmp/runs; wc -c; sleep 1; cat /tmp/runs";
  const result = await cluster.run(["exec", `${runs.n2}`, "--", "sh", "-c", script], { input: "x".repeat(100_000) });
  expect([result.exitCode, result.stdout, result.stderr]).toEqual([0, "100000\nran", ""]);
});

test("at N0 only the firewall holds a VM: without it, tagged frames leave and the probes get through", async () => {
  const vmid = await vmOf("n0");
  await cluster.api.call("PUT", "/lab/layer2", { vmid });
  const input = readFileSync(join(ROOT, "scripts/proxmox-tagged-frames.pl"));
  const tagged = await cluster.run(["exec", `${runs.n0}`, "--", "perl", "-", "target"], { input });
  expect([tagged.exitCode, tagged.stdout]).toEqual([1, expect.stringContaining("tags: 0 1")]);

  await cluster.api.call("PUT", `/nodes/pve/qemu/${vmid}/firewall/options`, { enable: 0 });
  await cluster.api.call("POST", "/lab/load-firewall");
  const { exitCode, stdout, stderr } = await cluster.run(["verify", `${runs.n0}`]);
  expect(exitCode).toBe(1);
  for (const detail of ["reached 10.99.0.10:80", "reached 169.254.77.77:80", "tagged VLAN 0"])
    expect(stdout + stderr).toContain(detail);
});

describe("the gateway VM's user data", () => {
  gatewayCases({
    closesHost: true,
    hasHelpers: true,
    async shell(script) {
      const guest = (await cluster.state()).vms[await vmOf("n1")];
      return execa("docker", ["exec", `${guest?.container}`, "sh", "-c", script], { reject: false });
    },
  });

  test("logs what it refused", async () => {
    expect(await cluster.succeed("denied", `${runs.n1}`)).toMatch(/other\.test +not on the list/);
  });
});

test("peers' names go into cloud-init's template of /etc/hosts too, and a gateway with no resolver is not ready", async () => {
  const api = cluster.driverApi();
  const vms = await labelledVms(api, runs.n1);
  const guest = vms.find((vm) => !isGateway(vm)) as LiveVm;
  const gateway = vms.find(isGateway) as LiveVm;
  const template = "/etc/cloud/templates/hosts.debian.tmpl";
  await new Guest(api, guest.path).step(`install -D /dev/null ${template}`);
  await settle(api, guest);
  expect(await new Guest(api, guest.path).step(`cat ${template}`)).toMatch(/^\S+ default\n\S+ target\n$/);

  await new Guest(api, gateway.path).step("sed 's/^/#/' /etc/resolv.conf >/tmp/off; cat /tmp/off >/etc/resolv.conf");
  await expect(settle(api, gateway)).rejects.toThrow("names no resolver");
});

test("verify reads the live switches, NICs and devices", async () => {
  const id = await vmOf("n2");
  await cluster.api.call("PUT", `/nodes/pve/qemu/${id}/config`, { cipassword: "a password" });
  expect((await cluster.run(["verify", `${runs.n2}`])).stdout).toContain("unproven [proxmox-no-secrets]");

  await cluster.api.call("PUT", `/nodes/pve/qemu/${id}/config`, {
    net1: "virtio,bridge=vmbr0",
    args: "-nic user",
    scsi1: "local-lvm:vm-100-disk-0",
  });
  await cluster.api.call("PUT", `/nodes/pve/qemu/${id}/firewall/options`, { policy_out: "ACCEPT" });
  await cluster.api.call("PUT", "/cluster/firewall/options", { enable: 0 });
  const { exitCode, stdout, stderr } = await cluster.run(["verify", `${runs.n2}`]);
  expect(exitCode).toBe(1);
  for (const rule of [
    "nic-bridge",
    "nic-firewall",
    "vm-firewall",
    "datacenter-firewall",
    "no-raw-arguments",
    "no-passthrough",
  ]) {
    expect(stdout + stderr).toContain(`proxmox-${rule}`);
  }
});

test("snapshots outlive the runs, nothing else does, and no token is written down", async () => {
  await cluster.succeed("snapshot", `${runs.n0}`);
  const secret = `${cluster.env.PROXMOX_VE_API_TOKEN?.split("=")[1]}`;
  expect((await execa("grep", ["-rl", secret, cluster.home], { reject: false })).exitCode).toBe(1);
  await cluster.succeed("stop", `${runs.n1}`, "--keep");
  const stopped = (await cluster.state()).vms[await vmOf("n1")];
  expect([stopped?.started, stopped?.config.net0]).toEqual([undefined, expect.stringMatching(/,link_down=1$/)]);
  await Promise.all(LEVELS.map((level) => cluster.succeed("destroy", `${runs[level]}`)));
  expect(await cluster.leftovers()).toEqual([]);
  const { volumes } = await cluster.state();
  expect(volumes).toHaveLength(8);
  expect(volumes.filter(({ data }) => `${data}`.includes("/srv/é 'x'.bin"))).toHaveLength(4);
});
