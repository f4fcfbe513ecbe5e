import { expect, test } from "vitest";
import { Guest } from "../../../runtime/drivers/proxmox/agent.js";
import { Collector } from "../../../runtime/system/collector.js";
import { CLOUD_INIT_TEMPLATE, exampleFile, newCluster } from "./cluster.js";

test("the N1 gateway boots under systemd and the real cloud-init", { timeout: 1_800_000 }, async ({ skip }) => {
  skip(
    !process.env.SANDFLEET_LAB?.includes("proxmox-cloud-init"),
    "it takes minutes of emulation; ask for it with lab/run --with proxmox-cloud-init",
  );
  const cluster = await newCluster();
  const file = exampleFile(
    "n1",
    { allow: ["packages.test"], services: { default: { image: "debian" } } },
    { templates: { debian: 9000, "debian-gateway": CLOUD_INIT_TEMPLATE } },
  );
  await cluster.platformUp(file);
  const id = await cluster.succeed("up", file);

  const { stdout } = await cluster.shell(id, "curl -s https://packages.test; curl -s https://other.test; echo $?");
  expect(stdout).toMatch(/^sandfleet-lab host=packages.test .*\n6$/);
  expect(await cluster.succeed("denied", id)).toContain("other.test");

  // No command of the product enters the gateway, but it is the one guest here that has systemd.
  const { vms } = await cluster.state();
  const gateway = Object.keys(vms).find((key) => vms[key]?.hasCloudInit && vms[key].started);
  const output = new Collector(1000);
  // Really filling the memory takes minutes under emulation, so this asks the guest's kernel to pick a victim now.
  const script = `grep -o '"errors": ..' /run/cloud-init/result.json
    sh -c 'echo 1000 >/proc/self/oom_score_adj; echo f >/proc/sysrq-trigger; exec sleep 60'
    echo out of memory: $?
    sleep 5
    systemctl is-active qemu-guest-agent`;
  const guest = new Guest(cluster.driverApi(), `/nodes/pve/qemu/${gateway}`);
  expect(await guest.run(script, { stdout: output, stderr: new Collector(1000) })).toBe(0);
  expect(output.text).toBe('"errors": []\nout of memory: 137\nactive\n');

  await cluster.succeed("destroy", id);
  expect(await cluster.leftovers()).toEqual([]);
});
