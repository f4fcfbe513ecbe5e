/** What the components put into a guest, and the driver finds there. */
import { shellWord } from "../../shell.js";

export const GUEST_PATHS = {
  environment: "/etc/sandfleet/environment",
  command: "/etc/sandfleet/command",
  gatewayLog: "/var/log/sandfleet-gateway.log",
  /** Where cloud-init keeps what it was given. */
  userData: "/var/lib/cloud/instance/user-data.txt",
} as const;

export interface GuestProcess {
  /** `name`, `uid` or `uid:gid`. @default root, as whom the guest agent runs */
  user?: string;
  workingDir?: string;
}

/** Shell text that becomes `command`, with the service's variables, folder and user. */
export function launchScript(command: readonly string[], { user, workingDir = "/" }: GuestProcess): string {
  const [name, group] = user?.split(":").map(shellWord) ?? [];
  const home = `export HOME="$(getent passwd ${name ?? 0} | cut -d: -f6)"; : "\${HOME:=/tmp}"`;
  const gid = group ?? `"$(id -g ${name} 2>/dev/null || echo ${name})"`;
  const become = name === undefined ? "" : `setpriv --reuid ${name} --regid ${gid} --clear-groups --no-new-privs -- `;
  return [
    home,
    `[ ! -f ${GUEST_PATHS.environment} ] || . ${GUEST_PATHS.environment}`,
    `cd ${shellWord(workingDir)} || exit 126`,
    `exec ${become}${command.map(shellWord).join(" ")}`,
    "",
  ].join("\n");
}
