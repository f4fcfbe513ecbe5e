/** For each type that the components use: the inputs that are understood, and the requests that make and remove it. */
import type { Properties } from "../pulumi/values.js";
import type { Client } from "./client.js";

export interface Kind {
  inputs: string;
  /** Returns outputs beyond the inputs. */
  create(api: Client, inputs: Properties): Promise<unknown>;
  remove?(api: Client, inputs: Properties): Promise<unknown>;
}

interface VmInputs {
  clone: { vmId: number; full?: boolean; datastoreId?: string };
  agent?: { enabled?: boolean };
  cpu?: { cores?: number; sockets?: number; limit?: number; type?: string };
  memory?: { dedicated?: number };
  tags?: string[];
  networkDevices?: { bridge?: string; firewall?: boolean; model?: string }[];
  initialization?: {
    datastoreId?: string;
    userDataFileId?: string;
    dns?: { domain?: string; servers?: string[] };
    ipConfigs?: { ipv4: { address: string; gateway?: string } }[];
  };
}

const vmPath = ({ nodeName, vmId }: Properties): string => `/nodes/${nodeName}/qemu/${vmId}`;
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

function vmConfig({ agent, cpu, memory, tags, networkDevices = [], initialization }: VmInputs): object {
  const nics = networkDevices.map(({ model = "virtio", bridge = "vmbr0", firewall }, index) => [
    `net${index}`,
    `${model},bridge=${bridge},firewall=${Number(firewall ?? false)}`,
  ]);
  const addresses = (initialization?.ipConfigs ?? []).map(({ ipv4: { address, gateway } }, index) => [
    `ipconfig${index}`,
    gateway ? `gw=${gateway},ip=${address}` : `ip=${address}`,
  ]);
  const unused = Array.from({ length: 32 }, (_, slot) => `net${slot}`).slice(nics.length);
  return {
    ...Object.fromEntries([...nics, ...addresses]),
    ...{ cores: cpu?.cores, sockets: cpu?.sockets, cpulimit: cpu?.limit, cpu: cpu?.type, memory: memory?.dedicated },
    delete: nics.length > 0 ? unused.join(",") : undefined,
    agent: agent && `enabled=${Number(agent.enabled ?? false)}`,
    tags: tags?.join(";"),
    ide2: initialization && `${initialization.datastoreId}:cloudinit`,
    cicustom: initialization?.userDataFileId && `user=${initialization.userDataFileId}`,
    nameserver: initialization?.dns?.servers?.join(" "),
    searchdomain: initialization?.dns?.domain,
  };
}

const vm: Kind = {
  inputs:
    "agent clone cpu description initialization memory name networkDevices nodeName onBoot poolId started stopOnDestroy tags template vmId",
  async create(api, inputs) {
    const { nodeName, vmId, name, description, poolId, template, started = true, onBoot = true } = inputs;
    const typed = inputs as unknown as VmInputs;
    const { full = true, datastoreId: storage } = typed.clone;
    await api.task("POST", `${vmPath({ nodeName: `${nodeName}`, vmId: typed.clone.vmId })}/clone`, {
      newid: vmId,
      name,
      description,
      pool: poolId,
      full,
      storage,
    });
    await api.call("PUT", `${vmPath(inputs)}/config`, { ...vmConfig(typed), onboot: onBoot });
    if (template) await api.task("POST", `${vmPath(inputs)}/template`);
    else if (started) await api.task("POST", `${vmPath(inputs)}/status/start`);
  },
  async remove(api, inputs) {
    await api.task("POST", `${vmPath(inputs)}/status/stop`);
    await api.task("DELETE", vmPath(inputs), { purge: true, "destroy-unreferenced-disks": true });
  },
};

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
    inputs: "nodeName vmId enabled inputPolicy outputPolicy ipfilter macfilter dhcp ndp radv",
    create: (api, inputs) => {
      const { nodeName: _node, vmId: _vm, enabled, inputPolicy, outputPolicy, ...switches } = inputs;
      return api.call("PUT", `${firewallPath(inputs)}/options`, {
        ...switches,
        enable: enabled,
        policy_in: inputPolicy,
        policy_out: outputPolicy,
      });
    },
  },
  "firewall/ipsetLegacy:IpsetLegacy": {
    inputs: "nodeName vmId name cidrs",
    async create(api, inputs) {
      await api.call("POST", `${firewallPath(inputs)}/ipset`, { name: inputs.name });
      for (const { name, nomatch } of inputs.cidrs as Properties[])
        await api.call("POST", `${firewallPath(inputs)}/ipset/${inputs.name}`, { cidr: name, nomatch });
    },
    remove: (api, inputs) => api.call("DELETE", `${firewallPath(inputs)}/ipset/${inputs.name}`, { force: true }),
  },
  "cluster/firewallLegacy:FirewallLegacy": {
    inputs: "enabled ebtables inputPolicy outputPolicy",
    create: (api, { enabled, ebtables, inputPolicy, outputPolicy }) =>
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
    create: (api, inputs) =>
      api.call("POST", "/lab/snippets", { volid: snippetId(inputs), data: (inputs.sourceRaw as Properties).data }),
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
