/** What the cluster is set to now, in the provider's terms, so that the same rules judge it. Defaults are Proxmox's own. */
import { type Props, type Resource, UNKNOWN } from "../../../policy-packs/graph.js";
import * as types from "../../../policy-packs/rules/proxmox/types.js";
import type { Api, Fields } from "./api.js";
import { type LiveVm, nicsOf } from "./inventory.js";

/** Within a list such as a NIC's, Proxmox also takes `off`, `no` and `false`. */
export function isOn(value: unknown, unset: boolean): boolean {
  return value === undefined ? unset : !/^(0|off|no|false)?$/i.test(`${value}`);
}

export function resource(type: string | undefined, name: string, props: Props): Resource {
  return { urn: `${type}::${name}::${String(props.vmId ?? "")}`, type: `${type}`, name, props };
}

export async function rulesAt(api: Api, path: string): Promise<Props[]> {
  const rules = (await api.list(path)).sort((a, b) => Number(a.pos) - Number(b.pos));
  return rules.map(({ type, action, enable, errors, iface, source, dest, proto, dport, sport, macro }) => ({
    ...(type === "group" ? { securityGroup: action } : { type, action }),
    iface,
    source,
    dest,
    proto,
    macro,
    dport: dport?.toString(),
    sport: sport?.toString(),
    // Proxmox skips a rule that has errors.
    enabled: isOn(enable, false) && (errors ? UNKNOWN : true),
  }));
}

export async function namedSets(api: Api, base: string, name: string, scope: Props): Promise<Resource[]> {
  const [ipsets, aliases] = await Promise.all([api.list(`${base}/ipset`), api.list(`${base}/aliases`)]);
  const read = async (ipset: Fields): Promise<Resource> => {
    const entries = await api.list(`${base}/ipset/${ipset.name}`);
    const cidrs = entries.map(({ cidr, nomatch, errors }) => ({
      name: errors ? UNKNOWN : cidr,
      nomatch: isOn(nomatch, false),
    }));
    return resource(types.IPSET, `${name} ${ipset.name}`, { ...scope, name: ipset.name, cidrs });
  };
  return [
    ...(await Promise.all(ipsets.map(read))),
    ...aliases.map((alias) =>
      resource(types.ALIAS, `${name} ${alias.name}`, { ...scope, name: alias.name, cidr: alias.cidr }),
    ),
  ];
}

export async function livePlatform(api: Api, nodes: string[]): Promise<Resource[]> {
  const base = "/cluster/firewall";
  const [options, rules, sets, groups] = await Promise.all([
    api.get(`${base}/options`),
    rulesAt(api, `${base}/rules`),
    namedSets(api, base, "the datacenter's", {}),
    api.list(`${base}/groups`),
  ]);
  const ofGroup = async ({ group }: Fields): Promise<Resource[]> => [
    resource(types.SECURITY_GROUP, `the group ${group}`, {
      name: group,
      rules: await rulesAt(api, `${base}/groups/${group}`),
    }),
  ];
  const ofNode = async (nodeName: string): Promise<Resource[]> => {
    const { enable, nftables } = await api.get(`/nodes/${nodeName}/firewall/options`);
    return [
      resource(types.NODE_FIREWALLS[0], `node ${nodeName}`, {
        nodeName,
        enabled: isOn(enable, true),
        nftables: isOn(nftables, false),
      }),
      resource(types.RULES, `node ${nodeName}`, {
        nodeName,
        rules: await rulesAt(api, `/nodes/${nodeName}/firewall/rules`),
      }),
    ];
  };
  const switches = {
    enabled: isOn(options.enable, false),
    ebtables: isOn(options.ebtables, true),
    inputPolicy: options.policy_in,
  };
  return [
    resource(types.DATACENTER, "the datacenter", switches),
    resource(types.RULES, "the datacenter", { rules }),
    ...sets,
    ...(await Promise.all([...groups.map(ofGroup), ...[...new Set(nodes)].map(ofNode)])).flat(),
  ];
}

/** The applied configuration, which is what the node runs. */
export async function liveNetworks(api: Api, vms: LiveVm[]): Promise<Resource[]> {
  const bridges = new Set(vms.flatMap(nicsOf).map(({ bridge }) => bridge));
  const [zones, all] = await Promise.all([
    api.list("/cluster/sdn/zones", { running: 1 }),
    api.list("/cluster/sdn/vnets", { running: 1 }),
  ]);
  const vnets = all.filter(({ vnet }) => bridges.has(`${vnet}`));
  const ofVnet = async ({ vnet, zone, tag, vlanaware }: Fields): Promise<Resource[]> => [
    resource(types.VNETS[0], `vnet ${vnet}`, { resourceId: vnet, zone, tag, vlanAware: isOn(vlanaware, false) }),
    ...(await api.list(`/cluster/sdn/vnets/${vnet}/subnets`, { running: 1 })).map(({ cidr, gateway, snat, ...more }) =>
      resource(types.SUBNETS[0], `subnet ${cidr}`, {
        vnet,
        cidr,
        gateway,
        snat: isOn(snat, false),
        dhcpDnsServer: more["dhcp-dns-server"],
      }),
    ),
  ];
  return [
    ...zones
      .filter(({ zone }) => vnets.some((vnet) => vnet.zone === zone))
      .map(({ zone, type, dhcp }) =>
        resource((type === "simple" ? types.SIMPLE_ZONES : types.WIDE_ZONES)[0], `zone ${zone}`, {
          resourceId: zone,
          dhcp,
        }),
      ),
    ...(await Promise.all(vnets.map(ofVnet))).flat(),
  ];
}
