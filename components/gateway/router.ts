import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../core/addresses.js";

export interface RouterOptions {
  /** The sandbox's IPv4 subnet. */
  subnet: string;
  /** Public IPv4 addresses to refuse as well, such as the host's own. */
  closed?: readonly string[];
}

/** Counts the rejected packets by address and port. A full set counts no more, and the packets are still rejected. */
export const BLOCKED_SET = "blocked";

/** The nftables rules of the N0 gateway: NAT to public addresses, DNS on the gateway itself, and nothing else. */
export function routerRules({ subnet, closed = [] }: RouterOptions): string {
  const list = (set: AddressSet): string => set.intersect(ALL_IPV4).toCidrs().join(", ");
  return `define sandbox = { ${list(AddressSet.of(subnet))} }
define closed = { ${list(NON_PUBLIC.union(AddressSet.of(...closed)))} }
table inet gateway {
  set ${BLOCKED_SET} {
    type ipv4_addr . inet_service; flags dynamic; size 4096;
  }
  chain input {
    type filter hook input priority filter; policy drop;
    iif lo accept
    ct state established,related accept
    ip saddr $sandbox meta l4proto { tcp, udp } th dport 53 accept
    ip saddr $sandbox meta l4proto { tcp, udp } update @${BLOCKED_SET} { ip daddr . th dport counter }
    ip saddr $sandbox reject with icmpx no-route
  }
  chain forward {
    type filter hook forward priority filter; policy drop;
    ct state established,related accept
    ip saddr $sandbox ip daddr $closed meta l4proto { tcp, udp } update @${BLOCKED_SET} { ip daddr . th dport counter }
    ip saddr $sandbox ip daddr $closed reject with icmpx no-route
    ip saddr $sandbox accept
  }
  chain postrouting {
    type nat hook postrouting priority srcnat;
    ip saddr $sandbox masquerade
  }
}
`;
}
