import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { AddressSet } from "../../core/addresses.js";
import { DEFAULT_ADDRESS_RANGE, isSandboxRange } from "../../core/backends/proxmox/ids.js";
import { InputError } from "../../core/errors.js";

export interface ProxmoxHostFirewallArgs {
  /** The nodes that run sandboxes. They must have no firewall rules yet: the provider owns the whole list. */
  nodes: string[];
  /**
   * Where operators and sandfleet connect from. These keep the API, SSH and the consoles on every node. If the datacenter
   * has an IP set `management`, the provider leaves it as it is, so it must already hold them.
   */
  management: string[];
  /** Where sandboxes' subnets come from. @default "10.240.0.0/12" */
  addressRange?: string;
}

/** The datacenter's switch, without which no VM's firewall filters, and the rule that closes each node to sandboxes. */
export class ProxmoxHostFirewall extends pulumi.ComponentResource {
  constructor(name: string, args: ProxmoxHostFirewallArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxHostFirewall", name, {}, opts);
    const { nodes, management, addressRange = DEFAULT_ADDRESS_RANGE } = args;
    const operators = AddressSet.parse(management);
    if (
      !operators ||
      operators.isEmpty ||
      !isSandboxRange(addressRange) ||
      operators.overlaps(AddressSet.of(addressRange))
    ) {
      throw new InputError({
        message: "turning the datacenter's firewall on would lock out everyone outside the nodes' own subnet",
        fix: `Set \`management\` to the ranges that operators and sandfleet connect from, apart from ${addressRange}.`,
      });
    }

    // Proxmox gives the set of this name its management ports. It is kept because the firewall stays on after a destroy.
    const cidrs = operators.toCidrs().map((cidr) => ({ name: cidr.replace(/\/32$/, "") }));
    const access = new proxmox.firewall.IpsetLegacy(
      `${name}/management`,
      { name: "management", cidrs },
      { parent: this, retainOnDelete: true },
    );
    // A rule cannot name interfaces by a pattern, so it names the addresses to which each VM's IP filter holds it.
    const rules = [{ type: "in", action: "DROP", source: addressRange, enabled: true, comment: "sandfleet sandboxes" }];
    const closed = nodes.map((nodeName) => {
      const drop = new proxmox.firewall.RulesLegacy(`${name}/${nodeName}`, { nodeName, rules }, { parent: this });
      const switches = { nodeName, enabled: true, nftables: false };
      return new proxmox.node.Firewall(`${name}/${nodeName}`, switches, { parent: this, dependsOn: [access, drop] });
    });
    new proxmox.cluster.FirewallLegacy(
      `${name}/datacenter`,
      { enabled: true, ebtables: true, inputPolicy: "DROP", outputPolicy: "ACCEPT" },
      { parent: this, dependsOn: [access, ...closed] },
    );
    this.registerOutputs({});
  }
}
