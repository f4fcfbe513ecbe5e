/** Cloud-init user data. It is written as JSON, which YAML reads, so that no text in it can become structure. */

import { GUEST_PATHS, type GuestProcess, guestLaunchScript } from "../../core/backends/proxmox/guest.js";
import type { Service } from "../../core/service.js";
import { shellWord } from "../../core/shell.js";

export function cloudConfig(config: object): string {
  // YAML takes some characters that JSON leaves bare for line breaks.
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `#cloud-config\n${JSON.stringify(config, null, 1).replace(/[\u007f-\u009f\u2028\u2029]/g, escaped)}\n`;
}

export interface GuestSetup extends GuestProcess {
  hostname: string;
  hosts: string[];
}

/** Undefined if Proxmox's own user data will do, which needs no SSH to the node. */
export function guestUserData({ command, environment = {} }: Service, setup: GuestSetup): string | undefined {
  const variables = Object.entries(environment).map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
  if (command === undefined && variables.length === 0) return undefined;
  const start = `setsid sh ${GUEST_PATHS.command} </dev/null >/var/log/sandfleet-command.log 2>&1 &`;
  return cloudConfig({
    hostname: setup.hostname,
    write_files: [
      { path: "/etc/hosts", append: true, content: `${setup.hosts.join("\n")}\n` },
      { path: GUEST_PATHS.environment, content: variables.join("") },
      ...(command ? [{ path: GUEST_PATHS.command, content: guestLaunchScript(command, setup) }] : []),
    ],
    ...(command && { runcmd: [["sh", "-c", start]] }),
  });
}
