import { expect, test } from "vitest";
import { type Template, templateFaults } from "../../../runtime/drivers/proxmox/templates.js";
import { drivesOf, isOwnVolume } from "../../../runtime/drivers/proxmox/vm-config.js";

const CLEAN: Template = {
  id: 9000,
  config: {
    scsi0: "local-lvm:base-9000-disk-0,size=10G",
    ide0: "local-lvm:vm-9000-cloudinit,media=cdrom",
    ciuser: "debian",
  },
  firewallOptions: { layer2_protocols: "ARP,IPv4" },
  firewallEntries: 0,
  closedStorages: [],
};
const having = (config: object) => ({ config: { ...CLEAN.config, ...config } });

test("a template prepared as the manual says has no fault", () => expect(templateFaults(CLEAN)).toEqual([]));

test.each<[string, Partial<Template>, string]>([
  ["a NIC", having({ net0: "virtio,bridge=vmbr0" }), "qm set 9000 --delete net0"],
  ["a password and keys", having({ cipassword: "**", sshkeys: "a" }), "--delete cipassword,sshkeys"],
  ["vendor data", having({ cicustom: "vendor=local:snippets/agent.yaml" }), "--delete cicustom"],
  ["the node's drive", having({ ide3: "cdrom,media=cdrom" }), "--delete ide3"],
  ["a disk in the CD drive's slot", having({ ide0: "local-lvm:base-9000-disk-1" }), "scsi0"],
  ["a disk that is not backed up", having({ scsi1: "local-lvm:base-9000-disk-1,backup=no" }), "Backup"],
  ["a disk on another storage", { closedStorages: ["ceph"] }, "proxmox.storage"],
  ["no filter for frames", { firewallOptions: {} }, "layer2_protocols: ARP,IPv4\\n' >/etc/pve/firewall/9000.fw"],
  ["a filter that lets tags through", { firewallOptions: { layer2_protocols: "ARP,IPv4,802_1Q" } }, "9000.fw"],
  ["firewall rules", { firewallEntries: 1 }, "9000.fw"],
])("a template with %s is refused, with the fix", (_, change, fix) => {
  expect(templateFaults({ ...CLEAN, ...change }).map((fault) => fault.fix)).toEqual([expect.stringContaining(fix)]);
});

test.each([
  ["local-lvm:vm-100-disk-0,size=8G", true],
  ["size=8G,file=rpool:base-9000-disk-0/vm-100-disk-0", true],
  ["local:9000/base-9000-disk-0.qcow2/100/vm-100-disk-0.qcow2", true],
  ["local:100/vm-100-cloudinit.qcow2,media=cdrom", true],
  ["local-lvm:vm-1000-disk-0", false],
  ["rpool:base-100-disk-0/vm-101-disk-0", false],
  ["/dev/pve/vm-100-disk-0", false],
])("%s belongs to VM 100: %s", (scsi0, isOwn) => {
  expect(drivesOf({ scsi0 }).map((drive) => isOwnVolume(drive, 100))).toEqual([isOwn]);
});
