import { always, type Rule } from "../../rule.js";
import { isRecord } from "../../values.js";
import { type Fields, fields, type Shape, unknownInputs } from "../shape.js";
import * as types from "./types.js";

/** Proxmox joins these into lists of `key=value`, in which a comma would start another setting. */
const JOINED =
  /^(networkDevices|network|disks?|efiDisk|tpmState|cdrom|cpu|vga|rngs?|serialDevices|machine|agent|watchdog|smbios\.uuid|initialization(?!\.userAccount))\b(?!\.affinity)/;
/** A line break in a firewall's text would start another rule. */
const ONE_LINE = /^((rules|cidrs)\.|(comment|name|cidr)$)/;
/** Proxmox pastes these between single quotes in cloud-init's network data. */
const QUOTED = /^initialization\.dns\./;

/** The provider writes a snippet over SSH, at whatever path its name leads to. */
const FILE_NAME = /(^|\.)fileName$/;

function onePlainValue(value: unknown, path: string): string | undefined {
  const breaksOut = (paths: RegExp, characters: RegExp): boolean =>
    typeof value === "string" && paths.test(path) && characters.test(value);
  if (breaksOut(FILE_NAME, /[/\\]/)) return "this is a path, and may lead to any file of the node";
  const isSeveral = breaksOut(JOINED, /[,\n]/) || breaksOut(ONE_LINE, /[\r\n]/) || breaksOut(QUOTED, /'/);
  return isRecord(value) || isSeveral ? "this is more than one plain value" : undefined;
}

function shape(plain: string, nested: Fields = {}): Fields {
  return fields(plain, nested, onePlainValue);
}

const SCOPE = "nodeName vmId containerId";
const RULE = shape("action comment dest dport enabled iface log macro pos proto securityGroup source sport type");
const ACL = shape("path propagate roleId");
const CPU = shape("affinity cores hotplugged limit numa sockets type units vcpus");
const RNG = shape("maxBytes period source");
const VGA = shape("clipboard memory type");
const DISK = "aio backup cache datastoreId discard importFrom iothread replicate serial ssd";
const ANY_VM = "deleteUnreferencedDisksOnDestroy description name nodeName purgeOnDestroy stopOnDestroy tags";
const NEW_VM = {
  cdrom: { "*": shape("fileId") },
  cpu: CPU,
  rng: RNG,
  vga: VGA,
  timeouts: shape("create delete read update"),
};

const VM = shape(
  `${ANY_VM} acpi bios bootOrders hookScriptFileId hotplug keyboardLayout kvmArguments macAddresses machine migrate onBoot
  poolId protection reboot rebootAfterUpdate scsiHardware started tabletDevice template timeoutClone timeoutCreate
  timeoutMigrate timeoutMoveDisk timeoutReboot timeoutShutdownVm timeoutStartVm timeoutStopVm vmId`,
  {
    agent: shape("enabled timeout trim type", { waitForIp: shape("disabled ipv4 ipv6") }),
    cdrom: shape("enabled fileId interface"),
    clone: shape("datastoreId full nodeName retries vmId"),
    cpu: CPU,
    disks: shape(`${DISK} fileFormat fileId interface pathInDatastore queues size`, {
      speed: shape("iopsRead iopsReadBurstable iopsWrite iopsWriteBurstable read readBurstable write writeBurstable"),
    }),
    efiDisk: shape("datastoreId fileFormat preEnrolledKeys type"),
    hostpcis: shape("*"),
    initialization: shape(
      "datastoreId fileFormat interface metaDataFileId networkDataFileId type upgrade userDataFileId vendorDataFileId",
      {
        dns: shape("domain servers"),
        ipConfigs: { ipv4: shape("address gateway") },
        userAccount: shape("keys password username"),
      },
    ),
    memory: shape("dedicated floating shared"),
    networkDevices: shape("bridge disconnected enabled firewall macAddress model mtu queues rateLimit trunks vlanId"),
    operatingSystem: shape("type"),
    rngs: RNG,
    serialDevices: shape("device"),
    smbios: shape("family manufacturer product serial sku uuid version"),
    startup: shape("downDelay order upDelay"),
    tpmState: shape("datastoreId version"),
    usbs: shape("*"),
    vga: VGA,
    virtiofs: shape("*"),
    watchdog: shape("action enabled model"),
  },
);

const CLONED_VM = shape(`${ANY_VM} resourceId started`, {
  ...NEW_VM,
  clone: shape("bandwidthLimit full poolId retries sourceNodeName sourceVmId targetDatastore targetFormat"),
  delete: shape("disks networks"),
  disk: { "*": shape(`${DISK} file format media sizeGb`) },
  memory: shape("balloon shares size"),
  network: { "*": shape("bridge firewall linkDown macAddress model mtu queues rateLimit tag trunks") },
});

/** Every input that a rule judges, or that cannot widen a sandbox. */
const SHAPES: [types: string[], Shape][] = [
  [[types.VM], VM],
  [types.CLONED_VMS, CLONED_VM],
  [types.PROTOTYPE_VMS, shape(`${ANY_VM} resourceId template`, { ...NEW_VM, clone: shape("id retries") })],
  [
    [types.FILE],
    shape("contentType datastoreId nodeName overwrite timeoutUpload uploadMode", {
      sourceRaw: shape("data fileName resize"),
      sourceFile: shape("changed checksum fileName minTls path"),
    }),
  ],
  [
    types.DOWNLOADS,
    shape(
      "checksum checksumAlgorithm contentType datastoreId decompressionAlgorithm fileName nodeName overwrite uploadTimeout url verify",
    ),
  ],
  [types.SIMPLE_ZONES, shape("dhcp dns dnsZone ipam mtu nodes resourceId reverseDns")],
  [types.VNETS, shape("alias isolatePorts resourceId tag vlanAware zone")],
  [
    types.SUBNETS,
    shape("cidr dhcpDnsServer dnsZonePrefix gateway snat vnet", { dhcpRange: shape("endAddress startAddress") }),
  ],
  [types.APPLIERS, shape("onCreate onDestroy")],
  [
    [types.OPTIONS],
    shape(
      `${SCOPE} dhcp enabled inputPolicy ipfilter layer2Protocols logLevelIn logLevelOut macfilter ndp outputPolicy radv`,
    ),
  ],
  [[types.RULES], shape(SCOPE, { rules: RULE })],
  [[types.IPSET], shape(`${SCOPE} comment name`, { cidrs: shape("comment name nomatch") })],
  [[types.ALIAS], shape(`${SCOPE} cidr comment name`)],
  [[types.SECURITY_GROUP], shape(`${SCOPE} comment name`, { rules: RULE })],
  [
    [types.DATACENTER],
    shape("ebtables enabled forwardPolicy inputPolicy outputPolicy", { logRatelimit: shape("burst enabled rate") }),
  ],
  [
    types.NODE_FIREWALLS,
    shape(`enabled logLevelForward logLevelIn logLevelOut ndp nfConntrackMax nfConntrackTcpTimeoutEstablished nftables
      nodeName nosmurfs smurfLogLevel tcpFlagsLogLevel`),
  ],
  [[types.POOL], shape("poolId", { comment: true })],
  [types.MEMBERSHIPS, shape("poolId storageId vmId")],
  [[types.ROLE], shape("privileges roleId")],
  [
    [types.USER],
    shape("email enabled expirationDate firstName groups lastName password userId", { acls: ACL, comment: true }),
  ],
  [[types.GROUP], shape("groupId", { acls: ACL, comment: true })],
  [types.TOKENS, shape("expirationDate privilegesSeparation tokenName userId", { comment: true })],
  [types.ACLS, shape("groupId path propagate roleId tokenId userId")],
];

/** Other rules reject these whatever their inputs are. */
const ALWAYS_REJECTED = [types.CONTAINER, ...types.WIDE_ZONES];
export const KNOWN_TYPES = [...SHAPES.flatMap(([list]) => list), ...ALWAYS_REJECTED];

export const knownInputs: Rule = {
  id: "proxmox-known-inputs",
  axis: "host",
  requirement: "Every setting of a Proxmox resource, at any depth, is one that the rules judge or know to be harmless.",
  fix: "Remove the setting, or review it by hand and add an exception.",
  isLocal: true,
  undermines: true,
  appliesTo: always,

  *check(graph) {
    for (const [list, known] of SHAPES) {
      for (const resource of graph.ofType(...list)) yield* unknownInputs(resource, known);
    }
  },
};
