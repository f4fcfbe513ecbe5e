import * as proxmox from "@muhlba91/pulumi-proxmoxve";
import * as pulumi from "@pulumi/pulumi";
import { DEFAULT_ADDRESS_RANGE, INSPECT_USER, isSandboxRange, vnetIdOf } from "../../core/backends/proxmox/ids.js";
import { pickSubnets, UPLINK, vnetNames } from "../../core/backends/proxmox/layout.js";
import { InputError } from "../../core/errors.js";
import { LABELS } from "../../core/ownership.js";
import { ProxmoxNetworks, type ProxmoxVnet } from "./proxmox-networks.js";
import { ProxmoxSandbox } from "./proxmox-sandbox.js";
import { checkedShape, type ProxmoxSandboxContents, planSandbox } from "./sandbox-plan.js";

export interface ProxmoxFleetArgs extends ProxmoxSandboxContents {
  /** @default 1 */
  count?: number;
  /** Where the subnets come from. `ProxmoxHostFirewall` must have the same range. @default "10.240.0.0/12" */
  addressRange?: string;
  /** The /26 subnets to use. @default a place in `addressRange` that follows from the run or the stack */
  subnets?: string[];
}

/** Identical sandboxes in one zone that cannot reach one another, named `<name>-0`, `<name>-1` and so on. */
export class ProxmoxFleet extends pulumi.ComponentResource {
  /** For each sandbox, its services' VM ids. */
  readonly vmIds: pulumi.Output<Record<string, number>[]>;

  constructor(name: string, args: ProxmoxFleetArgs, opts?: pulumi.ComponentResourceOptions) {
    super("sandfleet:index:ProxmoxFleet", name, {}, opts);
    const { count = 1, addressRange: range = DEFAULT_ADDRESS_RANGE, subnets: given, ...contents } = args;
    if (!Number.isInteger(count) || count < 1 || !isSandboxRange(range)) {
      const fix = `Give a whole number from 1, and a private range such as ${DEFAULT_ADDRESS_RANGE}.`;
      throw new InputError({ message: `the fleet ${name} has a bad count or address range`, fix });
    }
    const each = vnetNames(checkedShape(contents)).length;
    const seed = contents.labels?.[LABELS.run] ?? `${pulumi.getProject()}/${pulumi.getStack()}/${name}`;
    const subnets = given ?? pickSubnets({ range, count: count * each, seed });
    const places = Array.from({ length: count }, (_, index) => ({
      sandbox: `${name}-${index}`,
      subnets: subnets.slice(index * each, (index + 1) * each),
    }));

    // An SDN apply reloads the network of every node, so all sandboxes share one.
    const vnets = places.flatMap((place) => planSandbox(place.sandbox, contents, place.subnets).vnets);
    const networks = new ProxmoxNetworks(
      name,
      { node: contents.node, vnets, labels: contents.labels },
      { parent: this },
    );
    const sandboxes = places.map(
      ({ sandbox, subnets: own }) =>
        new ProxmoxSandbox(
          sandbox,
          { ...contents, subnets: own, sharesZone: true },
          { parent: this, dependsOn: networks },
        ),
    );
    if (contents.forInspect) this.admitInspect(networks, vnets);

    this.vmIds = pulumi.all(sandboxes.map(({ vmIds }) => vmIds));
    this.registerOutputs({ vmIds: this.vmIds });
  }

  /** The plugin's user may attach a VM to these vnets and to no other bridge. */
  private admitInspect(networks: ProxmoxNetworks, vnets: ProxmoxVnet[]): void {
    for (const { name, subnet } of vnets.filter((vnet) => !vnet.name.endsWith(`/${UPLINK}`))) {
      const path = pulumi.interpolate`/sdn/zones/${networks.zoneId}/${vnetIdOf(subnet)}`;
      const grant = { path, userId: INSPECT_USER, roleId: "PVESDNUser", propagate: false };
      new proxmox.Acl(`${name}.inspect`, grant, { parent: this, dependsOn: networks });
    }
  }
}
