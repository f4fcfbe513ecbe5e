/** A VM as it is now, in the provider's terms. */
import { vmOfSnippet } from "../../../core/backends/proxmox/ids.js";
import { describeVm } from "../../../core/backends/proxmox/labels.js";
import { LABELS } from "../../../core/ownership.js";
import type { Props, Resource } from "../../../policy-packs/graph.js";
import * as types from "../../../policy-packs/rules/proxmox/types.js";
import type { Api, Fields } from "./api.js";
import { type LiveVm, nicsOf } from "./inventory.js";
import { isOn, namedSets, resource, rulesAt } from "./live-graph.js";
import { DRIVE_SLOT, type Drive, drivesOf, isOwnVolume, mainSetting, settingsIn } from "./vm-config.js";

/** Keys that are read below, and keys that give a VM nothing of its node. */
const UNDERSTOOD = new RegExp(
  `^(${`net\\d+ ipconfig\\d+ hostpci\\d+ usb\\d+ virtiofs\\d+ serial\\d+ rng0 args hookscript vga ivshmem acpi affinity agent
  allow-ksm autostart balloon bios boot bootdisk cicustom cipassword citype ciupgrade ciuser cores cpu cpulimit cpuunits
  description digest hotplug keyboard kvm localtime lock machine memory meta name nameserver numa onboot ostype parent
  protection reboot scsihw searchdomain shares smbios1 sockets sshkeys startup tablet tags template vcpus vmgenid watchdog`
    .split(/\s+/)
    .join("|")})$`,
);

function nicAt(config: Fields, slot: number): Props {
  const { bridge, firewall, tag, trunks } = settingsIn(config[`net${slot}`]);
  return {
    enabled: `net${slot}` in config,
    // With no bridge, QEMU's own NAT connects the NIC.
    bridge: bridge ?? "QEMU's user network",
    firewall: isOn(firewall, false),
    vlanId: tag,
    trunks,
  };
}

function cloudInitOf(config: Fields, slots: number[], readBack: string | undefined): Props {
  const { user, vendor, meta, network } = settingsIn(config.cicustom);
  // The API cannot read a snippet. One that sandfleet wrote was judged before it was uploaded.
  const strangersUserData = user !== undefined && vmOfSnippet(user) === undefined ? user : undefined;
  const hasLogin = config.cipassword !== undefined || config.sshkeys !== undefined;
  return {
    userDataFileId: readBack ?? strangersUserData,
    vendorDataFileId: vendor,
    metaDataFileId: meta,
    networkDataFileId: network,
    userAccount: hasLogin ? { password: config.cipassword, keys: [config.sshkeys] } : undefined,
    dns: { servers: config.nameserver === undefined ? [] : `${config.nameserver}`.split(/[\s,;]+/) },
    ipConfigs: slots.map((slot) => {
      const { ip, gw } = settingsIn(config[`ipconfig${slot}`]);
      return { ipv4: { address: ip, gateway: gw } };
    }),
  };
}

/** The drives that are neither empty nor the VM's own, as inputs that the rules judge. */
function foreignDrives({ id, config }: LiveVm): Props[] {
  const isIso = ({ isDisc, storage, volume }: Drive): boolean => isDisc && volume.startsWith(`${storage}:iso/`);
  return drivesOf(config)
    .filter((drive) => drive.volume !== "none" && !isOwnVolume(drive, id))
    .map((drive) => (isIso(drive) ? { fileId: drive.volume } : { pathInDatastore: drive.volume }));
}

function vmProps(vm: LiveVm, readBack: string | undefined): Props {
  const { config } = vm;
  const keys = Object.keys(config);
  const valuesOf = (pattern: RegExp): string[] =>
    keys.filter((key) => pattern.test(key)).map((key) => `${config[key]}`);
  const notUnderstood = keys.filter((key) => !UNDERSTOOD.test(key) && !DRIVE_SLOT.test(key));
  const slotCount = Math.max(0, ...nicsOf(vm).map(({ slot }) => slot + 1));
  const slots = Array.from({ length: slotCount }, (_, slot) => slot);
  return {
    ...Object.fromEntries(notUnderstood.map((key) => [`config.${key}`, true])),
    nodeName: vm.node,
    vmId: vm.id,
    // A harness's samples have sandbox labels of their own, and share their templates' gateway.
    description: describeVm({ [LABELS.service]: vm.labels[LABELS.service] ?? "" }),
    // Proxmox does not record of what.
    clone: { full: false },
    started: false,
    networkDevices: slots.map((slot) => nicAt(config, slot)),
    initialization: cloudInitOf(config, slots, readBack),
    hostpcis: valuesOf(/^hostpci\d/).map((id) => ({ id })),
    usbs: valuesOf(/^usb\d/).map((host) => ({ host })),
    virtiofs: valuesOf(/^virtiofs\d/).map((mapping) => ({ mapping })),
    serialDevices: valuesOf(/^serial\d/).map((device) => ({ device })),
    rngs: valuesOf(/^rng\d/).map((rng) => ({ source: mainSetting(rng, "source") })),
    disks: foreignDrives(vm),
    memory: { shared: config.ivshmem && 1 },
    vga: { type: mainSetting(config.vga, "type"), clipboard: settingsIn(config.vga).clipboard },
    kvmArguments: config.args,
    hookScriptFileId: config.hookscript,
  };
}

function firewallSwitches(options: Fields): Props {
  return {
    enabled: isOn(options.enable, false),
    inputPolicy: options.policy_in,
    outputPolicy: options.policy_out,
    ipfilter: isOn(options.ipfilter, false),
    macfilter: isOn(options.macfilter, true),
    dhcp: isOn(options.dhcp, true),
    ndp: isOn(options.ndp, true),
    radv: isOn(options.radv, false),
    layer2Protocols: options.layer2_protocols ?? "any",
  };
}

/** `userData` is what the guest itself says that it booted with. */
export async function liveVm(api: Api, vm: LiveVm, userData?: string): Promise<Resource[]> {
  const name = `${vm.labels[LABELS.sandbox]}/${vm.labels[LABELS.service]}`;
  const base = `${vm.path}/firewall`;
  const scope = { nodeName: vm.node, vmId: vm.id };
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
  return [
    resource(types.VM, name, vmProps(vm, userData === undefined ? undefined : `live:snippets/${vm.id}`)),
    ...(userData === undefined ? [] : [resource(types.FILE, name, file)]),
    resource(types.OPTIONS, name, { ...scope, ...firewallSwitches(options) }),
    resource(types.RULES, name, { ...scope, rules }),
    ...sets,
  ];
}
