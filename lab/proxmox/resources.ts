/** For each type that the components use: the inputs that are understood, and the requests that make and remove it. */
import type { Properties } from "../pulumi/values.js";
import type { Client } from "./client.js";
import { vm, vmPath } from "./vm-resource.js";

export interface Kind {
  /** Beside those that have defaults. */
  inputs: string;
  /** Returns outputs beyond the inputs. */
  create(api: Client, inputs: Properties): Promise<unknown>;
  remove?(api: Client, inputs: Properties): Promise<unknown>;
}

const firewallPath = (inputs: Properties): string =>
  `${inputs.vmId ? vmPath(inputs) : inputs.nodeName ? `/nodes/${inputs.nodeName}` : "/cluster"}/firewall`;
const snippetId = ({ datastoreId, sourceRaw }: Properties): string =>
  `${datastoreId}:snippets/${(sourceRaw as Properties).fileName}`;
const aclOf = ({ path, roleId, userId, tokenId, propagate }: Properties): object => ({
  path,
  roles: roleId,
  users: userId,
  tokens: tokenId,
  propagate,
});

/** The provider uploads a snippet over SSH, to an address that it takes from the node's interfaces. */
async function requireNodeAddress(api: Client, nodeName: unknown): Promise<void> {
  const interfaces = await api.call<Properties[]>("GET", `/nodes/${nodeName}/network`);
  if (!interfaces.some(({ address }) => address))
    throw new Error(`failed to determine the IP address of node "${nodeName}"`);
}

const rules: Kind = {
  inputs: "nodeName vmId rules",
  async create(api, inputs) {
    const path = `${firewallPath(inputs)}/rules`;
    if ((await api.call<object[]>("GET", path)).length > 0) throw new Error("Existing rules detected. Aborting");
    for (const { enabled = true, ...rule } of (inputs.rules as Properties[]).toReversed())
      await api.call("POST", path, { ...rule, enable: enabled });
  },
  async remove(api, inputs) {
    const path = `${firewallPath(inputs)}/rules`;
    for (const _ of await api.call<object[]>("GET", path)) await api.call("DELETE", `${path}/0`);
  },
};

export const KINDS: Record<string, Kind> = {
  "index/vmLegacy:VmLegacy": vm,
  "firewall/rulesLegacy:RulesLegacy": rules,
  "firewall/optionsLegacy:OptionsLegacy": {
    inputs: "nodeName vmId enabled ipfilter dhcp ndp",
    create: (api, inputs) => {
      return api.call("PUT", `${firewallPath(inputs)}/options`, {
        enable: inputs.enabled ?? false,
        dhcp: inputs.dhcp ?? false,
        ndp: inputs.ndp ?? false,
        ipfilter: inputs.ipfilter ?? false,
        macfilter: inputs.macfilter,
        radv: inputs.radv,
        policy_in: inputs.inputPolicy,
        policy_out: inputs.outputPolicy,
        log_level_in: inputs.logLevelIn,
        log_level_out: inputs.logLevelOut,
      });
    },
  },
  "firewall/ipsetLegacy:IpsetLegacy": {
    inputs: "nodeName vmId name cidrs",
    async create(api, inputs) {
      // A set that exists is adopted as it is.
      const sets = await api.call<Properties[]>("GET", `${firewallPath(inputs)}/ipset`);
      if (sets.some(({ name }) => name === inputs.name)) return;
      await api.call("POST", `${firewallPath(inputs)}/ipset`, { name: inputs.name });
      for (const { name, nomatch } of inputs.cidrs as Properties[])
        await api.call("POST", `${firewallPath(inputs)}/ipset/${inputs.name}`, { cidr: name, nomatch });
    },
    remove: (api, inputs) => api.call("DELETE", `${firewallPath(inputs)}/ipset/${inputs.name}`, { force: true }),
  },
  "cluster/firewallLegacy:FirewallLegacy": {
    inputs: "enabled ebtables inputPolicy outputPolicy",
    create: (api, { enabled = false, ebtables = false, inputPolicy, outputPolicy }) =>
      api.call("PUT", "/cluster/firewall/options", {
        enable: enabled,
        ebtables,
        policy_in: inputPolicy,
        policy_out: outputPolicy,
      }),
  },
  "node/firewall:Firewall": {
    inputs: "nodeName enabled nftables",
    create: (api, inputs) =>
      api.call("PUT", `${firewallPath(inputs)}/options`, { enable: inputs.enabled, nftables: inputs.nftables }),
  },
  "sdn/applier:Applier": {
    inputs: "onCreate onDestroy",
    create: async (api, { onCreate = true }) => void (onCreate && (await api.task("PUT", "/cluster/sdn"))),
    remove: async (api, { onDestroy = true }) => onDestroy && api.task("PUT", "/cluster/sdn"),
  },
  "sdn/zone/simple:Simple": {
    inputs: "resourceId nodes",
    create: (api, { resourceId, nodes }) =>
      api.call("POST", "/cluster/sdn/zones", { type: "simple", zone: resourceId, nodes }),
    remove: (api, { resourceId }) => api.call("DELETE", `/cluster/sdn/zones/${resourceId}`),
  },
  "sdn/vnet:Vnet": {
    inputs: "resourceId zone alias",
    create: (api, { resourceId, zone, alias }) =>
      api.call("POST", "/cluster/sdn/vnets", { vnet: resourceId, zone, alias }),
    remove: (api, { resourceId }) => api.call("DELETE", `/cluster/sdn/vnets/${resourceId}`),
  },
  "sdn/subnet:Subnet": {
    inputs: "vnet cidr gateway snat",
    create: (api, { vnet, cidr, gateway, snat }) =>
      api.call("POST", `/cluster/sdn/vnets/${vnet}/subnets`, { type: "subnet", subnet: cidr, gateway, snat }),
    async remove(api, { vnet, cidr }) {
      const path = `/cluster/sdn/vnets/${vnet}/subnets`;
      for (const entry of await api.call<Properties[]>("GET", path))
        if (entry.cidr === cidr) await api.call("DELETE", `${path}/${entry.subnet}`);
    },
  },
  "index/fileLegacy:FileLegacy": {
    inputs: "nodeName datastoreId contentType sourceRaw",
    async create(api, inputs) {
      await requireNodeAddress(api, inputs.nodeName);
      await api.call("POST", "/lab/snippets", {
        volid: snippetId(inputs),
        data: (inputs.sourceRaw as Properties).data,
      });
    },
    remove: (api, inputs) =>
      api.task(
        "DELETE",
        `/nodes/${inputs.nodeName}/storage/${inputs.datastoreId}/content/${encodeURIComponent(snippetId(inputs))}`,
      ),
  },
  "index/poolLegacy:PoolLegacy": {
    inputs: "poolId comment",
    create: (api, { poolId, comment }) => api.call("POST", "/pools", { poolid: poolId, comment }),
    remove: (api, { poolId }) => api.call("DELETE", "/pools", { poolid: poolId }),
  },
  "index/roleLegacy:RoleLegacy": {
    inputs: "roleId privileges",
    create: (api, { roleId, privileges }) => api.call("POST", "/access/roles", { roleid: roleId, privs: privileges }),
    remove: (api, { roleId }) => api.call("DELETE", `/access/roles/${roleId}`),
  },
  "index/userLegacy:UserLegacy": {
    inputs: "userId comment password",
    create: (api, { userId, comment, password }) =>
      api.call("POST", "/access/users", { userid: userId, comment, password }),
    remove: (api, { userId }) => api.call("DELETE", `/access/users/${userId}`),
  },
  "user/token:Token": {
    inputs: "userId tokenName privilegesSeparation",
    async create(api, { userId, tokenName, privilegesSeparation }) {
      const made = await api.call<Properties>("POST", `/access/users/${userId}/token/${tokenName}`, {
        privsep: privilegesSeparation,
      });
      return { value: `${made["full-tokenid"]}=${made.value}` };
    },
    remove: (api, { userId, tokenName }) => api.call("DELETE", `/access/users/${userId}/token/${tokenName}`),
  },
  "index/acl:Acl": {
    inputs: "path roleId userId tokenId propagate",
    create: (api, inputs) => api.call("PUT", "/access/acl", aclOf(inputs)),
    remove: (api, inputs) => api.call("PUT", "/access/acl", { ...aclOf(inputs), delete: true }),
  },
};
