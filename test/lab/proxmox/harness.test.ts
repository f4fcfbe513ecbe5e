import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { loadEnvironment } from "../../../core/environment/load.js";
import { disk } from "../../../policy-packs/sources/disk.js";
import { openDriver } from "../../../runtime/drivers/proxmox/index.js";
import { exampleFile, INSPECT_PASSWORD, newCluster } from "./cluster.js";

interface Config {
  vms_config: { name: string; vm_source_config: { existing_vm_template_tag: string } }[];
}

test("a sample cloned as Inspect's plugin does it inherits the firewall, and is adopted and removed", async () => {
  const cluster = await newCluster();
  const services = {
    target: { image: "debian", command: ["python3", "-m", "http.server", "8000"] },
    default: { image: "debian" },
  };
  const file = exampleFile("n1", { count: 0, allow: ["packages.test"], services }, { inspect: true });
  await cluster.platformUp(file);
  const id = await cluster.succeed("up", file);

  for (const [name, value] of Object.entries(cluster.env)) vi.stubEnv(name, value);
  const { environment } = loadEnvironment(file, disk);
  const context = { environment, ownership: { run: id, owner: "lab" }, workFolder: join(cluster.home, "work", id) };
  const harness = await openDriver({ ...context, outputs: async () => ({}) }).harness();
  expect(await harness.variables()).toMatchObject({
    PROXMOX_USER: "sandfleet-inspect",
    PROXMOX_PASSWORD: INSPECT_PASSWORD,
    PROXMOX_VERIFY_TLS: "1",
  });
  await cluster.api.call("POST", "/access/ticket", { username: "sandfleet-inspect@pve", password: INSPECT_PASSWORD });

  const request = { name: "sample-1", config: null, metadata: {} };
  const config = (await harness.admit(request)).config as Config;
  expect(config).toMatchObject({ sdn_config: null, vms_config: [{ name: "default" }, { name: "target" }] });
  await expect(harness.admit({ ...request, config })).resolves.toMatchObject({ config });
  await expect(harness.admit({ ...request, config: { ...config, sdn_config: "auto" } })).rejects.toThrow("sdn_config");
  const withNics = config.vms_config.map((vm) => ({ ...vm, nics: [{ vnet_alias: "other" }] }));
  await expect(harness.admit({ ...request, config: { ...config, vms_config: withNics } })).rejects.toThrow("nics");

  const identities: Record<string, string> = {};
  for (const { name, vm_source_config: source } of config.vms_config) {
    const { vms } = await cluster.state();
    const template = Object.keys(vms).find(
      (key) => vms[key]?.config.template && `${vms[key].config.tags}`.includes(source.existing_vm_template_tag),
    );
    identities[name] = await cluster.api.call<string>("GET", "/cluster/nextid");
    await cluster.api.task("POST", `/nodes/pve/qemu/${template}/clone`, { newid: identities[name], full: 0, name });
    await cluster.api.task("POST", `/nodes/pve/qemu/${identities[name]}/status/start`);
  }
  await expect(harness.adopt(request, { default: "9000" })).rejects.toThrow("not a clone");
  expect(await harness.adopt(request, identities)).toMatchObject({ name: "sample-1", gateway: { isRunning: true } });
  await cluster.succeed("verify", id);
  const { stdout } = await cluster.shell(id, "curl -s https://packages.test; curl -s http://target:8000");
  expect(stdout).toMatch(/host=packages.test[\s\S]*Directory listing/);

  await cluster.succeed("destroy", id);
  expect(await cluster.leftovers()).toEqual([]);
  expect((await cluster.state()).volumes).toHaveLength(2);
});
