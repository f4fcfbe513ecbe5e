import * as pulumi from "@pulumi/pulumi";
import { ProxmoxNetworks } from "./proxmox-networks.js";
import { ProxmoxVm } from "./proxmox-vm.js";
import { type ProxmoxSandboxContents, planSandbox } from "./sandbox-plan.js";

export type { ProxmoxSandboxContents };

export interface ProxmoxSandboxArgs extends ProxmoxSandboxContents {
  /** A private /26 for each network in use, in the order of first use, and at N1 one more for the uplink. */
  subnets: string[];
  /** The vnets are another component's, which this one depends on. @default false */
  sharesZone?: boolean;
}

/** VMs that reach one another over their vnets, and beyond that only what the profile allows. */
export class ProxmoxSandbox extends pulumi.ComponentResource {
  /** By service. */
  readonly vmIds: pulumi.Output<Record<string, number>>;

  constructor(name: string, args: ProxmoxSandboxArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxSandbox", name, {}, opts);
    const { node, labels, subnets, sharesZone } = args;
    const { vnets, vms } = planSandbox(name, args, subnets);
    const networks = sharesZone ? [] : [new ProxmoxNetworks(name, { node, vnets, labels }, { parent: this })];
    const options = pulumi.mergeOptions({ parent: this, dependsOn: networks }, { dependsOn: opts?.dependsOn });
    const ids = Object.entries(vms).map(([service, vm]): [string, pulumi.Output<number>] => [
      service,
      new ProxmoxVm(`${name}/${service}`, vm, options).vmId,
    ]);

    this.vmIds = pulumi.all(Object.fromEntries(ids));
    this.registerOutputs({ vmIds: this.vmIds });
  }
}
