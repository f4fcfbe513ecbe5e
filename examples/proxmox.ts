/** Two VMs on vnets of their own. Run `sandfleet platform up` first, and put in your own node and template. */
import { ProxmoxFleet } from "sandfleet/proxmox";

const fleet = new ProxmoxFleet("tasks", {
  profile: "T0.H3.N2",
  count: 2,
  node: "pve",
  templates: { debian: 9000 },
  services: { default: { image: "debian", memory: "1g" } },
});

export const vmIds = fleet.vmIds;
