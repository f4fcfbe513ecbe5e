/** Cloud-init user data. It is written as JSON, which YAML reads, so that no text in it can become structure. */

import { GUEST_PATHS, type GuestProcess, guestLaunchScript } from "../../core/backends/proxmox/guest.js";
import type { Service } from "../../core/service.js";
import { shellWord } from "../../core/shell.js";
import { type GatewayOptions, gatewayConfig } from "../gateway/config.js";

const GATEWAY_SCRIPT_PATH = "/etc/sandfleet/gateway";

/** The rules pin this (policy-packs/reviewed). After a reboot nothing listens or forwards. */
const GATEWAY_SCRIPT = `set -e
for switch in /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding; do
  [ ! -e $switch ] || [ "$(cat $switch)" = 0 ] || echo 0 >$switch
done
packages="dnsmasq-base haproxy"
dpkg -s $packages >/dev/null 2>&1 || { apt-get update && apt-get install -y --no-install-recommends $packages; }
serve() {
  setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+net_bind_service --ambient-caps=+net_bind_service "$@" 2>&1 |
    perl -MPOSIX -ne 'BEGIN { $| = 1 } print strftime("%Y-%m-%dT%H:%M:%SZ ", gmtime), $_'
}
serve dnsmasq --keep-in-foreground --conf-file=/etc/sandfleet/dnsmasq.conf </dev/null >>${GUEST_PATHS.gatewayLog} 2>&1 &
serve haproxy -db -f /etc/sandfleet/haproxy.cfg </dev/null >>${GUEST_PATHS.gatewayLog} 2>&1 &
`;

function cloudConfig(config: object): string {
  // YAML takes some characters that JSON leaves bare for line breaks.
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `#cloud-config\n${JSON.stringify(config, null, 1).replace(/[\u007f-\u009f\u2028\u2029]/g, escaped)}\n`;
}

export function gatewayUserData(options: GatewayOptions): string {
  const { dnsmasq, haproxy } = gatewayConfig(options);
  return cloudConfig({
    write_files: [
      { path: "/etc/sandfleet/dnsmasq.conf", content: dnsmasq },
      { path: "/etc/sandfleet/haproxy.cfg", content: haproxy },
      { path: GATEWAY_SCRIPT_PATH, content: GATEWAY_SCRIPT },
    ],
    runcmd: [["sh", GATEWAY_SCRIPT_PATH]],
  });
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
