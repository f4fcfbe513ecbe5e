/** The gateway container. The rules pin its Dockerfile and commands (policy-packs/reviewed). */
import { join } from "node:path";
import { addressAt, prefixLength } from "../../core/addresses.js";
import type { Mirror } from "../../core/domains.js";
import { PACKAGE_ROOT } from "../../core/package-root.js";
import type { Build } from "../../core/service.js";
import { gatewayConfig } from "../gateway/config.js";
import { routerRules } from "../gateway/router.js";
import { BASELINE, type ContainerSpec, capabilitySet, cpuText, NO_IPV6 } from "./container-spec.js";

export const GATEWAY_BUILD: Build = { context: join(PACKAGE_ROOT, "components/gateway/image") };

const NOBODY = "65534";

/** If either server ends, so does the container: the gateway fails closed. */
const DOMAINS_SCRIPT = `set -e
printf %s "$DNSMASQ_CONFIG" >/tmp/dnsmasq.conf
printf %s "$HAPROXY_CONFIG" >/tmp/haproxy.cfg
{ dnsmasq --keep-in-foreground --conf-file=/tmp/dnsmasq.conf || true; kill $$; } &
exec haproxy -db -f /tmp/haproxy.cfg`;

/** The filter is loaded before the gateway takes the address that the sandbox routes to. Then all privilege is dropped. */
const ROUTER_SCRIPT = `set -e
printf %s "$NFTABLES_RULES" | nft -f -
ip route replace default via "$UPLINK_ADDRESS"
inside=$(ip -o route get "\${ROUTER_ADDRESS%/*}" | sed 's/.* dev \\([^ ]*\\).*/\\1/')
ip address add "$ROUTER_ADDRESS" dev "$inside"
exec setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups dnsmasq --keep-in-foreground --conf-file=/dev/null --no-hosts --pid-file= --filter-AAAA`;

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
export function domainGatewaySpec({ subnet, closed }: GatewayPlace, allow: string[], mirrors: Mirror[]): ContainerSpec {
  const { dnsmasq, haproxy } = gatewayConfig({ address: gatewayAddress(subnet), allow, mirrors, closed });
  return {
    ...COMMON,
    command: ["sh", "-c", DOMAINS_SCRIPT],
    envs: [`DNSMASQ_CONFIG=${dnsmasq}`, `HAPROXY_CONFIG=${haproxy}`],
    user: `${NOBODY}:${NOBODY}`,
    tmpfs: { "/tmp": "size=1m" },
    capabilities: capabilitySet([]),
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
