/** What the cluster is set to now, in the provider's terms, so that the same rules judge it. Defaults are Proxmox's own. */
import { LABELS } from "../../../core/ownership.js";
import { type Props, type Resource, UNKNOWN } from "../../../policy-packs/graph.js";
import * as types from "../../../policy-packs/rules/proxmox/types.js";
import type { Api, Fields } from "./api.js";
import { type LiveVm, nicsOf, settingsIn } from "./inventory.js";

const isOn = (value: unknown, unset: boolean): boolean => (value === undefined ? unset : Number(value) !== 0);

function resource(type: string | undefined, name: string, props: Props): Resource {
  return { urn: `${type}::${name}::${String(props.vmId ?? "")}`, type: `${type}`, name, props };
}

async function rulesAt(api: Api, path: string): Promise<Props[]> {
  const rules = (await api.list(path)).sort((a, b) => Number(a.pos) - Number(b.pos));
  return rules.map(({ type, action, enable, errors, iface, source, dest, proto, dport, sport, macro }) => ({
    ...(type === "group" ? { securityGroup: action } : { type, action }),
    ...{ iface, source, dest, proto, macro, dport: dport?.toString(), sport: sport?.toString() },
    // Proxmox skips a rule that has errors.
    enabled: isOn(enable, false) && (errors ? UNKNOWN : true),
  }));
}

async function namedSets(api: Api, base: string, name: string, scope: Props): Promise<Resource[]> {
  const [ipsets, aliases] = await Promise.all([api.list(`${base}/ipset`), api.list(`${base}/aliases`)]);
  const read = async (ipset: Fields): Promise<Resource> => {
    const entries = await api.list(`${base}/ipset/${ipset.name}`);
    const cidrs = entries.map(({ cidr, nomatch }) => ({ name: cidr, nomatch: isOn(nomatch, false) }));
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

const DISK = /^(ide|sata|scsi|virtio|efidisk|tpmstate|unused)\d+$/;
/** Keys that are read below, and keys that give a VM nothing of its node. */
const UNDERSTOOD = new RegExp(
  `^(${`net\\d+ ipconfig\\d+ hostpci\\d+ usb\\d+ virtiofs\\d+ serial\\d+ rng0 args hookscript vga ivshmem acpi affinity agent
  allow-ksm autostart balloon bios boot bootdisk cicustom cipassword citype ciupgrade ciuser cores cpu cpulimit cpuunits
  description digest hotplug keyboard kvm localtime lock machine memory meta name nameserver numa onboot ostype parent
  protection reboot scsihw searchdomain shares smbios1 sockets sshkeys startup tablet tags template vcpus vmgenid watchdog`
    .split(/\s+/)
    .join("|")})$`,
);

function vmProps(vm: LiveVm, userDataFileId: string | undefined): Props {
  const { config } = vm;
  const keyed = (pattern: RegExp): string[] =>
    Object.keys(config)
      .filter((key) => pattern.test(key))
      .map((key) => `${config[key]}`);
  const slots = Array.from({ length: Math.max(0, ...nicsOf(vm).map(({ slot }) => slot + 1)) }, (_, slot) => slot);
  const nicAt = (slot: number): Props => {
    const { bridge, firewall, tag, trunks } = settingsIn(config[`net${slot}`]);
    // With no bridge, QEMU's own NAT connects the NIC.
    return {
      enabled: `net${slot}` in config,
      bridge: bridge ?? "QEMU's user network",
      firewall: isOn(firewall, false),
      vlanId: tag,
      trunks,
    };
  };
  const firstOf = (list: string): string => `${list.split(",")[0]}`.replace(/^\w+=/, "");
  return {
    ...Object.fromEntries(
      Object.keys(config)
        .filter((key) => !UNDERSTOOD.test(key) && !DISK.test(key))
        .map((key) => [`config.${key}`, true]),
    ),
    nodeName: vm.node,
    vmId: vm.id,
    started: false,
    networkDevices: slots.map(nicAt),
    initialization: {
      userDataFileId,
      ipConfigs: slots.map((slot) => ({ ipv4: { address: settingsIn(config[`ipconfig${slot}`]).ip } })),
    },
    hostpcis: keyed(/^hostpci\d/).map((id) => ({ id })),
    usbs: keyed(/^usb\d/).map((host) => ({ host })),
    virtiofs: keyed(/^virtiofs\d/).map((mapping) => ({ mapping })),
    serialDevices: keyed(/^serial\d/).map((device) => ({ device })),
    rngs: keyed(/^rng\d/).map((rng) => ({ source: settingsIn(rng).source ?? firstOf(rng) })),
    disks: keyed(DISK)
      .map(firstOf)
      .filter((volume) => volume !== "none" && !/^[\w.-]+:[^/]/.test(volume))
      .map((pathInDatastore) => ({ pathInDatastore })),
    memory: { shared: config.ivshmem && 1 },
    vga: { type: config.vga && firstOf(`${config.vga}`), clipboard: settingsIn(config.vga).clipboard },
    kvmArguments: config.args,
    hookScriptFileId: config.hookscript,
  };
}

/** `userData` is what the guest itself says that it booted with: the API cannot read a snippet. */
export async function liveVm(api: Api, vm: LiveVm, userData?: string): Promise<Resource[]> {
  const name = `${vm.labels[LABELS.sandbox]}/${vm.labels[LABELS.service]}`;
  const [base, scope] = [`${vm.path}/firewall`, { nodeName: vm.node, vmId: vm.id }];
  const [options, rules, sets] = await Promise.all([
    api.get(`${base}/options`),
    rulesAt(api, `${base}/rules`),
    namedSets(api, base, name, scope),
  ]);
  const file = {
    nodeName: vm.node,
    datastoreId: "live",
    contentType: "snippets",
    sourceRaw: { fileName: `${vm.id}`, data: userData },
  };
  const switches = {
    ...{ inputPolicy: options.policy_in, outputPolicy: options.policy_out },
    ...{
      enabled: isOn(options.enable, false),
      ipfilter: isOn(options.ipfilter, false),
      radv: isOn(options.radv, false),
    },
    ...{ macfilter: isOn(options.macfilter, true), dhcp: isOn(options.dhcp, true), ndp: isOn(options.ndp, true) },
  };
  return [
    resource(types.VM, name, vmProps(vm, userData === undefined ? undefined : `live:snippets/${vm.id}`)),
    ...(userData === undefined ? [] : [resource(types.FILE, name, file)]),
    resource(types.OPTIONS, name, { ...scope, ...switches }),
    resource(types.RULES, name, { ...scope, rules }),
    ...sets,
  ];
}
