import { createHash } from "node:crypto";
import { isIPv4 } from "node:net";
import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { AddressSet, prefixLength } from "../../core/addresses.js";
import { CD_DRIVE } from "../../core/backends/proxmox/guest.js";
import { snippetName, templateTag, vmIdOf, vnetIdOf } from "../../core/backends/proxmox/ids.js";
import { describeVm, VM_TAG } from "../../core/backends/proxmox/labels.js";
import { MOST_NICS, nodeAddress } from "../../core/backends/proxmox/layout.js";
import { InputError } from "../../core/errors.js";
import { guestRules } from "./firewall-rules.js";
import { requireSubnets } from "./proxmox-networks.js";

export interface ProxmoxNic {
  /** The subnet of a vnet of `ProxmoxNetworks`. */
  subnet: string;
  /** The only address that the NIC may send from. */
  address: string;
  /** The vnet is routed, and this NIC has the default route. @default false */
  routed?: boolean;
}

export interface ProxmoxFirewallRule {
  /** `in` or `out`. */
  type: string;
  action: string;
  iface?: string;
  source?: string;
  dest?: string;
  proto?: string;
  dport?: string;
  comment?: string;
}

export interface ProxmoxVmArgs {
  node: string;
  /** The VM id of a template with cloud-init and the QEMU guest agent, prepared as docs/proxmox.md says. */
  template: number;
  hostname: string;
  /** These replace the template's. The VM's id follows from the first address. */
  nics: ProxmoxNic[];
  /** @default 1 */
  cpus?: number;
  /** @default 512 */
  memoryMib?: number;
  /** @default none that answers */
  nameservers?: string[];
  /** What may pass; all else is dropped. @default each NIC's own subnet, and public addresses from a routed NIC */
  rules?: ProxmoxFirewallRule[];
  /** Public addresses that the default rules refuse as well. */
  hostAddresses?: string[];
  /** Cloud-init user data. The provider uploads it over SSH. */
  userData?: string;
  /** Makes this a template for Inspect's plugin, whose clones inherit the NICs and the firewall. @default false */
  forInspect?: boolean;
  /** @default "local-lvm" */
  storage?: string;
  /** @default "local" */
  snippetStorage?: string;
  pool?: string;
  labels?: Record<string, string>;
}

function requireNics(name: string, nics: ProxmoxNic[]): ProxmoxNic {
  requireSubnets(nics.map(({ subnet }) => subnet));
  const [first] = nics;
  const isPlaced = ({ subnet, address }: ProxmoxNic): boolean => isIPv4(address) && AddressSet.of(subnet).has(address);
  if (first && nics.length <= MOST_NICS && nics.every(isPlaced)) return first;
  const fix = `Give it 1 to ${MOST_NICS} NICs, each with an address in its subnet.`;
  throw new InputError({ message: `the VM ${name} has no usable NICs`, fix });
}

/**
 * A clone with explicit NICs, limits and a firewall that drops by default. It is left stopped: Proxmox takes a
 * firewall only for a VM that exists, and loads it up to ten seconds later. sandfleet starts it after that.
 */
export class ProxmoxVm extends pulumi.ComponentResource {
  readonly vmId: pulumi.Output<number>;

  constructor(name: string, args: ProxmoxVmArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxVm", name, {}, opts);
    const vmId = vmIdOf(requireNics(name, args.nics).address);
    // A component's own dependencies do not hold its children back.
    const networks = opts?.dependsOn;
    const snippet = args.userData === undefined ? undefined : this.upload(name, args, vmId, args.userData, networks);

    const vm = new proxmox.VmLegacy(
      name,
      vmInputs(args, vmId, snippet?.id),
      pulumi.mergeOptions(
        // sandfleet starts the VM, and its disks are the template's.
        { parent: this, dependsOn: networks, ignoreChanges: ["started", "disks"], deleteBeforeReplace: true },
        // The provider has been known to leave a removed NIC attached, and cloud-init reads user data once.
        { dependsOn: snippet?.file, replaceOnChanges: ["networkDevices", "initialization"] },
      ),
    );
    this.addFirewall(name, args, vm);

    this.vmId = vm.vmId;
    this.registerOutputs({ vmId: this.vmId });
  }

  private upload(
    name: string,
    { node, snippetStorage = "local" }: ProxmoxVmArgs,
    vmId: number,
    data: string,
    dependsOn: pulumi.ResourceOptions["dependsOn"],
  ): { file: pulumi.Resource; id: string } {
    const fileName = snippetName(vmId, createHash("sha256").update(data).digest("hex"));
    const inputs = {
      nodeName: node,
      datastoreId: snippetStorage,
      contentType: "snippets",
      sourceRaw: { fileName, data },
    };
    const file = new proxmox.FileLegacy(name, inputs, { parent: this, dependsOn });
    return { file, id: `${snippetStorage}:snippets/${fileName}` };
  }

  private addFirewall(name: string, args: ProxmoxVmArgs, vm: proxmox.VmLegacy): void {
    const { node, nics, rules = guestRules(nics, args.hostAddresses) } = args;
    // As an output, the id makes Pulumi replace the firewall together with the VM.
    const scope = { nodeName: node, vmId: vm.vmId };
    // Each change rewrites the VM's one firewall file, so they are made in turn.
    const inTurn = (previous: pulumi.Resource): pulumi.CustomResourceOptions => ({ parent: this, dependsOn: previous });
    let last: pulumi.Resource = new proxmox.firewall.OptionsLegacy(name, { ...scope, ...SWITCHES }, inTurn(vm));
    for (const [index, { address }] of nics.entries()) {
      const filter = { ...scope, name: `ipfilter-net${index}`, cidrs: [{ name: address }] };
      last = new proxmox.firewall.IpsetLegacy(`${name}.net${index}`, filter, inTurn(last));
    }
    const enabled = rules.map((rule) => ({ ...rule, enabled: true }));
    new proxmox.firewall.RulesLegacy(name, { ...scope, rules: enabled }, inTurn(last));
  }
}

const SWITCHES = {
  enabled: true,
  inputPolicy: "DROP",
  outputPolicy: "DROP",
  ipfilter: true,
  macfilter: true,
  dhcp: false,
  ndp: false,
  radv: false,
};

function vmInputs(args: ProxmoxVmArgs, vmId: number, userDataFileId: string | undefined): proxmox.VmLegacyArgs {
  const { nics, cpus = 1, memoryMib = 512, storage = "local-lvm", forInspect = false } = args;
  return {
    nodeName: args.node,
    vmId,
    name: args.hostname,
    description: describeVm(args.labels ?? {}),
    tags: forInspect ? ["inspect", VM_TAG, templateTag(vmId)] : [VM_TAG],
    poolId: args.pool,
    // Not every storage can make a template of a linked clone.
    clone: forInspect
      ? { vmId: args.template, full: true, datastoreId: storage }
      : { vmId: args.template, full: false },
    template: forInspect,
    started: false,
    onBoot: false,
    stopOnDestroy: true,
    agent: { enabled: true, waitForIp: { disabled: true } },
    cpu: { cores: Math.ceil(cpus), sockets: 1, limit: cpus, type: "x86-64-v2-AES" },
    memory: { dedicated: memoryMib },
    // Left out, these become the node's own CD drive, a disk of 8 GB on local-lvm, and an unknown system.
    cdrom: { fileId: "none", interface: CD_DRIVE },
    disks: [],
    operatingSystem: { type: "l26" },
    networkDevices: nics.map(({ subnet }) => ({ bridge: vnetIdOf(subnet), firewall: true, model: "virtio" })),
    initialization: {
      datastoreId: storage,
      userDataFileId,
      upgrade: false,
      // Without these Proxmox hands the guest the node's own resolvers and search domain.
      dns: { domain: "invalid", servers: args.nameservers ?? ["127.0.0.1"] },
      ipConfigs: nics.map(({ subnet, address, routed }) => ({
        ipv4: { address: `${address}/${prefixLength(subnet)}`, gateway: routed ? nodeAddress(subnet) : undefined },
      })),
    },
  };
}
