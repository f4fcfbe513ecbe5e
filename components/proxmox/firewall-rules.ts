/** VM firewall rules, over policies that drop. The first rule that matches decides. */
import { AddressSet, ALL_IPV4, NON_PUBLIC } from "../../core/addresses.js";
import { nodeAddress } from "../../core/backends/proxmox/layout.js";
import type { Mirror } from "../../core/domains.js";
import type { ProxmoxFirewallRule, ProxmoxNic } from "./proxmox-vm.js";

type Match = Omit<ProxmoxFirewallRule, "type" | "action" | "iface" | "comment">;

function rule(type: string, action: string, iface: string, match: Match, comment: string): ProxmoxFirewallRule {
  return { type, action, iface, ...match, comment };
}

function closeNonPublic(iface: string, hostAddresses: readonly string[]): ProxmoxFirewallRule[] {
  const drop = (set: AddressSet, comment: string): ProxmoxFirewallRule[] =>
    set.isEmpty ? [] : [rule("out", "DROP", iface, { dest: set.toCidrs().join(",") }, comment)];
  return [
    ...drop(NON_PUBLIC.intersect(ALL_IPV4), "private ranges and metadata services"),
    ...drop(AddressSet.of(...hostAddresses), "the cluster"),
  ];
}

export function guestRules(nics: readonly ProxmoxNic[], hostAddresses: readonly string[] = []): ProxmoxFirewallRule[] {
  return nics.flatMap(({ subnet, routed }, index) => {
    const iface = `net${index}`;
    const peers = [
      rule("in", "ACCEPT", iface, { source: subnet }, "the sandbox"),
      rule("out", "ACCEPT", iface, { dest: subnet }, "the sandbox"),
    ];
    if (!routed) return peers;
    return [
      rule("out", "DROP", iface, { dest: nodeAddress(subnet) }, "the node"),
      ...peers,
      ...closeNonPublic(iface, hostAddresses),
      rule("out", "ACCEPT", iface, { dest: "0.0.0.0/0" }, "the internet"),
    ];
  });
}

export interface GatewayTraffic {
  /** The first NIC; the second is the uplink. */
  inside: ProxmoxNic;
  nameservers: readonly string[];
  mirrors: readonly Mirror[];
  hostAddresses: readonly string[];
  /** The uplink's subnet, which no mirror's range may open. */
  uplinkSubnet: string;
}

export function gatewayRules(traffic: GatewayTraffic): ProxmoxFirewallRule[] {
  const { inside, nameservers, mirrors, hostAddresses, uplinkSubnet } = traffic;
  const fromSandbox = { source: inside.subnet, dest: inside.address };
  const ports = [...new Set([53, 80, 443, ...mirrors.map(({ port }) => port)])];
  return [
    rule("in", "ACCEPT", "net0", { ...fromSandbox, proto: "udp", dport: "53" }, "DNS"),
    ...ports.map((port) => rule("in", "ACCEPT", "net0", { ...fromSandbox, proto: "tcp", dport: `${port}` }, "service")),
    rule("out", "DROP", "net1", { dest: [uplinkSubnet, ...hostAddresses].join(",") }, "the cluster"),
    ...["udp", "tcp"].map((proto) =>
      rule("out", "ACCEPT", "net1", { dest: nameservers.join(","), proto, dport: "53" }, "resolvers"),
    ),
    ...mirrors.map(({ name, range, port }) =>
      rule("out", "ACCEPT", "net1", { dest: range, proto: "tcp", dport: `${port}` }, name),
    ),
    ...closeNonPublic("net1", []),
    rule("out", "ACCEPT", "net1", { dest: "0.0.0.0/0", proto: "tcp", dport: "80,443" }, "allowed sites"),
  ];
}
