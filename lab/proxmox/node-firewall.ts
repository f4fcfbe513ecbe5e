/**
 * A model of Proxmox's firewall in nftables: the switches, IP sets, literal addresses and ports, with no aliases, groups or
 * macros. As in Proxmox, the kernel shows only untagged IP frames to the rules, and other frames meet a filter of their own.
 */
import { type Cluster, type Fields, type Firewall, type Nic, nicsOf } from "./cluster.js";

const FROM_GUEST = 1;
const TO_GUEST = 2;
const NEIGHBOUR_DISCOVERY = "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert }";
const MANAGEMENT_PORTS = "{ 22, 3128, 5900-5999, 8006 }";
const ETHER_TYPES: Record<string, string> = { ARP: "arp", IPv4: "ip", IPv6: "ip6" };

const isOn = (value: unknown, unset: boolean): boolean => (value === undefined ? unset : value !== 0);
const when = (condition: unknown, ...lines: string[]): string[] => (condition ? lines : []);
const chain = (name: string, lines: string[]): string => `chain ${name} {\n${lines.join("\n")}\n}`;
const verdictOf = (action: unknown): string => (action === "ACCEPT" ? "accept" : "drop");
const members = ({ ipsets }: Firewall, name: string): string[] => (ipsets[name] ?? []).map(({ cidr }) => `${cidr}`);

function addressMatch(side: string, addresses: unknown): string {
  return addresses ? `${`${addresses}`.includes(":") ? "ip6" : "ip"} ${side} { ${addresses} }` : "";
}

function ruleLine({ source, dest, proto, dport, action }: Fields): string {
  return [
    addressMatch("saddr", source),
    addressMatch("daddr", dest),
    proto ? `meta l4proto ${proto}` : "",
    dport ? `th dport { ${`${dport}`.replaceAll(":", "-")} }` : "",
    verdictOf(action),
  ].join(" ");
}

const enabledRules = ({ rules }: Firewall, direction: string): Fields[] =>
  rules.filter(({ enable, type }) => enable && type === direction);

function guestChains(firewall: Firewall, { port, name, mac }: Nic): string[] {
  const { options } = firewall;
  const sources = members(firewall, `ipfilter-${name}`);
  const rules = (direction: string): string[] =>
    enabledRules(firewall, direction)
      .filter(({ iface = name }) => iface === name)
      .map(ruleLine);
  const outward = [
    ...when(isOn(options.dhcp, true), "udp sport 68 udp dport 67 accept"),
    ...when(isOn(options.macfilter, true), `ether saddr != ${mac} drop`),
    ...when(!options.radv, "icmpv6 type nd-router-advert drop"),
    ...when(sources.length > 0, `ip saddr != { ${sources} } drop`),
    ...when(sources.length === 0 && options.ipfilter, "meta nfproto ipv4 drop"),
    ...when(isOn(options.ndp, true), `${NEIGHBOUR_DISCOVERY} accept`),
    ...rules("out"),
    verdictOf(options.policy_out ?? "ACCEPT"),
  ];
  const inward = [
    ...when(isOn(options.ndp, true), `${NEIGHBOUR_DISCOVERY} accept`),
    ...rules("in"),
    verdictOf(options.policy_in),
  ];
  return [chain(`out${port}`, outward), chain(`in${port}`, inward)];
}

function frameRules(firewall: Firewall, { port, name, mac }: Nic): string[] {
  const { macfilter, layer2_protocols: protocols } = firewall.options;
  const sources = members(firewall, `ipfilter-${name}`);
  const types = `${protocols}`.split(",").map((protocol) => ETHER_TYPES[protocol] ?? "vlan");
  return [
    ...when(isOn(macfilter, true), `ether saddr != ${mac} drop`),
    ...when(sources.length > 0, `ether type arp arp saddr ip != { ${sources} } drop`),
    ...when(protocols, `ether type != { ${types} } drop`),
  ].map((line) => `iifname tap${port} ${line}`);
}

function nodeRules({ node, datacenter }: Cluster): string[] {
  const rules = [...enabledRules(node, "in"), ...enabledRules(datacenter, "in")];
  return [
    "iifname lo accept",
    "ct state established,related accept",
    `${NEIGHBOUR_DISCOVERY} accept`,
    "icmpv6 type nd-router-advert accept",
    ...rules.map((rule) => `${rule.iface ? `iifname ${rule.iface}` : ""} ${ruleLine(rule)}`),
    ...members(datacenter, "management").map((cidr) => `ip saddr ${cidr} tcp dport ${MANAGEMENT_PORTS} accept`),
    verdictOf(datacenter.options.policy_in),
  ];
}

/** The whole ruleset, as a script that replaces the one before it. */
export function firewallOf(cluster: Cluster): string {
  const { enable, ebtables } = cluster.datacenter.options;
  const filtered = [...cluster.vms]
    .filter(([, { firewall }]) => enable && firewall.options.enable)
    .flatMap(([id, vm]) => nicsOf(id, vm).map((nic) => ({ nic, firewall: vm.firewall })))
    .filter(({ nic }) => nic.hasFirewall);

  const frames = chain("frames", [
    "type filter hook prerouting priority -300;",
    `iifname "tap*" meta mark set ${FROM_GUEST}`,
    `iifname "fwln*" meta mark set ${TO_GUEST}`,
    "ether type { ip, ip6 } accept",
    ...filtered.flatMap(({ firewall, nic }) => (isOn(ebtables, true) ? frameRules(firewall, nic) : [])),
  ]);
  const packets = [
    // A packet is tracked on the VM's own bridge apart from where the node translates it.
    chain("zones", ["type filter hook prerouting priority raw;", 'iifname "fwbr*" ct zone set 1']),
    ...filtered.flatMap(({ firewall, nic }) => guestChains(firewall, nic)),
    chain("forward", [
      "type filter hook forward priority filter;",
      "ct state established,related accept",
      ...filtered.flatMap(({ nic: { port } }) => [
        `iifname fwbr${port} meta mark ${FROM_GUEST} jump out${port}`,
        `iifname fwbr${port} meta mark ${TO_GUEST} jump in${port}`,
      ]),
    ]),
    chain("input", [
      "type filter hook input priority filter;",
      ...when(enable && isOn(cluster.node.options.enable, true), ...nodeRules(cluster)),
    ]),
  ];
  const replace = (table: string, body: string): string =>
    `add table ${table}\ndelete table ${table}\ntable ${table} {\n${body}\n}\n`;
  return replace("bridge firewall", frames) + replace("inet firewall", packets.join("\n"));
}
