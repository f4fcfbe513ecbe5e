/** The gateway VM's user data. The rules compare all but its four configurations with policy-packs/reviewed. */
import { GUEST_PATHS } from "../../core/backends/proxmox/guest.js";
import { type GatewayOptions, gatewayConfig } from "../gateway/config.js";
import { CONFIG_FOLDER, KEYS_FOLDER } from "../gateway/paths.js";
import { cloudConfig } from "./user-data.js";

const BOOT_SCRIPT_PATH = `${CONFIG_FOLDER}/gateway`;

/** Takes a folder of configurations and a log file. */
export const SERVE_SCRIPT_PATH = `${CONFIG_FOLDER}/serve`;

/** The driver makes this once the keys of an inspecting gateway are all there. */
export const KEYS_READY_PATH = `${KEYS_FOLDER}/ready`;

/** After a reboot nothing listens or forwards. */
const BOOT_SCRIPT = `set -e
for switch in /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding; do
  [ ! -e $switch ] || [ "$(cat $switch)" = 0 ] || echo 0 >$switch
done
packages="dnsmasq-base haproxy"
dpkg -s $packages >/dev/null 2>&1 || { apt-get update && apt-get install -y --no-install-recommends $packages; }
sh ${SERVE_SCRIPT_PATH} ${CONFIG_FOLDER} ${GUEST_PATHS.gatewayLog}
`;

/** Ending the earlier servers cuts every connection through them. */
const SERVE_SCRIPT = `set -e
folder=$1 log=$2
as_nobody() {
  setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+net_bind_service --ambient-caps=+net_bind_service "$@"
}
serve() {
  as_nobody "$@" 2>&1 | perl -MPOSIX -ne 'BEGIN { $| = 1 } print strftime("%Y-%m-%dT%H:%M:%SZ ", gmtime), $_'
}
proxy() {
  while grep -q ${KEYS_FOLDER} "$folder/haproxy.cfg" && [ ! -e ${KEYS_READY_PATH} ]; do sleep 0.1; done
  as_nobody perl "$folder/resolver.pl"
  serve haproxy -db -f "$folder/haproxy.cfg"
}
as_nobody sh -c 'kill -s KILL -- -1' 2>/dev/null || true
while awk '$8 == 65534 && ($4 == "0A" || $4 == "07") { found = 1 } END { exit !found }' /proc/net/tcp /proc/net/udp; do
  sleep 0.05
done
serve dnsmasq --keep-in-foreground --conf-file="$folder/dnsmasq.conf" </dev/null >>"$log" 2>&1 &
proxy </dev/null >>"$log" 2>&1 &
`;

/** The files of a folder that the serve script takes, by name. */
export function servedFiles(options: GatewayOptions): Record<string, string> {
  const { dnsmasq, haproxy, resolver, serverName } = gatewayConfig({ ...options, hasHelpers: true });
  return { "dnsmasq.conf": dnsmasq, "haproxy.cfg": haproxy, "resolver.pl": resolver, "server-name.lua": serverName };
}

export function gatewayUserData(options: GatewayOptions): string {
  const served = Object.entries(servedFiles(options));
  return cloudConfig({
    write_files: [
      ...served.map(([name, content]) => ({ path: `${CONFIG_FOLDER}/${name}`, content })),
      { path: SERVE_SCRIPT_PATH, content: SERVE_SCRIPT },
      { path: BOOT_SCRIPT_PATH, content: BOOT_SCRIPT },
    ],
    runcmd: [["sh", BOOT_SCRIPT_PATH]],
  });
}
