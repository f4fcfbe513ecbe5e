import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { prefixLength } from "../../core/addresses.js";
import { isSandboxRange, SUBNET_PREFIX, vnetIdOf, zoneIdOf } from "../../core/backends/proxmox/ids.js";
import { vnetAlias } from "../../core/backends/proxmox/labels.js";
import { nodeAddress } from "../../core/backends/proxmox/layout.js";
import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";

export interface ProxmoxVnet {
  /** Unique within the stack. */
  name: string;
  /** A private /26, from which the vnet's id follows. @example "10.240.0.64/26" */
  subnet: string;
  /** Gives the node the subnet's first address, and SNAT. Only the VMs' firewall then limits them. @default false */
  routed?: boolean;
}

export interface ProxmoxNetworksArgs {
  node: string;
  vnets: ProxmoxVnet[];
  /** Ownership labels. The zone's id follows from the run among them, or else from the stack and `name`. */
  labels?: Record<string, string>;
}

/** A simple SDN zone with no DHCP, and its vnets. Whatever uses them must depend on this component. */
export class ProxmoxNetworks extends pulumi.ComponentResource {
  readonly zoneId: pulumi.Output<string>;
  /** By each vnet's name, the bridge that a NIC names. */
  readonly bridges: pulumi.Output<Record<string, string>>;

  constructor(name: string, args: ProxmoxNetworksArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxNetworks", name, {}, opts);
    const { node, vnets, labels = {} } = args;
    requireSubnets(vnets.map(({ subnet }) => subnet));
    const zoneId = zoneIdOf(labels[LABELS.run] ?? `${pulumi.getProject()}/${pulumi.getStack()}/${name}`);
    const after = (...dependsOn: pulumi.Resource[]): pulumi.CustomResourceOptions => ({ parent: this, dependsOn });

    // SDN changes are pending until they are applied. The first applier is deleted last, and applies the removal.
    const removal = new proxmox.sdn.Applier(`${name}/removal`, { onCreate: false, onDestroy: true }, after());
    const zone = new proxmox.sdn.zone.Simple(`${name}/zone`, { resourceId: zoneId, nodes: [node] }, after(removal));
    const subnets = vnets.map(({ name: network, subnet, routed }) => {
      const resourceId = vnetIdOf(subnet);
      const alias = vnetAlias(labels, network);
      const vnet = new proxmox.sdn.Vnet(network, { resourceId, zone: zoneId, alias }, after(zone));
      const route = routed ? { gateway: nodeAddress(subnet), snat: true } : { snat: false };
      return new proxmox.sdn.Subnet(network, { vnet: resourceId, cidr: subnet, ...route }, after(vnet));
    });
    // An applier acts only when it is created, so its name changes with what it has to apply.
    const revision = zoneIdOf(JSON.stringify([node, vnets]));
    new proxmox.sdn.Applier(`${name}/apply-${revision}`, { onCreate: true, onDestroy: false }, after(zone, ...subnets));

    this.zoneId = pulumi.output(zoneId);
    this.bridges = pulumi.output(Object.fromEntries(vnets.map((vnet) => [vnet.name, vnetIdOf(vnet.subnet)])));
    this.registerOutputs({ zoneId: this.zoneId, bridges: this.bridges });
  }
}

export function requireSubnets(subnets: readonly string[]): void {
  const fault = subnets.find(
    (subnet, index) =>
      !isSandboxRange(subnet) || prefixLength(subnet) !== SUBNET_PREFIX || subnets.indexOf(subnet) < index,
  );
  if (fault === undefined) return;
  const fix = `Give each vnet a private /${SUBNET_PREFIX} of its own, such as 10.240.0.64/${SUBNET_PREFIX}.`;
  throw new InputError({ message: `${JSON.stringify(fault)} cannot be a vnet's subnet`, fix });
}
