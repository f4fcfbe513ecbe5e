/** The gateway container. The rules compare its Dockerfile and commands with the texts in policy-packs/reviewed. */
import { join } from "node:path";
import { addressAt, prefixLength } from "../../core/addresses.js";
import { rulesInForce } from "../../core/door.js";
import { InputError } from "../../core/errors.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import type { Build } from "../../core/service.js";
import { type GatewayOptions, gatewayConfig, PORT_REDIRECT } from "../gateway/config.js";
import { CONFIG_FOLDER, KEYS_FOLDER } from "../gateway/paths.js";
import { routerRules } from "../gateway/router.js";
import { BASELINE, type ContainerSpec, capabilitySet, cpuText, NO_IPV6 } from "./container-spec.js";

export const GATEWAY_BUILD: Build = { context: join(PACKAGE_ROOT, "components/gateway/image") };

export const GATEWAY_USER_ID = 65534;
const AS_NOBODY = `setpriv --reuid=${GATEWAY_USER_ID} --regid=${GATEWAY_USER_ID} --clear-groups`;

/** The volume of an inspecting gateway's keys. A sandbox's own names cannot start with an underscore. */
export const KEYS_VOLUME = "_keys";

/** Linux passes no longer variable to a program. */
const LONGEST_VARIABLE = 131_000;

/**
 * Root only loads the redirect, without which the gateway is as closed but logs less.
 * If either server ends, so does the container: the gateway fails closed.
 */
const DOMAINS_SCRIPT = `set -e
cd ${CONFIG_FOLDER}
printf %s "$DNSMASQ_CONFIG" >dnsmasq.conf
printf %s "$HAPROXY_CONFIG" >haproxy.cfg
printf %s "$RESOLVER_PROGRAM" >resolver.pl
printf %s "$SERVER_NAME_PROGRAM" >server-name.lua
unset DNSMASQ_CONFIG HAPROXY_CONFIG RESOLVER_PROGRAM SERVER_NAME_PROGRAM
nft '${PORT_REDIRECT}' || echo "Connections to other ports will not be logged." >&2
exec ${AS_NOBODY} sh -ec '
{ dnsmasq --keep-in-foreground --conf-file=dnsmasq.conf || true; kill $$; } &
perl resolver.pl
exec haproxy -db -f haproxy.cfg'`;

/** The filter is loaded before the gateway takes the address that the sandbox routes to. Then all privilege is dropped. */
const ROUTER_SCRIPT = `set -e
printf %s "$NFTABLES_RULES" | nft -f -
ip route replace default via "$UPLINK_ADDRESS"
inside=$(ip -o route get "\${ROUTER_ADDRESS%/*}" | sed 's/.* dev \\([^ ]*\\).*/\\1/')
ip address add "$ROUTER_ADDRESS" dev "$inside"
exec ${AS_NOBODY} dnsmasq --keep-in-foreground --conf-file=/dev/null --no-hosts --pid-file= --filter-AAAA`;

const COMMON = {
  ...BASELINE,
  readOnly: true,
  cpus: cpuText(1),
  memory: 128,
  memorySwap: 128,
  pids: 64,
  dnsSearches: ["."],
} satisfies ContainerSpec;

/** Docker keeps a subnet's first address for its router, and the gateway container has the second. */
export const routerAddress = (subnet: string): string => addressAt(subnet, 1);
export const gatewayAddress = (subnet: string): string => addressAt(subnet, 2);

export interface GatewayPlace {
  /** The sandbox's subnet. */
  subnet: string;
  uplinkSubnet: string;
  /** The host's public addresses. */
  closed: readonly string[];
}

/** N1: DNS and a proxy that checks names. It forwards no packets. */
export function domainGatewaySpec(
  { subnet, closed }: Omit<GatewayPlace, "uplinkSubnet">,
  door: Pick<GatewayOptions, "allow" | "inspected" | "mirrors" | "logsNames">,
): ContainerSpec {
  const { allow, inspected, mirrors, logsNames } = door;
  const options = { address: gatewayAddress(subnet), allow, inspected, mirrors, logsNames, closed };
  const { dnsmasq, haproxy, resolver, serverName } = gatewayConfig({ ...options, hasHelpers: true });
  if (Math.max(dnsmasq.length, haproxy.length) > LONGEST_VARIABLE) {
    throw new InputError({
      message: `the gateway's configuration for these ${allow.length} names is larger than a container can be given`,
      fix: "Use fewer names and paths, or wildcards.",
    });
  }
  const opensTls = rulesInForce(door).length > 0;
  return {
    ...COMMON,
    command: ["sh", "-c", DOMAINS_SCRIPT],
    envs: [
      `DNSMASQ_CONFIG=${dnsmasq}`,
      `HAPROXY_CONFIG=${haproxy}`,
      `RESOLVER_PROGRAM=${resolver}`,
      `SERVER_NAME_PROGRAM=${serverName}`,
    ],
    tmpfs: { [CONFIG_FOLDER]: "size=1m,mode=755" },
    // Enough for full buffers on the most connections that it takes, which is far more than it needs in use.
    memory: opensTls ? 1536 : 256,
    memorySwap: opensTls ? 1536 : 256,
    ...(opensTls && { mounts: [{ type: "volume", source: KEYS_VOLUME, target: KEYS_FOLDER, readOnly: true }] }),
    // KILL lets Docker's init, which stays root, pass a signal on.
    capabilities: capabilitySet(["KILL", "NET_ADMIN", "SETGID", "SETUID"]),
    sysctls: { ...NO_IPV6, "net.ipv4.ip_forward": "0", "net.ipv4.ip_unprivileged_port_start": "0" },
  };
}

/** N0: a NAT router that refuses the host, metadata services and private ranges, which a Docker bridge would let through. */
export function routerSpec({ subnet, uplinkSubnet, closed }: GatewayPlace): ContainerSpec {
  return {
    ...COMMON,
    command: ["sh", "-c", ROUTER_SCRIPT],
    envs: [
      `NFTABLES_RULES=${routerRules({ subnet, closed })}`,
      `ROUTER_ADDRESS=${routerAddress(subnet)}/${prefixLength(subnet)}`,
      `UPLINK_ADDRESS=${routerAddress(uplinkSubnet)}`,
    ],
    capabilities: capabilitySet(["NET_ADMIN", "SETGID", "SETUID"]),
    sysctls: {
      ...NO_IPV6,
      "net.ipv4.ip_forward": "1",
      // A refusal that is rate-limited away looks like a timeout, which proves nothing to `verify`.
      "net.ipv4.icmp_ratemask": "0",
      "net.ipv4.ip_unprivileged_port_start": "0",
    },
  };
}
