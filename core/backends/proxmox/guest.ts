/** What the components put into a guest, and the driver finds there. */
import { type Launch, launchScript } from "../../launch.js";

export const GUEST_PATHS = {
  environment: "/etc/sandfleet/environment",
  command: "/etc/sandfleet/command",
  gatewayLog: "/var/log/sandfleet-gateway.log",
  /** Where cloud-init keeps what it was given. */
  userData: "/var/lib/cloud/instance/user-data.txt",
} as const;

export type GuestProcess = Pick<Launch, "user" | "workingDir">;

/** Shell text that becomes `command`, with the service's folder and user, and the variables that cloud-init wrote. */
export function guestLaunchScript(command: readonly string[], { user, workingDir }: GuestProcess): string {
  return launchScript(command, { user, workingDir, environmentFile: GUEST_PATHS.environment });
}
