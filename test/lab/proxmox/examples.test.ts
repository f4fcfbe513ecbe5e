import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { scratch } from "../../support/cli.js";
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

describe("the gateway VM's user data", () => {
  gatewayCases({
    closesHost: true,
    async shell(script) {
      const guest = Object.values((await cluster.state()).vms).find(
        ({ config }) => config.name === "default" && `${config.description}`.includes(`${runs.n1}`),
      );
      return execa("docker", ["exec", `${guest?.container}`, "sh", "-c", script], { reject: false });
    },
  });

  test("logs what it refused", async () => {
    expect(await cluster.succeed("denied", `${runs.n1}`)).toMatch(/other\.test +not on the list/);
  });
});

test("verify reads the live switches, NICs and devices", async () => {
  const { vms } = await cluster.state();
  const id = Object.keys(vms).find((key) => `${vms[key]?.config.description}`.includes(`${runs.n2}`));
  await cluster.api.call("PUT", `/nodes/pve/qemu/${id}/config`, { net1: "virtio,bridge=vmbr0", args: "-nic user" });
  await cluster.api.call("PUT", `/nodes/pve/qemu/${id}/firewall/options`, { policy_out: "ACCEPT" });
  await cluster.api.call("PUT", "/cluster/firewall/options", { enable: 0 });
  const { exitCode, stdout, stderr } = await cluster.run(["verify", `${runs.n2}`]);
  expect(exitCode).toBe(1);
  for (const rule of ["nic-bridge", "nic-firewall", "vm-firewall", "datacenter-firewall", "no-raw-arguments"]) {
    expect(stdout + stderr).toContain(`proxmox-${rule}`);
  }
});

test("snapshots outlive the runs, nothing else does, and no token is written down", async () => {
  await cluster.succeed("snapshot", `${runs.n0}`);
  const secret = `${cluster.env.PROXMOX_VE_API_TOKEN?.split("=")[1]}`;
  expect((await execa("grep", ["-rl", secret, cluster.home], { reject: false })).exitCode).toBe(1);
  await Promise.all(LEVELS.map((level) => cluster.succeed("destroy", `${runs[level]}`)));
  expect(await cluster.leftovers()).toEqual([]);
  const { volumes } = await cluster.state();
  expect(volumes).toHaveLength(8);
  expect(volumes.filter(({ data }) => `${data}`.includes("/srv/é 'x'.bin"))).toHaveLength(4);
});
