/** Stacks that look closed, and that Proxmox or its provider would read otherwise. */
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { judge } from "../../../policy-packs/judge.js";
import { graphOfStates } from "../../../policy-packs/sources/pulumi.js";
import {
  acl,
  add,
  both,
  type Change,
  changed,
  edit,
  find,
  first,
  GATEWAY_RULES,
  OPTIONS,
  out,
  PLANS,
  RULES,
  remove,
  set,
  type Tree,
  VM,
} from "./changes.js";
import { example, type Level, rejections, UNSEEN } from "./plans.js";

type Case = [rule: string, Level, what: string, Change];

const GATEWAY = "VmLegacy gateway";
const IPSET = "firewall/ipsetLegacy:IpsetLegacy";
const ALIAS = "firewall/aliasLegacy:AliasLegacy";
const FILE = "index/fileLegacy:FileLegacy";
const inputsOf = (level: Level, which: string) => find(PLANS[level], which).inputs as Tree;
const addressOf = (level: Level, vm: string) => (inputsOf(level, `IpsetLegacy ${vm}.net0`).cidrs as Tree[])[0]?.name;

const PRIVATE_RANGES = `${(inputsOf("N0", RULES).rules as Tree[])[3]?.dest}`;
const entries = (ranges: string) => ranges.split(",").map((name) => ({ name }));
const ofVm =
  (type: string, inputs: Tree): Change =>
  (states) =>
    add(type, { nodeName: "pve", vmId: find(states, VM).inputs?.vmId, ...inputs })(states);
const group = (name: string, rules: object[]) =>
  add("cluster/firewall/security/groupLegacy:GroupLegacy", { name, rules });
/** At N0, rule 3 drops the private ranges. */
const dropsBy = (dest: string) => set(RULES, "rules.3.dest", dest);
const dropsInGroup = (name: string) => set(RULES, "rules.3", { securityGroup: name });
const drop = (dest: string) => ({ type: "out", action: "DROP", dest });

const throughAnotherProvider =
  (change: Change, which = ""): Change =>
  (states) => {
    const urn = "urn:pulumi:a::b::pulumi:providers:proxmoxve::other";
    states.unshift({
      urn,
      type: "pulumi:providers:proxmoxve",
      custom: true,
      inputs: { endpoint: "https://other.test" },
    });
    change(states);
    Object.assign((which ? find(states, which) : states.at(-1)) ?? {}, { provider: `${urn}::${UNSEEN}` });
  };
const nothing: Change = () => {};

const NAMES: Case[] = [
  [
    "egress",
    "N0",
    "a set on the node, which has none",
    both(add(IPSET, { nodeName: "pve", name: "closed", cidrs: entries(PRIVATE_RANGES) }), dropsBy("+closed")),
  ],
  [
    "egress",
    "N0",
    "a group's DROP by a set that only the VM has",
    both(
      ofVm(IPSET, { name: "closed", cidrs: entries(PRIVATE_RANGES) }),
      group("guard", [drop("+closed")]),
      dropsInGroup("guard"),
    ),
  ],
  [
    "egress",
    "N2",
    "a group's ACCEPT by an alias that the VM and the datacenter both have",
    both(
      ofVm(ALIAS, { name: "peer", cidr: addressOf("N2", "default") }),
      add(ALIAS, { name: "peer", cidr: "192.0.2.0/24" }),
      group("open", [out({ dest: "peer" })]),
      first(RULES, { securityGroup: "open" }),
    ),
  ],
  [
    "egress",
    "N2",
    "a datacenter's set whose alias the VM also has",
    both(
      ofVm(ALIAS, { name: "peer", cidr: addressOf("N2", "default") }),
      add(ALIAS, { name: "peer", cidr: "192.0.2.0/24" }),
      add(IPSET, { name: "peers", cidrs: entries("peer") }),
      first(RULES, out({ dest: "+peers" })),
    ),
  ],
  ["egress", "N0", "+management, which also holds the nodes' network", first(RULES, out({ dest: "+management" }))],
  [
    "egress",
    "N0",
    "a set named with a capital",
    both(add(IPSET, { name: "Closed", cidrs: entries(PRIVATE_RANGES) }), dropsBy("+Closed")),
  ],
  ["egress", "N0", "a group named with a capital", both(group("Guard", [drop(PRIVATE_RANGES)]), dropsInGroup("Guard"))],
  [
    "egress",
    "N0",
    "a set that one with an unseen name may hide",
    both(
      add(IPSET, { name: "closed", cidrs: entries(PRIVATE_RANGES) }),
      ofVm(IPSET, { name: UNSEEN, cidrs: [] }),
      dropsBy("+closed"),
    ),
  ],
  [
    "egress",
    "N0",
    "a set that another provider may have made first",
    both(
      add(IPSET, { name: "closed", cidrs: entries(PRIVATE_RANGES) }),
      throughAnotherProvider(add(IPSET, { name: "closed" })),
      dropsBy("+closed"),
    ),
  ],
  [
    "egress",
    "N0",
    "a set of 0.0.0.0/0, which Proxmox leaves empty",
    both(add(IPSET, { name: "all", cidrs: entries("0.0.0.0/0") }), dropsBy("+all")),
  ],
  ["egress", "N0", "a DROP of a range with host bits", dropsBy(PRIVATE_RANGES.replace("10.0.0.0/8", "10.0.0.1/8"))],
  [
    "egress",
    "N1",
    "a port in octal",
    first(GATEWAY_RULES, out({ iface: "net1", dest: "203.0.113.9", proto: "tcp", dport: "0443" })),
  ],
  [
    "ip-filter",
    "N2",
    "a second filter in capitals",
    ofVm(IPSET, { name: "IPFILTER-net0", cidrs: entries("10.0.0.0/8") }),
  ],
  [
    "ip-filter",
    "N2",
    "an alias in the filter",
    both(
      ofVm(ALIAS, { name: "self", cidr: addressOf("N2", "default") }),
      set("IpsetLegacy default.net0", "cidrs.0.name", "self"),
    ),
  ],
  ["node-closed", "N2", "sandboxes as local_network", add(ALIAS, { name: "Local_Network", cidr: "10.0.0.0/8" })],
  [
    "node-closed",
    "N2",
    "a rule for a VM's own bridge",
    first("RulesLegacy /pve", { type: "in", action: "ACCEPT", iface: "fwbr100i0" }),
  ],
  ["known-inputs", "N2", "a line break in a set's comment", set("IpsetLegacy default.net0", "comment", "a\n[RULES]")],
];

const GUARDS: Case[] = [
  [
    "known-inputs",
    "N2",
    "a snippet written over a firewall",
    add(FILE, { sourceRaw: { fileName: "../../../../etc/pve/firewall/cluster.fw" } }),
  ],
  [
    "datacenter-firewall",
    "N2",
    "ebtables left out, which the provider sends as off",
    set("FirewallLegacy", "ebtables", undefined),
  ],
  ["datacenter-firewall", "N2", "the switch of another cluster", throughAnotherProvider(nothing, "FirewallLegacy")],
  ["node-closed", "N2", "the DROP of another cluster", throughAnotherProvider(nothing, "RulesLegacy /pve")],
  ["vm-firewall", "N2", "a clone that keeps its template's rules", remove(RULES)],
  ["vm-firewall", "N2", "tagged frames, as read from a node", set(OPTIONS, "layer2Protocols", "any")],
  [
    "egress",
    "N0",
    "the LAN as a second subnet",
    both(
      add("sdn/subnet:Subnet", { vnet: inputsOf("N0", "Vnet").resourceId, cidr: "192.168.1.0/24" }),
      first(RULES, out({ dest: "192.168.1.0/24" })),
    ),
  ],
  ["egress", "N0", "a subnet whose gateway lies outside it", set("Subnet", "gateway", "192.168.1.1")],
  [
    "sandbox-isolation",
    "N2",
    "two sandboxes by label on one vnet",
    edit<string>(VM, "description", (text) => text.replace("n2-0", "n2-9")),
  ],
];

const snippetName = (inputsOf("N1", "FileLegacy").sourceRaw as Tree).fileName;
const snippet = { nodeName: "pve", datastoreId: "local", contentType: "snippets" };
const GATEWAYS: Case[] = [
  [
    "gateway",
    "N1",
    "a download over its snippet",
    add("download/file:File", { ...snippet, url: `https://example.org/${snippetName}` }),
  ],
  [
    "gateway",
    "N1",
    "the guest as its resolver",
    set(GATEWAY, "initialization.dns.servers", [addressOf("N1", "default")]),
  ],
  ["gateway", "N1", "the node's resolvers", set(GATEWAY, "initialization.dns", undefined)],
  [
    "gateway",
    "N1",
    "two resolvers in one word",
    set(GATEWAY, "initialization.dns.servers", [`203.0.113.53 ${addressOf("N1", "default")}`]),
  ],
  [
    "gateway",
    "N1",
    "the guest as its router",
    set(GATEWAY, "initialization.ipConfigs.0.ipv4.gateway", addressOf("N1", "default")),
  ],
  ["gateway", "N1", "DHCP on its uplink", set(GATEWAY, "initialization.ipConfigs.1.ipv4", { address: "dhcp" })],
  [
    "gateway",
    "N1",
    "half of the internet on its inner link",
    edit<string>(GATEWAY, "initialization.ipConfigs.0.ipv4.address", (address) => address.replace("/26", "/1")),
  ],
  ["gateway", "N1", "a clone of the guest", set(GATEWAY, "clone.vmId", inputsOf("N1", VM).vmId)],
  ["gateway", "N1", "no label", set(GATEWAY, "description", undefined)],
  ["gateway", "N1", "the guest's labels", set(GATEWAY, "description", inputsOf("N1", VM).description)],
  ["gateway", "N1", "a guest with its label", set(VM, "description", inputsOf("N1", GATEWAY).description)],
  ["gateway", "N1", "an ISO", set(GATEWAY, "cdrom.fileId", "local:iso/seed.iso")],
  ["gateway", "N1", "Inspect's tag among others", set(GATEWAY, "tags", ["sandfleet;Inspect"])],
  ["gateway", "N1", "a snippet that may not be written", set("FileLegacy", "overwrite", UNSEEN)],
  [
    "gateway",
    "N1",
    "a second provider's snippet",
    throughAnotherProvider(add(FILE, { ...snippet, sourceRaw: { fileName: snippetName, data: "" } })),
  ],
  [
    "gateway",
    "N1",
    "a snippet named by its path",
    add(FILE, { ...snippet, sourceFile: { fileName: "", path: `a/${snippetName}` } }),
  ],
  [
    "egress",
    "N1",
    "connections from it into the sandbox",
    first(GATEWAY_RULES, out({ iface: "net0", dest: addressOf("N1", "default") })),
  ],
  ["known-inputs", "N1", "YAML in its search domain", set(GATEWAY, "initialization.dns.domain", "a' #")],
];

const DRIVES: Case[] = [
  ["no-passthrough", "N2", "a drive that is only called disabled", set(VM, "cdrom", { enabled: false })],
  ["no-passthrough", "N2", "the provider's default drive", set(VM, "cdrom", { fileId: "", interface: "ide3" })],
  ["no-passthrough", "N2", "another guest's disk as a disc", set(VM, "cdrom.fileId", "local-lvm:vm-100-disk-0")],
  ["no-passthrough", "N2", "a backup as a disc", set(VM, "cdrom.fileId", "local:backup/vzdump-qemu-100.vma")],
  [
    "no-passthrough",
    "N2",
    "a copy of another guest's disk",
    set(VM, "disks", [{ interface: "scsi1", fileId: "local-lvm:vm-100-disk-0" }]),
  ],
  [
    "known-inputs",
    "N2",
    "a volume in a storage's name",
    set(VM, "efiDisk", { datastoreId: "local-lvm:vm-100-disk-0,size=" }),
  ],
];

const toToken = (path: string, roleId: string) => acl({ path, roleId, tokenId: "sandfleet@pve!runs" });
const GRANTS: Case[] = [
  ["acl-scope", "N2", "a foreign pool", toToken("/pool/production", "SandfleetVms")],
  ["acl-scope", "N2", "a foreign storage", toToken("/storage/backups", "SandfleetDisks")],
  ["acl-scope", "N2", "a stranger", acl({ path: "/pool/sandfleet", roleId: "SandfleetVms", userId: "other@pam" })],
  ["acl-scope", "N2", "a stranger's group", acl({ path: "/pool/sandfleet", roleId: "SandfleetVms", groupId: "staff" })],
  [
    "acl-scope",
    "N2",
    "another token of the user",
    acl({ path: "/pool/sandfleet", roleId: "SandfleetVms", tokenId: "sandfleet@pve!old" }),
  ],
  [
    "acl-scope",
    "N2",
    "every VM, because a stranger is kept from them",
    both(acl({ path: "/vms", roleId: "NoAccess", userId: "other@pve" }), toToken("/vms", "SandfleetVms")),
  ],
  [
    "acl-scope",
    "N2",
    "a harmless role that is called Administrator",
    both(
      add("index/roleLegacy:RoleLegacy", { roleId: "Administrator", privileges: ["Sys.Audit"] }, "RoleLegacy"),
      toToken("/", "Administrator"),
    ),
  ],
  ["acl-scope", "N2", "use of the node's bridges", set("Acl localnetwork", "roleId", "PVESDNUser")],
  ["acl-scope", "N2", "a shield that may not propagate", set("Acl localnetwork", "propagate", UNSEEN)],
  [
    "acl-scope",
    "N2",
    "an inline shield, which does not propagate",
    both(
      remove("Acl localnetwork"),
      set("UserLegacy", "acls", [{ path: "/sdn/zones/localnetwork", roleId: "NoAccess" }]),
    ),
  ],
  ["acl-scope", "N2", "a VM in a foreign pool", set(VM, "poolId", "production")],
];

const KEY = `ghp_${"a".repeat(36)}`;
const withData = (data: string, more: Tree = {}) =>
  both(
    add(FILE, { ...snippet, sourceRaw: { fileName: "a.yaml", data }, ...more }),
    set(VM, "initialization.vendorDataFileId", "local:snippets/a.yaml"),
  );
const SECRETS: Case[] = [
  [
    "no-secrets",
    "N2",
    "a packed file",
    withData(`#cloud-config\nwrite_files:\n- encoding: gz+b64\n  content: ${gzipSync(KEY).toString("base64")}\n`),
  ],
  ["no-secrets", "N2", "data from a URL", withData("#include\nhttps://example.org/more\n")],
  ["no-secrets", "N2", "a seed in the firmware", set(VM, "smbios", { serial: "ds=nocloud;s=https://example.org/" })],
  ["no-secrets", "N2", "base64 in the firmware", set(VM, "smbios", { sku: Buffer.from(KEY).toString("base64") })],
  [
    "no-secrets",
    "N2",
    "a disk's serial number",
    set(VM, "disks", [{ interface: "scsi1", serial: `AKIA${"A".repeat(16)}` }]),
  ],
  ["no-secrets", "N2", "the search domain", set(VM, "initialization.dns.domain", `${KEY}.test`)],
  ["no-secrets", "N2", "the host name", set(VM, "name", `AKIA${"A".repeat(16)}`)],
  ["no-secrets", "N2", "a file of that name on another storage", withData("", { datastoreId: "other" })],
  ["no-secrets", "N2", "a file that may be there already", withData("", { overwrite: false })],
];

const rulesAgainst = (level: Level, change: Change, more = {}) =>
  rejections(changed(level, change), level, more).map(({ rule }) => rule);

describe.each(Object.entries({ NAMES, GUARDS, GATEWAYS, DRIVES, GRANTS, SECRETS }))("%s", (_, cases) => {
  test.each(cases)("proxmox-%s at %s rejects %s", (rule, level, _what, change) => {
    expect(rulesAgainst(level, change)).toContain(`proxmox-${rule}`);
  });
});

const withSettings = (proxmox: object = {}) => ({
  settings: { proxmox: { ...example("N1").settings.proxmox, ...proxmox } },
});

test.each<[...Case, object?]>([
  ["acl-scope", "N2", "a template that they do not list", toToken("/vms/100", "SandfleetClone")],
  ["acl-scope", "N2", "deleting from the disks' storage", toToken("/storage/local-lvm", "SandfleetSnippets")],
  ["gateway", "N1", "another template", set(GATEWAY, "clone.vmId", 9000)],
  ["gateway", "N1", "another resolver", set(GATEWAY, "initialization.dns.servers", ["203.0.113.54"])],
  ["subnet-gateway", "N0", "a routed subnet outside the range", nothing, { addressRange: "172.16.0.0/16" }],
])("with the settings, proxmox-%s at %s rejects %s", (rule, level, _, change, settings) => {
  expect(rulesAgainst(level, change)).toEqual([]);
  expect(rulesAgainst(level, change, withSettings(settings))).toContain(`proxmox-${rule}`);
});

test.each<[Level, string, Change]>([
  [
    "N0",
    "a DROP by the VM's own set",
    both(ofVm(IPSET, { name: "Closed", cidrs: entries(PRIVATE_RANGES) }), dropsBy("+guest/closed")),
  ],
  [
    "N0",
    "a group's DROP by the datacenter's set",
    both(
      add(IPSET, { name: "closed", cidrs: entries(PRIVATE_RANGES) }),
      group("guard", [drop("+closed")]),
      dropsInGroup("guard"),
    ),
  ],
  [
    "N2",
    "an alias in any case",
    both(ofVm(ALIAS, { name: "Peer", cidr: addressOf("N2", "default") }), first(RULES, out({ dest: "PEER" }))),
  ],
  [
    "N2",
    "a span within the subnet",
    first(RULES, out({ dest: `${addressOf("N2", "default")}-${addressOf("N2", "target")}` })),
  ],
  [
    "N2",
    "the node open to +management",
    first("RulesLegacy /pve", { type: "in", action: "ACCEPT", source: "+management" }),
  ],
  ["N2", "C source in vendor data", withData('#cloud-config\nwrite_files:\n- content: "\\n#include <stdio.h>"\n')],
  ["N2", "an ISO", set(VM, "cdrom.fileId", "local:iso/tools.iso")],
  ["N2", "harmless vendor data", withData("#cloud-config\npackages: [jq]\n")],
  ["N2", "NoAccess on the node's bridges", set("Acl localnetwork", "roleId", "NoAccess")],
  ["N2", "a filter for frames, as read from a node", set(OPTIONS, "layer2Protocols", "ARP,IPv4")],
  ["N1", "a gateway of the first release, with no drive", set(GATEWAY, "cdrom", undefined)],
])("%s passes with %s", (level, _, change) => {
  expect(rulesAgainst(level, change, withSettings())).toEqual([]);
});

test("a plan says once that it relies on the templates' firewall", () => {
  const findings = judge(graphOfStates(PLANS.N2), ceilingOf(example("N2")));
  expect(findings).toEqual([
    expect.objectContaining({
      rule: "proxmox-vm-firewall",
      verdict: "advice",
      fix: expect.stringContaining("layer2_protocols"),
    }),
  ]);
});

test.each([
  ["N0", ["proxmox-firewall-before-start"]],
  ["N2", []],
] as const)("at %s, a started clone of a firewalled template gets %j", (level, expected) => {
  const states = changed(level, (all) => {
    const template = find(all, VM);
    const { vmId, cpu, memory } = template.inputs as Tree;
    add("index/vmLegacy:VmLegacy", { nodeName: "pve", cpu, memory, clone: { vmId } })(all);
    Object.assign(all.at(-1) ?? {}, { parent: template.parent, dependencies: [find(all, RULES).urn] });
  });
  expect(rejections(states, level).map(({ rule }) => rule)).toEqual(expected);
});
