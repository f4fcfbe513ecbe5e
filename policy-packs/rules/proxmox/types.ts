const token = (name: string): string => `proxmoxve:${name}`;
/** A current type, and its deprecated twin. */
const twins = (name: string): string[] => [token(name), token(name.replace(/(\w+):(\w+)$/, "$1Legacy:$2Legacy"))];

export const PROVIDER = "pulumi:providers:proxmoxve";
export const VM = token("index/vmLegacy:VmLegacy");
export const CLONED_VMS = twins("cloned/vm:Vm");
/** The provider's prototypes, which have no input for NICs. */
export const PROTOTYPE_VMS = [token("index/vm:Vm"), token("index/vm2Legacy:Vm2Legacy")];
export const VMS = [VM, ...CLONED_VMS, ...PROTOTYPE_VMS];
export const CONTAINER = token("index/containerLegacy:ContainerLegacy");
export const FILE = token("index/fileLegacy:FileLegacy");
export const DOWNLOADS = twins("download/file:File");

export const SIMPLE_ZONES = twins("sdn/zone/simple:Simple");
export const WIDE_ZONES = ["vlan:Vlan", "qinq:Qinq", "vxlan:Vxlan", "evpn:Evpn"].flatMap((kind) =>
  twins(`sdn/zone/${kind}`),
);
export const VNETS = twins("sdn/vnet:Vnet");
export const SUBNETS = twins("sdn/subnet:Subnet");
export const APPLIERS = twins("sdn/applier:Applier");

export const OPTIONS = token("firewall/optionsLegacy:OptionsLegacy");
export const RULES = token("firewall/rulesLegacy:RulesLegacy");
export const IPSET = token("firewall/ipsetLegacy:IpsetLegacy");
export const ALIAS = token("firewall/aliasLegacy:AliasLegacy");
export const SECURITY_GROUP = token("cluster/firewall/security/groupLegacy:GroupLegacy");
export const DATACENTER = token("cluster/firewallLegacy:FirewallLegacy");
export const NODE_FIREWALLS = twins("node/firewall:Firewall");

export const POOL = token("index/poolLegacy:PoolLegacy");
export const MEMBERSHIPS = twins("pool/membership:Membership");
export const ROLE = token("index/roleLegacy:RoleLegacy");
export const USER = token("index/userLegacy:UserLegacy");
export const GROUP = token("index/groupLegacy:GroupLegacy");
export const TOKENS = twins("user/token:Token");
export const ACLS = twins("index/acl:Acl");
