export { ProxmoxAccess, type ProxmoxAccessArgs } from "./proxmox-access.js";
export { ProxmoxFleet, type ProxmoxFleetArgs } from "./proxmox-fleet.js";
export { ProxmoxHostFirewall, type ProxmoxHostFirewallArgs } from "./proxmox-host-firewall.js";
export { ProxmoxNetworks, type ProxmoxNetworksArgs, type ProxmoxVnet } from "./proxmox-networks.js";
export { ProxmoxSandbox, type ProxmoxSandboxArgs, type ProxmoxSandboxContents } from "./proxmox-sandbox.js";
export { type ProxmoxFirewallRule, type ProxmoxNic, ProxmoxVm, type ProxmoxVmArgs } from "./proxmox-vm.js";
