/** What the components put into a guest, and the driver finds there. */
import { type Launch, launchScript } from "../../launch.js";

export const GUEST_PATHS = {
  environment: "/etc/sandfleet/environment",
  command: "/etc/sandfleet/command",
  gatewayLog: "/var/log/sandfleet-gateway.log",
  /** Where cloud-init keeps what it was given. */
  userData: "/var/lib/cloud/instance/user-data.txt",
} as const;

/** The slot of the empty CD drive that each VM gets. Both of QEMU's machine types have it. */
export const CD_DRIVE = "ide0";

/**
 * Proxmox's firewall rules never see a frame with a VLAN tag, and Linux takes VLAN 0 for no tag. This option of a VM's
 * firewall drops such frames. The API cannot set it, but a clone keeps its template's.
 */
export const FRAME_FILTER = "layer2_protocols: ARP,IPv4";

/** Whether a value of `layer2_protocols` lets through only frames that the firewall's rules or ARP filter see. */
export function dropsTaggedFrames(protocols: unknown): boolean {
  return typeof protocols === "string" && protocols.split(",").every((name) => ["ARP", "IPv4", "IPv6"].includes(name));
}

export type GuestProcess = Pick<Launch, "user" | "workingDir">;

/** Shell text that becomes `command`, with the service's folder and user, and the variables that cloud-init wrote. */
export function guestLaunchScript(command: readonly string[], { user, workingDir }: GuestProcess): string {
  return launchScript(command, { user, workingDir, environmentFile: GUEST_PATHS.environment });
}
