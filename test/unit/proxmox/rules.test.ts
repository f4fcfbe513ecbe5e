import { describe, expect, test } from "vitest";
import { ceilingOf } from "../../../core/ceiling.js";
import { Graph } from "../../../policy-packs/graph.js";
import { effectiveLevels, judge } from "../../../policy-packs/judge.js";
import { ruleSet } from "../../../policy-packs/rules/proxmox/index.js";
import { graphOfStates, type ResourceState } from "../../../policy-packs/sources/pulumi.js";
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
  retype,
  set,
  type Tree,
  userData,
  VM,
} from "./changes.js";
import { example, type Level, plan, rejections, UNSEEN } from "./plans.js";

const WIDENINGS: [rule: string, Level, what: string, Change][] = [
  ["nic-bridge", "N0", "the node's bridge", set(VM, "networkDevices.0.bridge", "vmbr0")],
  ["nic-bridge", "N2", "a second NIC with defaults", set(VM, "networkDevices.1", {})],
  ["nic-bridge", "N2", "an unseen bridge", set(VM, "networkDevices.0.bridge", UNSEEN)],
  ["nic-bridge", "N2", "a stranger's vnet", set(VM, "networkDevices.0.bridge", "other")],
  ["nic-bridge", "N2", "a trunk", set(VM, "networkDevices.0.trunks", "1;2")],
  ["inherited-nics", "N2", "no NICs", set(VM, "networkDevices", [])],
  ["inherited-nics", "N2", "a cloned.Vm", add("cloned/vm:Vm", { clone: { sourceVmId: 9000 }, started: false })],
  ["zone-type", "N2", "a VLAN zone", retype("Simple", "sdn/zone/vlan:Vlan")],
  ["zone-type", "N0", "a Legacy VXLAN zone", retype("Simple", "sdn/zone/vxlanLegacy:VxlanLegacy")],
  ["zone-type", "N2", "a stranger's zone", set("Vnet", "zone", "other")],
  ["subnet-gateway", "N2", "a gateway without SNAT", set("Subnet", "gateway", "10.240.0.1")],
  ["subnet-gateway", "N1", "SNAT inside", set("Subnet /default", "snat", true)],
  [
    "subnet-gateway",
    "N2",
    "SNAT on a Legacy subnet",
    both(set("Subnet", "snat", true), retype("Subnet", "sdn/subnetLegacy:SubnetLegacy")),
  ],
  ["subnet-gateway", "N2", "a public subnet", set("Subnet", "cidr", "0.0.0.0/0")],
  [
    "subnet-gateway",
    "N1",
    "a guest on the uplink",
    edit(VM, "networkDevices.0.bridge", (_, states) => find(states, "Vnet uplink").inputs?.resourceId),
  ],
  ["host-dhcp", "N2", "DHCP", set("Simple", "dhcp", "dnsmasq")],
  [
    "sandbox-isolation",
    "N2",
    "another sandbox's vnet",
    edit(VM, "networkDevices.0.bridge", (_, states) => find(states, "Vnet -1/default").inputs?.resourceId),
  ],
  ["sandbox-isolation", "N0", "all of 10/8 as the subnet", set("Subnet", "cidr", "10.0.0.0/8")],
  ["nic-firewall", "N2", "no NIC flag", set(VM, "networkDevices.0.firewall", undefined)],
  ["nic-firewall", "N1", "no flag on the uplink", set("VmLegacy gateway", "networkDevices.1.firewall", false)],
  ["vm-firewall", "N2", "no options", remove(OPTIONS)],
  ["vm-firewall", "N2", "options of another VM", set(OPTIONS, "vmId", 100)],
  ["vm-firewall", "N2", "options of an unseen VM", set(OPTIONS, "vmId", UNSEEN)],
  ...Object.entries({
    enabled: false,
    outputPolicy: undefined,
    inputPolicy: "ACCEPT",
    macfilter: false,
    ipfilter: "true",
    dhcp: true,
    ndp: true,
    radv: undefined,
  }).map(([key, value]): [string, Level, string, Change] => [
    "vm-firewall",
    "N2",
    `${key}: ${value}`,
    set(OPTIONS, key, value),
  ]),
  ["ip-filter", "N2", "no IP set", remove("IpsetLegacy default.net0")],
  ["ip-filter", "N2", "any source", set("IpsetLegacy default.net0", "cidrs.0.name", "10.0.0.0/8")],
  [
    "ip-filter",
    "N1",
    "the gateway's address",
    edit<string>("IpsetLegacy default.net0", "cidrs.0.name", (address) => `${address}/26`),
  ],
  ["firewall-before-start", "N2", "started by default", set(VM, "started", undefined)],
  ["egress", "N2", "accept all", first(RULES, out({}))],
  ["egress", "N2", "DNS by macro", first(RULES, out({ macro: "DNS" }))],
  ["egress", "N1", "half of the internet", first(RULES, out({ dest: "128.0.0.0/1" }))],
  ["egress", "N2", "a span", first(RULES, out({ dest: "10.0.0.1-10.255.0.0" }))],
  ["egress", "N2", "a stranger's IP set", first(RULES, out({ dest: "+dc/anything" }))],
  ["egress", "N2", "a stranger's group", first(RULES, { securityGroup: "web" })],
  [
    "egress",
    "N2",
    "a group that accepts",
    both(
      first(RULES, { securityGroup: "web" }),
      add("cluster/firewall/security/groupLegacy:GroupLegacy", { name: "web", rules: [out({})] }),
    ),
  ],
  ["egress", "N0", "the order reversed", edit<object[]>(RULES, "rules", (rules) => rules.reverse())],
  ["egress", "N0", "a position of its own", set(RULES, "rules.4.pos", 0)],
  ["egress", "N0", "a disabled DROP", set(RULES, "rules.3.enabled", false)],
  ["egress", "N0", "a DROP for TCP only", set(RULES, "rules.3.proto", "tcp")],
  ["egress", "N0", "a DROP on another NIC", set(RULES, "rules.3.iface", "net1")],
  ["egress", "N0", "a DROP that Proxmox skips", edit<string>(RULES, "rules.3.dest", (dest) => `${dest},fe80::/10`)],
  ["egress", "N0", "the node's address", edit<object[]>(RULES, "rules", (rules) => rules.slice(1))],
  ["egress", "N0", "IPv6", set(RULES, "rules.4.dest", undefined)],
  [
    "egress",
    "N1",
    "SSH from the gateway",
    first(GATEWAY_RULES, out({ iface: "net1", dest: "203.0.113.9", proto: "tcp", dport: "22" })),
  ],
  ["ingress", "N0", "from anywhere", first(RULES, { type: "in", action: "ACCEPT" })],
  ["ingress", "N1", "SSH to the gateway", set(GATEWAY_RULES, "rules.1.dport", "22")],
  ["gateway", "N1", "another name", userData("str packages.example.org", "str other.example.org")],
  ["gateway", "N1", "an upstream for dnsmasq", userData("no-resolv", "server=203.0.113.53")],
  ["gateway", "N1", "forwarding", userData("echo 0", "echo 1")],
  ["gateway", "N1", "more cloud-init keys", userData('"runcmd"', '"bootcmd": [],\n "runcmd"')],
  ["gateway", "N1", "vendor data", set("VmLegacy gateway", "initialization.vendorDataFileId", "local:snippets/a.yaml")],
  ["datacenter-firewall", "N2", "switched off", set("FirewallLegacy", "enabled", false)],
  ["datacenter-firewall", "N2", "no ebtables", set("FirewallLegacy", "ebtables", false)],
  ["datacenter-firewall", "N2", "left out", remove("FirewallLegacy")],
  ["node-firewall", "N2", "switched off", set("Firewall", "enabled", false)],
  [
    "node-firewall",
    "N2",
    "a Legacy one switched off",
    add("node/firewallLegacy:FirewallLegacy", { nodeName: "pve", enabled: false }),
  ],
  [
    "node-closed",
    "N2",
    "the API first",
    first("RulesLegacy /pve", { type: "in", action: "ACCEPT", proto: "tcp", dport: "8006" }),
  ],
  ["node-closed", "N2", "no rule", remove("RulesLegacy /pve")],
  ["node-closed", "N2", "another node's rule", set("RulesLegacy /pve", "nodeName", "other")],
  ["node-closed", "N2", "sandboxes as management", set("IpsetLegacy management", "cidrs.0.name", "10.0.0.0/8")],
  ["host-level", "N2", "a container", add("index/containerLegacy:ContainerLegacy", { nodeName: "pve" })],
  ["no-passthrough", "N2", "PCI", set(VM, "hostpcis", [{ device: "hostpci0", id: "0000:01:00" }])],
  ["no-passthrough", "N2", "USB", set(VM, "usbs", [{ host: "1-1" }])],
  ["no-passthrough", "N2", "a serial port", set(VM, "serialDevices", [{ device: "/dev/ttyS0" }])],
  ["no-passthrough", "N2", "a disk", set(VM, "disks", [{ interface: "scsi1", pathInDatastore: "/dev/sda" }])],
  ["no-passthrough", "N2", "the node's drive", set(VM, "cdrom", { interface: "ide3" })],
  ["no-shared-folders", "N2", "virtiofs", set(VM, "virtiofs", [{ mapping: "data" }])],
  ["no-shared-folders", "N2", "shared memory", set(VM, "memory.shared", 64)],
  ["no-raw-arguments", "N2", "arguments", set(VM, "kvmArguments", "-nic user")],
  ["no-raw-arguments", "N2", "a hook", set(VM, "hookScriptFileId", "local:snippets/hook.sh")],
  ["known-inputs", "N2", "a nested stranger", set(VM, "networkDevices.0.hostForward", "22")],
  ["known-inputs", "N2", "a second setting in a value", set(VM, "networkDevices.0.model", "virtio,bridge=vmbr0")],
  ["acl-scope", "N2", "Administrator", acl({ path: "/", userId: "sandfleet@pve", roleId: "Administrator" })],
  ["acl-scope", "N2", "every VM", set("Acl pool.sandfleet", "path", "/vms")],
  ["acl-scope", "N2", "the node's bridges", remove("Acl localnetwork")],
  [
    "acl-scope",
    "N2",
    "the SDN for a password user",
    acl({ path: "/sdn", userId: "a@pve", roleId: "SandfleetNetworks", propagate: false }),
  ],
  ["acl-scope", "N2", "an inline ACL", set("UserLegacy", "acls", [{ path: "/", roleId: "SandfleetVms" }])],
  ["privileges", "N2", "a console on the node", set("RoleLegacy", "privileges.1", "Sys.Console")],
  ["identities", "N2", "an unseparated token", set("Token", "privilegesSeparation", false)],
  ["identities", "N2", "root's token", set("Token", "userId", "root@pam")],
  ["no-secrets", "N2", "a password", set(VM, "initialization.userAccount", { password: "[secret]" })],
  ["no-secrets", "N2", "unseen user data", set(VM, "initialization.userDataFileId", "local:snippets/a.yaml")],
  ["api-tls", "N2", "no verification", set("proxmoxve", "insecure", "true")],
  ["resource-limits", "N2", "no memory", set(VM, "memory", undefined)],
];

describe.each(["N0", "N1", "N2"] as const)("the %s example", (level) => {
  test("passes at its own level, with and without the platform, and is found to have it", async () => {
    expect(rejections(PLANS[level], level)).toEqual([]);
    expect(rejections(await plan(level, {}, false), level)).toEqual([]);
    expect(effectiveLevels([graphOfStates(PLANS[level])])).toEqual({ host: "H3", network: level });
  });

  test("passes as templates for Inspect, with its user", async () => {
    const { settings } = example(level);
    expect(
      rejections(await plan(level, { count: 0, settings: { proxmox: { ...settings.proxmox, inspect: true } } }), level),
    ).toEqual([]);
  });
});

test.each([
  ["N0", "N1"],
  ["N0", "N2"],
  ["N1", "N2"],
] as const)("the %s example fails at %s", (level, stricter) => {
  expect(rejections(PLANS[level], stricter).map(({ rule }) => rule)).toContain("proxmox-subnet-gateway");
});

test.each(WIDENINGS)("proxmox-%s at %s rejects %s", (rule, level, _, change) => {
  expect(rejections(changed(level, change), level).map((finding) => finding.rule)).toContain(`proxmox-${rule}`);
});

test.each([
  ["inspect-cleanup", set("Simple", "resourceId", "abc123z")],
  ["operator-access", remove("IpsetLegacy management")],
])("proxmox-%s gives advice", (rule, change) => {
  const findings = judge(graphOfStates(changed("N2", change)), ceilingOf(example("N2")));
  expect(findings).toContainEqual(expect.objectContaining({ rule: `proxmox-${rule}`, verdict: "advice" }));
});

test("every rule is shown to fail, and none speaks of an empty stack", () => {
  const shown = [...WIDENINGS.map(([rule]) => rule), "inspect-cleanup", "operator-access"];
  expect(new Set(shown.map((rule) => `proxmox-${rule}`))).toEqual(new Set(ruleSet.rules.map(({ id }) => id)));
  expect(judge(new Graph([]), ceilingOf(example("N2")), { rules: ruleSet.rules })).toEqual([]);
});

test("a hand-written stack passes: a running clone of a firewalled template, whose ids Proxmox chooses", () => {
  const urn = (name: string) => `urn:pulumi:a::b::c::${name}`;
  const resource = (name: string, type: string, inputs: Tree, after: string[] = []): ResourceState => ({
    ...{ urn: urn(name), type: `proxmoxve:${type}`, custom: true, inputs, dependencies: after.map(urn) },
    propertyDependencies: { vmId: [urn("template")], clone: [urn("template")] },
  });
  const size = { nodeName: "pve", cpu: { cores: 1 }, memory: { dedicated: 512 } };
  const scope = { nodeName: "pve", vmId: UNSEEN };
  const states = (after: string[]) => [
    resource("zone", "sdn/zone/simpleLegacy:SimpleLegacy", { resourceId: "range" }),
    resource("vnet", "sdn/vnetLegacy:VnetLegacy", { resourceId: "lan", zone: "range" }),
    resource("subnet", "sdn/subnet:Subnet", { vnet: "lan", cidr: "10.9.0.0/24" }),
    resource("template", "index/vmLegacy:VmLegacy", {
      ...size,
      template: true,
      networkDevices: [{ bridge: "lan", firewall: true }],
    }),
    resource("options", "firewall/optionsLegacy:OptionsLegacy", {
      ...scope,
      enabled: true,
      outputPolicy: "DROP",
      ipfilter: true,
      radv: false,
    }),
    resource(
      "filter",
      "firewall/ipsetLegacy:IpsetLegacy",
      { ...scope, name: "ipfilter-net0", cidrs: [{ name: "10.9.0.0/24" }] },
      ["options"],
    ),
    resource("rules", "firewall/rulesLegacy:RulesLegacy", { ...scope, rules: [out({ dest: "+ipfilter-net0" })] }, [
      "filter",
    ]),
    resource("clone", "index/vmLegacy:VmLegacy", { ...size, clone: { vmId: UNSEEN } }, after),
  ];
  expect(rejections(states(["rules"]), "N2")).toEqual([]);
  expect(rejections(states(["options"]), "N2").map(({ rule }) => rule)).toContain("proxmox-vm-firewall");
});
